//! What the rules do to a lease by themselves, as a test's health changes.

use super::due::expire_if_due;
use super::{Lease, Status, coverable};
use crate::health::{Assessment, Health};
use crate::id::SignatureId;
use crate::origin::short_commit;
use crate::policy::{Mode, Quarantine};
use crate::transition::{Journal, Kind};

/// A test that fails less than once in so many runs on trunk is a rare flake.
const RARE: u32 = 50;

/// How many of a repository's tests are leased, and how many there are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Budget {
    pub active: u32,
    pub tests: u32,
}

impl Budget {
    /// The last quarter is not for rare flakes, which would otherwise crowd out those that fail builds daily.
    fn has_room(&self, assessment: &Assessment, policy: &Quarantine) -> bool {
        let is_rare = assessment.trunk_executions >= RARE && assessment.failure_rate * f64::from(RARE) < 1.0;
        let share = if is_rare { policy.max_share * 0.75 } else { policy.max_share };
        self.active < ((f64::from(self.tests) * share) as u32).max(policy.min_budget)
    }
}

pub struct Terms<'a> {
    pub policy: &'a Quarantine,
    pub budget: &'a mut Budget,
    /// Old runs only propose.
    pub may_approve: bool,
}

/// Follows a new assessment, which the state already holds, from the one `before`.
pub fn follow(journal: &mut Journal<'_>, before: &Assessment, terms: &mut Terms<'_>) {
    expire_if_due(journal);
    note_health(journal, before);
    let coverable = coverable(journal.state);
    let assessment = &journal.state.assessment;
    let (health, recovery) = (assessment.health, assessment.recovery);
    let Some(lease) = &journal.state.lease else {
        if health == Health::Flaky && !coverable.is_empty() {
            propose(journal, coverable, terms);
        }
        return;
    };
    let has_news = health == Health::Flaky && !coverable.is_empty();
    match lease.status {
        Status::Active => {
            let lost_proof =
                !lease.signatures.is_empty() && !lease.signatures.iter().any(|id| coverable.contains(id));
            let is_pinned = lease.pins.iter().any(|pin| journal.now < pin.until);
            if before.recovery.is_some() && recovery.is_none() && health == Health::Stable && !lost_proof {
                release(journal, "the test recovered");
            } else if lost_proof && !is_pinned {
                release(journal, "later results withdrew the proof of flakiness");
            } else if has_news && !lease.signatures.is_empty() {
                offer_signatures(journal, &coverable, terms);
            } else {
                return;
            }
            if journal.state.lease_status() == Some(Status::Released) {
                terms.budget.active = terms.budget.active.saturating_sub(1);
            }
        }
        Status::Proposed | Status::Declined | Status::Expired if health == Health::Stable => {
            release(journal, "the test is stable");
        }
        Status::Proposed if has_news => propose(journal, coverable, terms),
        Status::Declined if has_news && coverable.iter().any(|id| !lease.signatures.contains(id)) => {
            propose(journal, coverable, terms);
        }
        Status::Released
            if has_news
                && before.recovery.map(|it| it.last_flake_at) < recovery.map(|it| it.last_flake_at) =>
        {
            propose(journal, coverable, terms);
        }
        Status::Released if has_news && before.health != Health::Flaky && before.recovery.is_none() => {
            propose(journal, coverable, terms);
        }
        _ => {}
    }
}

fn note_health(journal: &mut Journal<'_>, before: &Assessment) {
    let after = &journal.state.assessment;
    let (health, is_recovering, streak) = (after.health, after.recovery.is_some(), after.streak.clone());
    if health == before.health {
        return;
    }
    if before.health == Health::Broken {
        journal.note(Kind::Fixed, "it passes on trunk again");
    }
    match (health, streak) {
        (Health::Broken, Some(streak)) => {
            let first_bad = short_commit(&streak.first_bad.commit);
            let reason =
                format!("it failed {} times in a row on trunk, since {first_bad}", streak.executions);
            let evidence = &mut journal.note(Kind::Broken, reason).evidence;
            evidence.push(format!("first bad commit {first_bad}, in {}", streak.first_bad.cite()));
            evidence
                .extend(streak.last_good.map(|commit| format!("last good commit {}", short_commit(&commit))));
        }
        (Health::Flaky, _) if before.health != Health::Broken || before.recovery.is_none() => {
            journal.note(Kind::Flaky, "it both fails and passes on the same code");
        }
        (Health::Stable, _) if before.recovery.is_some() && !is_recovering => {
            let reason = match before.recovery.filter(|_| journal.state.proven().next().is_some()) {
                Some(recovery) => format!("it passed {} times in a row on trunk", recovery.needed),
                None => "later results withdrew the proof of flakiness".to_owned(),
            };
            journal.note(Kind::Recovered, reason);
        }
        _ => {}
    }
}

pub(super) fn release(journal: &mut Journal<'_>, reason: &str) {
    journal.state.lease.get_or_insert_default().enter(Status::Released, reason, journal.now);
    journal.note(Kind::Released, reason);
}

/// Why the rules may not lease this test without a person.
fn hindrance(journal: &Journal<'_>, terms: &Terms<'_>) -> Option<&'static str> {
    let state = &journal.state;
    if terms.policy.mode == Mode::Propose {
        Some("a person approves each lease")
    } else if !terms.may_approve {
        Some("its proof comes from runs over a day old")
    } else if terms.policy.never.match_test(&state.test) {
        Some("it is on the never list")
    } else if state.lease.as_ref().is_some_and(|lease| lease.needs_person) {
        Some("its last lease expired or was declined")
    } else {
        None
    }
}

fn propose(journal: &mut Journal<'_>, signatures: Vec<SignatureId>, terms: &mut Terms<'_>) {
    let owner = terms.policy.owner_of(&journal.state.test);
    let approval = match (hindrance(journal, terms), owner.clone()) {
        (Some(hindrance), _) => Err(hindrance),
        (None, None) => Err("it has no owner"),
        (None, Some(_)) if !terms.budget.has_room(&journal.state.assessment, terms.policy) => {
            Err("the repository's quarantine budget is spent")
        }
        (None, Some(owner)) => Ok(owner),
    };
    let (now, term) = (journal.now, terms.policy.usual_term(&journal.state.test));
    let was_proposed = journal.state.lease_status() == Some(Status::Proposed);
    let lease = journal.state.lease.get_or_insert_default();
    match approval {
        Ok(owner) => {
            lease.activate(owner, now + term, signatures, "proven flaky", now);
            terms.budget.active += 1;
            journal.note(Kind::Quarantined, "proven flaky");
        }
        Err(_) if was_proposed => (lease.signatures, lease.owner) = (signatures, owner),
        Err(hindrance) => {
            let reason = format!("proven flaky; {hindrance}");
            *lease = Lease {
                version: lease.version,
                needs_person: lease.needs_person,
                owner,
                signatures,
                ..Lease::default()
            };
            lease.enter(Status::Proposed, &reason, now);
            journal.note(Kind::Proposed, reason);
        }
    }
}

/// A newly proven signature may be a new race in the product, so it takes the same approval as a lease.
fn offer_signatures(journal: &mut Journal<'_>, coverable: &[SignatureId], terms: &Terms<'_>) {
    let hindrance = hindrance(journal, terms);
    let lease = journal.state.lease.get_or_insert_default();
    lease.pending.retain(|id| coverable.contains(id));
    let is_new = |id: &&SignatureId| {
        !lease.signatures.contains(id)
            && !lease.declined.contains(id)
            && (hindrance.is_none() || !lease.pending.contains(id))
    };
    let new: Vec<_> = coverable.iter().filter(is_new).copied().collect();
    if new.is_empty() {
        return;
    }
    if let Some(hindrance) = hindrance {
        lease.pending.extend(new);
        journal.note(Kind::Proposed, format!("another of its failures was proven flaky; {hindrance}"));
    } else {
        lease.pending.clear();
        lease.signatures.retain(|id| coverable.contains(id));
        lease.signatures.extend(new);
        journal.note(Kind::Quarantined, "another of its failures was proven flaky");
    }
}
