//! Signatures: what makes two failures the same failure.

use serde::{Deserialize, Serialize};

use crate::id::{SignatureId, hash_parts};
use crate::upload::Evidence;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Signature {
    /// Error type, normalised message and the top frames in the project's own code. Leases cover these.
    pub id: SignatureId,
    /// Error type and normalised message alone, which unrelated tests share in an outage.
    pub cause: SignatureId,
    pub strength: Strength,
}

/// How much a signature tells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strength {
    /// Nothing that tells one failure from another, so no proof can cover it.
    Blank,
    /// Tells one test's failures apart, but says nothing about another test's.
    Local,
    /// Means the same in any test.
    Specific,
}

impl Signature {
    /// `suite` hints at which frames are the project's own.
    pub fn of(evidence: &Evidence, _suite: &str) -> Signature {
        let cause = hash_parts(&[evidence.error_type.as_bytes(), evidence.message.as_bytes()]);
        let id = hash_parts(&[&cause.to_le_bytes(), evidence.trace.as_bytes()]);
        let strength = if *evidence == Evidence::default() { Strength::Blank } else { Strength::Local };
        Signature { id: SignatureId(id), cause: SignatureId(cause), strength }
    }
}
