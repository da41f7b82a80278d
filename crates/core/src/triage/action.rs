//! Who should do what next.

use super::{Facts, Label};
use crate::Text;
use crate::health::Streak;
use crate::lease::Status;
use crate::origin::short_commit;
use crate::policy::Policy;
use crate::test::TestState;

pub(super) struct Action {
    pub text: String,
    /// If the label is right, the chance in percent that this is the thing to do.
    fit: u8,
}

impl Action {
    pub fn new(fit: u8, text: impl Into<String>) -> Action {
        Action { text: text.into(), fit }
    }

    pub fn confidence(&self, in_label: u8) -> u8 {
        (u32::from(in_label) * u32::from(self.fit) / 100) as u8
    }
}

/// A flake is for whoever holds its lease, and anything else for the test's owner, or else the change's author.
pub(super) fn owner(label: Label, facts: &Facts<'_>, policy: &Policy) -> Option<Text> {
    let (state, is_flake) = (facts.case.state, label == Label::KnownFlakyTest);
    let lease = state.and_then(|state| state.lease.as_ref()).filter(|it| it.status == Status::Active);
    let is_the_changes =
        matches!(label, Label::LikelyProductBug | Label::LikelyTestBug) && facts.inherited.is_none();
    (lease.filter(|_| is_flake).and_then(|lease| lease.owner.clone()))
        .or_else(|| facts.case.failure.test.owner.clone())
        .or_else(|| policy.quarantine.owner_of(state.map_or(&facts.case.failure.test, |state| &state.test)))
        .or_else(|| facts.case.source.run.author.clone().filter(|_| is_the_changes))
}

pub(super) fn next(label: Label, facts: &Facts<'_>) -> Action {
    let touched = facts.touched;
    match label {
        Label::KnownFlakyTest => for_flake(facts),
        Label::LikelyEnvironmentIssue => match facts.symptom {
            Some(symptom) => Action::new(
                85,
                format!(
                    "Check the runner and the services that it needs ({}), then re-run the job.",
                    symptom.phrase
                ),
            ),
            None => Action::new(70, "Re-run the job once the environment is sound."),
        },
        Label::LikelyTestBug => {
            Action::new(85, format!("Review the change to {}.", touched.test.unwrap_or("the test")))
        }
        Label::LikelyProductBug => match (facts.inherited, touched.in_stack.or(touched.nearby)) {
            (Some(streak), _) => for_streak(streak),
            (None, _) if facts.passed_too() => {
                Action::new(60, "Repeat the test with and without this change, which may have added a race.")
            }
            (None, Some(file)) => Action::new(90, format!("Review the change to {file}.")),
            (None, None) => {
                let commit = short_commit(&facts.origin.commit);
                Action::new(70, format!("Reproduce it on {commit}, and fix or revert the change."))
            }
        },
        Label::Unknown if facts.has_trace() => {
            Action::new(80, "Re-run the job on this commit: a pass shows a flake, and a failure a bug.")
        }
        Label::Unknown => Action::new(70, "Re-run the job on this commit, with stack traces in its report."),
    }
}

pub(super) fn for_streak(streak: &Streak) -> Action {
    let bad = short_commit(&streak.first_bad.commit);
    match streak.last_good.as_deref().map(short_commit) {
        Some(good) if good == bad => {
            Action::new(70, format!("Look outside the code: {bad} passed before it began to fail."))
        }
        Some(good) => {
            Action::new(95, format!("Fix or revert the commit in {good}..{bad} that broke it on trunk."))
        }
        None => Action::new(75, format!("Fix it on trunk, where it has failed since {bad}.")),
    }
}

fn for_flake(facts: &Facts<'_>) -> Action {
    let is_proven = |state: &&TestState| {
        facts.signatures.iter().all(|it| state.record_of(it.id).is_some_and(|record| record.proven))
    };
    let Some(state) = facts.case.state.filter(is_proven) else {
        return Action::new(
            70,
            "Re-run the job; passes on this commit add to the proof that a quarantine needs.",
        );
    };
    let covers = |ids: &[_]| facts.signatures.iter().all(|it| ids.contains(&it.id));
    match &state.lease {
        Some(lease) if lease.status_at(facts.origin.at) == Status::Expired => {
            for_status(state, Status::Expired)
        }
        Some(lease) if lease.status == Status::Active && !covers(&lease.signatures) => {
            for_status(state, Status::Proposed)
        }
        lease => for_status(state, lease.as_ref().map_or(Status::Released, |lease| lease.status)),
    }
}

/// For a test that is proven flaky.
pub(super) fn for_status(state: &TestState, status: Status) -> Action {
    let id = state.test.id;
    match (status, state.lease.as_ref().and_then(|lease| lease.expires_at)) {
        (Status::Active, Some(expiry)) => {
            Action::new(95, format!("Fix the flake before its lease ends at {}.", expiry.to_minute()))
        }
        (Status::Proposed, _) => Action::new(
            90,
            format!("Fix the flake, or approve its quarantine: flakeline quarantine approve {id}"),
        ),
        (Status::Rejected, _) => Action::new(95, "Delete or skip the test, which was rejected."),
        (Status::Declined, _) => Action::new(85, "Fix the flake; its quarantine was declined."),
        _ => Action::new(80, format!("Fix the flake, or quarantine it: flakeline quarantine add {id}")),
    }
}
