//! Quarantine: a lease on a test's known failures, folded from results and commands in log order.

pub mod automatic;
pub mod command;
pub mod due;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;
use crate::id::SignatureId;
use crate::signature::Strength;
use crate::test::TestState;
use crate::time::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Proposed,
    Active,
    Declined,
    Released,
    Expired,
    Rejected,
}

crate::named!(Status {
    Proposed = "proposed",
    Active = "active",
    Declined = "declined",
    Released = "released",
    Expired = "expired",
    Rejected = "rejected",
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lease {
    pub status: Status,
    /// Grows with each change. A command names the version that it means, so a late one undoes nothing.
    pub version: u32,
    /// When it took this status.
    pub since: Time,
    pub reason: String,
    /// An active lease always has an owner and an expiry.
    pub owner: Option<Text>,
    pub expires_at: Option<Time>,
    /// The proven signatures that it covers, or was proposed or declined for.
    pub signatures: Vec<SignatureId>,
    /// Proven since it became active, and waiting for approval.
    pub pending: Vec<SignatureId>,
    /// Proven since it became active, and turned down.
    pub declined: Vec<SignatureId>,
    pub pins: Vec<Pin>,
    pub renewals: u32,
    /// How many notices of its end have gone out in this term.
    pub notices: u32,
    /// When the last one did.
    pub noticed_at: Time,
    /// Set by an expiry or a refusal, after which only a person can lease the test.
    pub needs_person: bool,
    /// What undoing a rejection returns to.
    pub before_rejection: Option<Status>,
}

/// A signature covered without proof, in an emergency.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pin {
    pub signature: SignatureId,
    pub until: Time,
}

impl Lease {
    /// A lease is over at its expiry, whether or not anything has said so yet.
    pub fn status_at(&self, now: Time) -> Status {
        let is_over = self.status == Status::Active && self.expires_at.is_none_or(|expiry| expiry <= now);
        if is_over { Status::Expired } else { self.status }
    }

    pub fn pins(&self, signature: SignatureId, now: Time) -> bool {
        self.pins.iter().any(|pin| pin.signature == signature && now < pin.until)
    }

    fn enter(&mut self, status: Status, reason: &str, now: Time) {
        (self.status, self.since, self.reason) = (status, now, reason.to_owned());
        self.needs_person |= matches!(status, Status::Expired | Status::Declined);
        self.pending.clear();
        (self.notices, self.noticed_at) = (0, now);
    }

    fn activate(
        &mut self,
        owner: Text,
        expires_at: Time,
        signatures: Vec<SignatureId>,
        reason: &str,
        now: Time,
    ) {
        let (version, owner, expires_at) = (self.version, Some(owner), Some(expires_at));
        *self = Lease { version, owner, expires_at, signatures, ..Lease::default() };
        self.enter(Status::Active, reason, now);
    }
}

/// The proven signatures that say enough to tell this failure from another.
pub fn coverable(state: &TestState) -> Vec<SignatureId> {
    let telling = state.proven().filter(|record| record.signature.strength != Strength::Blank);
    telling.map(|record| record.signature.id).collect()
}
