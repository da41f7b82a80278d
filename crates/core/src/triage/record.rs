//! How this failure stands against the test's own record: streaks, clean runs, other variants and duration.

use super::{Facts, Label, Signal, count, environment, flakiness};
use crate::origin::short_commit;
use crate::upload::{AttemptOutcome, Outcome};

/// So many passes in a row on trunk are a long clean record.
const LONG_RECORD: u32 = 10;
/// A duration is far from usual at this ratio, if it also differs by a second.
const FAR: u32 = 5;

pub(super) fn signals(facts: &Facts<'_>) -> Vec<Signal> {
    let (is_suspect, is_familiar) = (environment::is_suspect(facts), flakiness::is_familiar(facts));
    let mut signals: Vec<_> = streak(facts, is_suspect, is_familiar).into_iter().collect();
    let mut novelties =
        [clean_record(facts).or_else(|| new_error(facts)), one_variant(facts), duration(facts)];
    // These only say that something changed, so they weigh nothing once other evidence says what.
    if is_suspect || is_familiar || facts.passed_too() {
        novelties.iter_mut().flatten().for_each(|signal| signal.weight = 0);
    }
    signals.extend(novelties.into_iter().flatten());
    signals
}

fn streak(facts: &Facts<'_>, is_suspect: bool, is_familiar: bool) -> Option<Signal> {
    let is_beyond = flakiness::is_beyond_flakiness(facts);
    if facts.case.failure.outcome != Outcome::Failed || is_familiar && !is_beyond {
        return None;
    }
    let on_trunk = facts.case.state.and_then(|state| state.assessment.streak.as_ref());
    // An outage lasts for many attempts too.
    let weight = |usual: u32| if is_suspect { usual / 2 } else { usual };
    if let Some(streak) = facts.inherited.or(on_trunk.filter(|it| it.broken && facts.origin.is_trunk())) {
        let good = streak.last_good.as_deref().map(|it| format!("; it last passed on {}", short_commit(it)));
        let text = format!(
            "it has failed {} in a row on trunk, since {}{}",
            count(streak.executions, "time"),
            short_commit(&streak.first_bad.commit),
            good.unwrap_or_default()
        );
        let weight = weight(if streak.broken { 40 } else { 20 });
        return Some(Signal::new(facts.culprit(), weight, text, streak.first_bad.cite()));
    }
    let attempts = facts.case.circumstances.failed_in_a_row.max(facts.case.failure.failed_attempts());
    let (usual, note) = match (is_familiar, facts.passed_too()) {
        (true, _) => (30, ", which its flakiness does not explain"),
        (false, true) => (0, ""),
        (false, false) => (10, ""),
    };
    (attempts > 1).then(|| {
        facts.signal(facts.culprit(), weight(usual), format!("it failed {attempts} attempts in a row{note}"))
    })
}

fn clean_record(facts: &Facts<'_>) -> Option<Signal> {
    let assessment = &facts.case.state?.assessment;
    let is_own_failure = |outcome: &Outcome| {
        *outcome != Outcome::Passed && (facts.origin.is_trunk() || facts.inherited.is_some())
    };
    let before = assessment.recent.outcomes().rev().skip_while(is_own_failure);
    let passes = before.clone().count() as u32;
    let is_clean =
        before.into_iter().all(|outcome| outcome == Outcome::Passed) && assessment.recovery.is_none();
    (is_clean && passes + 1 >= facts.rules.new_below).then(|| {
        let text = format!("it had passed its last {} on trunk", count(passes, "run"));
        facts.signal(facts.culprit(), if passes >= LONG_RECORD { 20 } else { 10 }, text)
    })
}

/// A test that has failed before is no less able to catch a bug.
fn new_error(facts: &Facts<'_>) -> Option<Signal> {
    let is_new = facts.has_history() && facts.inherited.is_none() && !flakiness::is_familiar(facts);
    is_new.then(|| facts.signal(facts.culprit(), 20, "it is not known to flake with this error"))
}

fn one_variant(facts: &Facts<'_>) -> Option<Signal> {
    let (own, passed) =
        (facts.case.failure.test.variant.as_ref()?, &facts.case.circumstances.passed_variants);
    (!passed.is_empty()).then(|| {
        let text = format!("it failed in {own}, and passed in {}", passed.join(", "));
        facts.signal(facts.culprit(), 10, text)
    })
}

fn duration(facts: &Facts<'_>) -> Option<Signal> {
    let failure = facts.case.failure;
    let usual = facts.case.circumstances.usual_ms;
    let took = failure.attempts.iter().rfind(|it| it.outcome == AttemptOutcome::Failed)?.duration_ms;
    let (short, long) = (usual.min(took), usual.max(took));
    // Failing early is what failures do; running long is a hang or a slowdown.
    let (label, weight) = if took > usual { (facts.culprit(), 10) } else { (Label::Unknown, 0) };
    (short > 0 && long / FAR >= short && long - short >= 1000).then(|| {
        let [took, usual] = [took, usual].map(|millis| f64::from(millis) / 1000.0);
        facts.signal(label, weight, format!("it took {took:.1} s, where its last pass took {usual:.1} s"))
    })
}
