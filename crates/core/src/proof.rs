//! What proves a signature flaky.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::origin::{Origin, short_commit};
use crate::policy::Rules;
use crate::signature::Signature;

/// A test keeps the records of so many signatures, proven and recent ones first.
const MAX_SIGNATURES: usize = 32;
/// Proof from changes needs so many different ones, since a change may bring its own flakiness.
const CHANGES_FOR_PROOF: u32 = 2;
/// The gate may set aside the witnesses of an open streak, and needs an older one then.
const SPARE_ON_TRUNK: u32 = 2;

/// How a failure turned out not to be the code's doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    /// It passed on a retry in the same job.
    Retry,
    /// It passed on the same commit in another run of the job.
    Rerun,
    /// It failed on trunk and then passed again.
    Cleared,
}

/// A failure that bears a sign of flakiness.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Witness {
    pub sign: Sign,
    pub origin: Origin,
}

impl Witness {
    pub fn describe(&self) -> String {
        let (commit, run) = (short_commit(&self.origin.commit), self.origin.cite());
        match self.sign {
            Sign::Retry => format!("failed, then passed on retry, on {commit} in {run}"),
            Sign::Rerun => format!("both failed and passed on {commit}; it failed in {run}"),
            Sign::Cleared => format!("failed on trunk at {commit} in {run}, and cleared by itself"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignatureRecord {
    pub signature: Signature,
    pub proven: bool,
    /// The newest of each kind, and enough that the proof can be judged without any one change or run.
    pub witnesses: Vec<Witness>,
}

/// A witness of a signature, borrowed from wherever it is kept.
pub type Seen<'a> = (Signature, Sign, &'a Origin);

/// Whether these witnesses of one signature amount to proof.
fn is_proof<'a>(mut witnesses: impl Iterator<Item = &'a Witness>, rules: &Rules) -> bool {
    let mut count = Count::default();
    witnesses.any(|witness| {
        count
            .add(witness.sign, &witness.origin)
            .is_some_and(|nth| nth >= needed(witness.sign, &witness.origin, rules))
    })
}

/// How many witnesses like this one are proof.
fn needed(sign: Sign, origin: &Origin, rules: &Rules) -> u32 {
    match sign {
        Sign::Cleared => rules.cleared_failures,
        Sign::Retry | Sign::Rerun if origin.is_trunk() => 1,
        Sign::Retry | Sign::Rerun => CHANGES_FOR_PROOF,
    }
}

/// Counts witnesses by the kind of proof that they add to.
#[derive(Default)]
struct Count<'a> {
    on_trunk: u32,
    /// One of each change, up to one more than proof needs.
    changes: SmallVec<&'a Origin, 4>,
    /// For each job and branch: one short breakage fails in every job at once, and clears in all of them.
    cleared: SmallVec<(&'a Origin, u32), 2>,
}

impl<'a> Count<'a> {
    /// How many of its kind there are with this one, or none if it adds nothing.
    fn add(&mut self, sign: Sign, origin: &'a Origin) -> Option<u32> {
        let count = if sign == Sign::Cleared {
            let lane =
                self.cleared.iter().position(|(it, _)| it.job == origin.job && it.branch == origin.branch);
            let lane = lane.unwrap_or_else(|| {
                self.cleared.push((origin, 0));
                self.cleared.len() - 1
            });
            &mut self.cleared[lane].1
        } else if origin.is_trunk() {
            &mut self.on_trunk
        } else {
            let is_new = self.changes.len() as u32 <= CHANGES_FOR_PROOF
                && !self.changes.iter().any(|seen| seen.same_change(origin));
            self.changes.extend(is_new.then_some(origin));
            return is_new.then_some(self.changes.len() as u32);
        };
        *count += 1;
        Some(*count)
    }
}

impl SignatureRecord {
    /// No change can supply the proof that excuses it, and no trunk run either.
    pub fn is_proven_without(&self, run: &Origin, rules: &Rules) -> bool {
        self.is_proven_by(|origin| !origin.is_own(run), rules)
    }

    /// Whether the witnesses from these runs alone are proof.
    pub fn is_proven_by(&self, counts: impl Fn(&Origin) -> bool, rules: &Rules) -> bool {
        is_proof(self.witnesses.iter().filter(|witness| counts(&witness.origin)), rules)
    }
}

/// Makes one record for each signature from its witnesses, given in any order.
pub fn records(witnesses: &mut [Seen<'_>], rules: &Rules) -> Vec<SignatureRecord> {
    witnesses.sort_by(|a, b| a.0.id.cmp(&b.0.id).then_with(|| a.2.order().cmp(&b.2.order())));
    let mut records: Vec<_> =
        witnesses.chunk_by(|a, b| a.0.id == b.0.id).map(|all| record(all, rules)).collect();
    records.sort_by_key(|record| std::cmp::Reverse((record.proven, record.witnesses[0].origin.at)));
    records.truncate(MAX_SIGNATURES);
    records
}

fn record(oldest_first: &[Seen<'_>], rules: &Rules) -> SignatureRecord {
    let (mut witnesses, mut count) = (Vec::new(), Count::default());
    for &(_, sign, origin) in oldest_first.iter().rev() {
        let spare = if sign != Sign::Cleared && origin.is_trunk() { SPARE_ON_TRUNK } else { 1 };
        if count.add(sign, origin).is_some_and(|nth| nth <= needed(sign, origin, rules) + spare) {
            witnesses.push(Witness { sign, origin: origin.clone() });
        }
    }
    SignatureRecord { signature: oldest_first[0].0, proven: is_proof(witnesses.iter(), rules), witnesses }
}
