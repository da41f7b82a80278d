//! The verdict on a test as a whole.

use super::action::{self, Action};
use super::{CAP, CAP_WITHOUT_HISTORY, Cited, Label, Triage, count};
use crate::health::Health;
use crate::lease::Status;
use crate::origin::short_commit;
use crate::policy::Policy;
use crate::proof::Sign;
use crate::test::TestState;
use crate::transition::Kind;

const MAX_WITNESSES: usize = 4;

/// Judges a test as a whole, for a transition: the label, evidence and next action that its state calls for.
pub fn classify_state(state: &TestState, kind: Kind, policy: &Policy) -> Triage {
    let assessment = &state.assessment;
    let witnesses: Vec<_> = state.proven().flat_map(|record| &record.witnesses).take(MAX_WITNESSES).collect();
    let (label, confidence, evidence) = match &assessment.streak {
        Some(streak) if streak.broken => {
            let (times, since) = (count(streak.executions, "time"), short_commit(&streak.first_bad.commit));
            let text = format!("it has failed {times} in a row on trunk, since {since}");
            let evidence = vec![Cited { text, source: streak.first_bad.cite() }];
            (Label::LikelyProductBug, 65 + 5 * streak.executions.min(6) as u8, evidence)
        }
        _ if witnesses.is_empty() => (Label::Unknown, 20, Vec::new()),
        _ => {
            let on_one_commit =
                witnesses.iter().filter(|witness| witness.sign != Sign::Cleared).count() as u8;
            let cited = witnesses.iter().map(|it| Cited { text: it.describe(), source: it.origin.cite() });
            (Label::KnownFlakyTest, 70 + 10 * on_one_commit, cited.collect())
        }
    };
    let confidence = confidence.min(if assessment.trunk_executions < policy.rules.new_below {
        CAP_WITHOUT_HISTORY
    } else {
        CAP
    });
    let action = next(state, kind, label);
    let lease = state.lease.as_ref().filter(|lease| lease.status != Status::Released);
    Triage {
        label,
        confidence,
        action_confidence: action.confidence(confidence),
        evidence,
        owner: lease
            .and_then(|lease| lease.owner.clone())
            .or_else(|| policy.quarantine.owner_of(&state.test)),
        next_action: action.text,
    }
}

fn next(state: &TestState, kind: Kind, label: Label) -> Action {
    let (id, status) = (state.test.id, state.lease_status().unwrap_or(Status::Released));
    match (kind, &state.assessment.streak) {
        (Kind::Gone, _) => Action::new(90, "Nothing, if the test was deleted on purpose."),
        (Kind::Renamed, _) => Action::new(90, "Nothing; the test goes on under its new name."),
        (Kind::Rejected, _) => action::for_status(state, Status::Rejected),
        (_, Some(streak)) if streak.broken => action::for_streak(streak),
        (Kind::Pinned, _) => Action::new(90, "Fix the failure before its pin ends."),
        (Kind::Proposed, _) if status == Status::Active => action::for_status(state, Status::Proposed),
        (Kind::Expiring | Kind::Escalated, _) => {
            Action::new(90, format!("Fix the flake, or extend its lease: flakeline quarantine extend {id}"))
        }
        _ if label == Label::KnownFlakyTest && state.assessment.health != Health::Stable => {
            action::for_status(state, status)
        }
        _ => Action::new(100, "Nothing; any new failure of this test blocks."),
    }
}
