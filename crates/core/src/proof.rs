//! What proves a signature flaky.

use serde::{Deserialize, Serialize};

use crate::origin::{Origin, short_commit};
use crate::policy::Rules;
use crate::signature::Signature;

/// A test keeps the records of so many signatures, proven and recent ones first.
const MAX_SIGNATURES: usize = 32;
/// Proof from changes needs so many different ones, since a change may bring its own flakiness.
const CHANGES_FOR_PROOF: usize = 2;

/// How a failure turned out not to be the code's doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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

/// Whether these witnesses of one signature amount to proof.
pub fn is_proof<'a>(witnesses: impl IntoIterator<Item = (Sign, &'a Origin)>, rules: &Rules) -> bool {
    let (mut cleared, mut changes) = (0, Vec::<&Origin>::new());
    witnesses.into_iter().any(|(sign, origin)| {
        match (sign, origin.is_trunk()) {
            (Sign::Cleared, _) => cleared += 1,
            (_, true) => return true,
            (_, false) if !changes.iter().any(|seen| seen.same_change(origin)) => changes.push(origin),
            (_, false) => {}
        }
        cleared >= rules.cleared_failures || changes.len() >= CHANGES_FOR_PROOF
    })
}

impl SignatureRecord {
    /// No change can supply the proof that excuses it, and no trunk run either.
    pub fn is_proven_without(&self, run: &Origin, rules: &Rules) -> bool {
        let others = self.witnesses.iter().filter(|witness| !witness.origin.is_own(run));
        is_proof(others.map(|witness| (witness.sign, &witness.origin)), rules)
    }
}

/// Makes one record for each signature from its witnesses, given in any order.
pub fn records(mut witnesses: Vec<(Signature, Sign, &Origin)>, rules: &Rules) -> Vec<SignatureRecord> {
    witnesses.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| b.2.order().cmp(&a.2.order())));
    let mut records: Vec<_> = witnesses.chunk_by(|a, b| a.0 == b.0).map(|all| record(all, rules)).collect();
    records.sort_by_key(|record| std::cmp::Reverse((record.proven, record.witnesses[0].origin.at)));
    records.truncate(MAX_SIGNATURES);
    records
}

fn record(newest_first: &[(Signature, Sign, &Origin)], rules: &Rules) -> SignatureRecord {
    let mut witnesses = Vec::new();
    let (mut cleared, mut on_trunk, mut changes) = (0, 0, Vec::<&Origin>::new());
    for &(_, sign, origin) in newest_first {
        // One more of each kind than proof needs.
        let keep = if sign == Sign::Cleared {
            cleared += 1;
            cleared <= rules.cleared_failures + 1
        } else if origin.is_trunk() {
            on_trunk += 1;
            on_trunk <= 2
        } else {
            let wanted =
                changes.len() <= CHANGES_FOR_PROOF && !changes.iter().any(|seen| seen.same_change(origin));
            changes.extend(wanted.then_some(origin));
            wanted
        };
        witnesses.extend(keep.then(|| Witness { sign, origin: origin.clone() }));
    }
    let proven = is_proof(witnesses.iter().map(|witness| (witness.sign, &witness.origin)), rules);
    SignatureRecord { signature: newest_first[0].0, proven, witnesses }
}
