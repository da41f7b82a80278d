//! Signs that the machines and networks around the test were at fault. A timeout alone is none.

use super::Label::{LikelyEnvironmentIssue, LikelyProductBug};
use super::{AT_ONCE, Facts, Signal, count, flakiness};
use crate::origin::Origin;
use crate::signature::Strength;

/// So many other changes failing alike at once are no coincidence.
const OTHER_CHANGES: usize = 2;

pub(super) fn signals(facts: &Facts<'_>) -> Vec<Signal> {
    [incident(facts), symptom(facts), mass_failure(facts), across_changes(facts)]
        .into_iter()
        .flatten()
        .collect()
}

/// Whether anything points to the environment.
pub(super) fn is_suspect(facts: &Facts<'_>) -> bool {
    facts.symptom.is_some()
        || super::browser::shown(facts.evidence) == Some(LikelyEnvironmentIssue)
        || incident(facts).is_some()
        || across_changes(facts).is_some()
}

fn incident(facts: &Facts<'_>) -> Option<Signal> {
    let (repo, at) = (&facts.case.source.run.repo, facts.origin.at);
    let incident = facts.case.surroundings.incidents.iter().find(|incident| {
        incident.repo.as_ref().is_none_or(|it| it == repo)
            && incident.start <= at
            && incident.end.is_none_or(|end| at <= end)
    })?;
    let text = format!("it ran during an incident that {} declared: {}", incident.by, incident.title);
    Some(Signal::new(LikelyEnvironmentIssue, 30, text, format!("incident {}", incident.id)))
}

fn symptom(facts: &Facts<'_>) -> Option<Signal> {
    let symptom = facts.symptom?;
    let weight = if symptom.code_can_cause() { 25 } else { 35 };
    let text = format!("the error is about the test's surroundings: {}", symptom.phrase);
    Some(facts.signal(LikelyEnvironmentIssue, weight, text))
}

/// Broken shared code fails many tests alike too, so only other evidence makes this the environment's.
fn mass_failure(facts: &Facts<'_>) -> Option<Signal> {
    let spread = facts.case.failure.spread;
    let reach = spread.same_cause.max(spread.same_signature);
    let blamed = super::browser::shown(facts.evidence).unwrap_or(LikelyProductBug);
    let label = if facts.passed_too() || is_suspect(facts) { LikelyEnvironmentIssue } else { blamed };
    facts.outage.then(|| {
        let (tests, suites) = (count(reach.tests, "test"), count(reach.suites, "suite"));
        facts.signal(label, 30, format!("{tests} in {suites} failed this way together"))
    })
}

fn across_changes(facts: &Facts<'_>) -> Option<Signal> {
    let (signature, own) = (facts.signatures[0], facts.origin);
    // Unrelated tests share an ordinary error's wording by chance, so its frames must match too.
    let key = if facts.symptom.is_some() || facts.outage { signature.cause } else { signature.id };
    let sightings = facts.case.surroundings.sightings.get(&key)?;
    let at_once = sightings.iter().filter(|it| it.at <= own.at && own.at.since(it.at) < AT_ONCE);
    // Changes are tested on top of trunk, so a failure there would explain them all.
    let trunk_explains = own.is_trunk() || facts.inherited.is_some() || at_once.clone().any(Origin::is_trunk);
    let is_telling = signature.strength == Strength::Specific && !flakiness::is_familiar(facts);
    if facts.symptom.is_none() && (trunk_explains || !is_telling) {
        return None;
    }
    let mut changes = Vec::<&Origin>::new();
    for other in at_once.filter(|it| !it.is_trunk() && !it.same_change(own)) {
        if !changes.iter().any(|seen| seen.same_change(other)) {
            changes.push(other);
        }
    }
    let newest = changes.iter().max_by(|a, b| a.order().cmp(&b.order()))?;
    (changes.len() >= OTHER_CHANGES).then(|| {
        let text = format!("{} unrelated changes failed this way in the same two hours", changes.len());
        Signal::new(LikelyEnvironmentIssue, 30, text, newest.cite())
    })
}
