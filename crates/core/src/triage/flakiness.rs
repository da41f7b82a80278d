//! Signs that the same code also passes.

use super::Label::{KnownFlakyTest, LikelyEnvironmentIssue};
use super::{AT_ONCE, Facts, Signal, THIN, count, environment};
use crate::health::Health;
use crate::origin::short_commit;
use crate::proof::{Sign, SignatureRecord, Witness};
use crate::signature::{Signature, Strength};
use crate::upload::Outcome;

pub(super) fn signals(facts: &Facts<'_>) -> Vec<Signal> {
    let mut signals: Vec<_> = same_commit(facts).into_iter().collect();
    // One unfamiliar error among its attempts makes the failure unfamiliar.
    let precedents: Option<Vec<_>> = facts.signatures.iter().map(|&it| precedent(facts, it)).collect();
    signals.extend(precedents.into_iter().flatten().min_by_key(|signal| signal.weight));
    if facts.outage || is_beyond_flakiness(facts) {
        signals.iter_mut().for_each(|signal| signal.weight = 0);
    } else if environment::is_suspect(facts) && is_first_spell(facts) {
        // An environment that is down for a while lets a retry through too.
        signals.iter_mut().for_each(|signal| (signal.label, signal.weight) = (LikelyEnvironmentIssue, 10));
    }
    signals
}

/// Whether all that speaks for flakiness comes from this failure, or from the runs straight before it.
fn is_first_spell(facts: &Facts<'_>) -> bool {
    let Some(state) = facts.case.state.filter(|_| is_familiar(facts)) else { return true };
    let newest_first = state.assessment.recent.outcomes().rev();
    let spell = newest_first.clone().take_while(|&outcome| outcome != Outcome::Passed).count();
    let mut before = newest_first.skip(spell).peekable();
    spell > 1 && before.peek().is_some() && before.all(|outcome| outcome == Outcome::Passed)
}

/// Whether it has failed more often in a row than its flakiness explains.
pub(super) fn is_beyond_flakiness(facts: &Facts<'_>) -> bool {
    let in_a_row = facts.case.circumstances.failed_in_a_row.max(facts.case.failure.failed_attempts());
    facts.case.failure.outcome == Outcome::Failed
        && facts.case.state.is_some_and(|state| {
            state.assessment.health == Health::Broken || !state.assessment.explains(in_a_row, facts.rules)
        })
}

/// Whether the test was known to flake with each of this failure's errors.
pub(super) fn is_familiar(facts: &Facts<'_>) -> bool {
    facts.signatures.iter().all(|&signature| precedent(facts, signature).is_some_and(|it| it.weight >= THIN))
}

/// On a change, this says less: the change may have brought the flakiness.
fn same_commit(facts: &Facts<'_>) -> Option<Signal> {
    let commit = short_commit(&facts.origin.commit);
    if facts.case.failure.outcome == Outcome::Flaky {
        let weight = if facts.origin.is_trunk() { 35 } else { 20 };
        return Some(facts.signal(KnownFlakyTest, weight, format!("it passed on retry, on {commit}")));
    }
    let pass = facts.case.circumstances.passed_on_commit.as_ref()?;
    let weight = if facts.origin.is_trunk() || pass.is_trunk() { 35 } else { 20 };
    Some(Signal::new(KnownFlakyTest, weight, format!("it passed on this very commit, {commit}"), pass.cite()))
}

/// The best that the past says for this error being a flake.
fn precedent(facts: &Facts<'_>, signature: Signature) -> Option<Signal> {
    if signature.strength == Strength::Blank {
        return None;
    }
    let own = facts.case.state.and_then(|state| state.record_of(signature.id));
    own.and_then(|record| proven_here(facts, record))
        .or_else(|| proven_elsewhere(facts, signature))
        .or_else(|| suspected(facts, own?))
}

fn others<'a>(facts: &Facts<'_>, record: &'a SignatureRecord) -> impl Iterator<Item = &'a Witness> + Clone {
    record.witnesses.iter().filter(|witness| !witness.origin.is_own(facts.origin))
}

fn proven_here(facts: &Facts<'_>, record: &SignatureRecord) -> Option<Signal> {
    let best = others(facts, record).min_by_key(|witness| witness.sign == Sign::Cleared)?;
    record.is_proven_without(facts.origin, facts.rules).then(|| {
        let text = format!("this error is proven flaky: it {}", best.describe());
        Signal::new(
            KnownFlakyTest,
            if best.sign == Sign::Cleared { 35 } else { 45 },
            text,
            best.origin.cite(),
        )
    })
}

fn proven_elsewhere(facts: &Facts<'_>, signature: Signature) -> Option<Signal> {
    let other = facts.case.surroundings.proven.get(&signature.id)?;
    let own = &facts.case.failure.test;
    // An error that only one variant is known to flake with is a finding in any other.
    let is_another = (&other.suite, &other.name) != (&own.suite, &own.name);
    (is_another && signature.strength == Strength::Specific && strikes_alone(facts, signature)).then(|| {
        let source = other.file.as_ref().map_or_else(|| other.to_string(), ToString::to_string);
        Signal::new(KnownFlakyTest, 30, format!("the same error is proven flaky in {other}"), source)
    })
}

/// A flake in shared code strikes here and there. Shared code that is broken fails everywhere, and again.
fn strikes_alone(facts: &Facts<'_>, signature: Signature) -> bool {
    let sightings = facts.case.surroundings.sightings.get(&signature.id).into_iter().flatten();
    let mut other_jobs =
        sightings.filter(|it| it.commit == facts.origin.commit && it.job != facts.origin.job);
    facts.inherited.is_none()
        && facts.case.failure.spread.same_signature.suites <= 1
        && !other_jobs.any(|it| it.at <= facts.origin.at && facts.origin.at.since(it.at) < AT_ONCE)
}

/// Witnesses that fall short of proof decide nothing: a bug that was reverted and landed again leaves one too.
fn suspected(facts: &Facts<'_>, record: &SignatureRecord) -> Option<Signal> {
    let witnesses = others(facts, record);
    let (newest, times) = (witnesses.clone().next()?, witnesses.count() as u32);
    let text = format!("it has failed this way {} before, and {}", count(times, "time"), newest.describe());
    Some(Signal::new(KnownFlakyTest, 5 + 5 * times.min(2), text, newest.origin.cite()))
}
