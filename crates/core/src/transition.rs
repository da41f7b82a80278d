//! The audit trail: each change of a test's health or lease, with who, when and why.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;
use crate::id::{EventId, TestId, hash_parts};
use crate::test::TestState;
use crate::time::Time;

/// Who acts when the rules do.
pub const RULES: &str = "flakeline";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Flaky,
    Broken,
    /// A broken streak ended.
    Fixed,
    /// It is no longer flaky.
    Recovered,
    /// A lease, or a further signature for an active one, awaits approval.
    Proposed,
    /// A lease began, or took on a further signature.
    Quarantined,
    Pinned,
    Declined,
    Extended,
    Reassigned,
    Released,
    /// The owner is told that the lease ends soon.
    Expiring,
    /// The fallback owner is told so.
    Escalated,
    Expired,
    /// It is still flaky, long after its lease expired.
    Overdue,
    Rejected,
    /// A rejection was undone.
    Restored,
    Gone,
    Renamed,
}

crate::named!(Kind {
    Flaky = "flaky",
    Broken = "broken",
    Fixed = "fixed",
    Recovered = "recovered",
    Proposed = "proposed",
    Quarantined = "quarantined",
    Pinned = "pinned",
    Declined = "declined",
    Extended = "extended",
    Reassigned = "reassigned",
    Released = "released",
    Expiring = "expiring",
    Escalated = "escalated",
    Expired = "expired",
    Overdue = "overdue",
    Rejected = "rejected",
    Restored = "restored",
    Gone = "gone",
    Renamed = "renamed",
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transition {
    /// From the test and the sequence number, so a replay makes the same one.
    pub id: EventId,
    pub test: TestId,
    pub sequence: u32,
    pub kind: Kind,
    pub at: Time,
    pub by: Text,
    pub reason: String,
    pub evidence: Vec<String>,
    /// The command that caused it.
    pub command: Option<EventId>,
    /// The lease's owner and expiry afterwards.
    pub owner: Option<Text>,
    pub expires_at: Option<Time>,
}

/// Changes one test's state on behalf of one message, and collects the transitions.
pub struct Journal<'a> {
    pub state: &'a mut TestState,
    /// The stamp of the message.
    pub now: Time,
    pub transitions: Vec<Transition>,
}

impl<'a> Journal<'a> {
    pub fn new(state: &'a mut TestState, now: Time) -> Self {
        Journal { state, now, transitions: Vec::new() }
    }

    /// Records a change that the rules have just made.
    pub fn note(&mut self, kind: Kind, reason: impl Into<String>) -> &mut Transition {
        let state = &mut *self.state;
        state.transitions += 1;
        let is_of_health = matches!(kind, Kind::Flaky | Kind::Broken | Kind::Fixed | Kind::Recovered);
        // A notice changes nothing that a person has decided on, so their buttons stay good.
        let is_notice = matches!(kind, Kind::Expiring | Kind::Escalated | Kind::Overdue);
        if let Some(lease) = state.lease.as_mut().filter(|_| !is_of_health && !is_notice) {
            lease.version += 1;
        }
        let witnesses = state.proven().flat_map(|record| &record.witnesses);
        let cites_proof = matches!(kind, Kind::Flaky | Kind::Proposed | Kind::Quarantined | Kind::Extended);
        self.transitions.push(Transition {
            id: EventId(hash_parts(&[&state.test.id.0.to_le_bytes(), &state.transitions.to_le_bytes()])),
            test: state.test.id,
            sequence: state.transitions,
            kind,
            at: self.now,
            by: Text::new_static(RULES),
            reason: reason.into(),
            evidence: witnesses.take(if cites_proof { 3 } else { 0 }).map(|it| it.describe()).collect(),
            command: None,
            owner: state.lease.as_ref().and_then(|lease| lease.owner.clone()),
            expires_at: state.lease.as_ref().and_then(|lease| lease.expires_at),
        });
        self.transitions.last_mut().expect("one was just pushed")
    }
}
