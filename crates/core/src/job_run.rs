//! One job run as people look at it: each failure with what the gate and the classifier made of it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::failure::Failure;
use crate::gate::Verdict;
use crate::id::{JobRunId, SignatureId, UploadId};
use crate::signature;
use crate::test::TestInfo;
use crate::time::Time;
use crate::triage::Triage;
use crate::upload::{Evidence, Outcome, Run, Totals};

/// More are counted, and not listed.
pub const MAX_LISTED: usize = 500;

/// The answer to `GET /v1/runs/{id}`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct JobRun {
    pub id: JobRunId,
    /// Of its newest upload.
    pub run: Run,
    /// Over its uploads.
    pub totals: Totals,
    /// None if the gate was not asked about a failure.
    pub passed: Option<bool>,
    /// What failed outside any test, and what else the gate held against the run as a whole.
    pub obstacles: Vec<String>,
    /// Blocking ones first.
    pub failures: Vec<RunFailure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Blocking,
    /// The gate was not asked.
    Failed,
    Excused,
    /// It passed on a retry.
    Retried,
}

crate::named!(Standing { Blocking = "blocking", Failed = "failed", Excused = "excused", Retried = "retried" });

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunFailure {
    pub test: TestInfo,
    pub upload: UploadId,
    pub standing: Standing,
    /// The gate's, or empty.
    pub reason: String,
    pub failing_on_trunk_since: Option<crate::Text>,
    pub signature: SignatureId,
    /// On one line.
    pub error: String,
    pub evidence: Evidence,
    pub triage: Option<Triage>,
}

impl RunFailure {
    /// `verdicts` are newest first.
    pub fn new(
        upload: UploadId,
        failure: Failure,
        verdicts: &[Verdict],
        triage: Option<Triage>,
    ) -> RunFailure {
        let judged =
            verdicts.iter().flat_map(|verdict| &verdict.failures).find(|it| it.id == failure.test.id);
        let evidence = failure.evidence().cloned().unwrap_or_default();
        RunFailure {
            standing: match (judged, failure.outcome) {
                (Some(judged), _) if judged.blocking => Standing::Blocking,
                (_, Outcome::Flaky) => Standing::Retried,
                (Some(judged), _)
                    if judged.covered_by.is_some() && judged.signature == failure.signatures()[0].id =>
                {
                    Standing::Excused
                }
                _ => Standing::Failed,
            },
            reason: judged.map(|judged| judged.reason.clone()).unwrap_or_default(),
            failing_on_trunk_since: judged.and_then(|judged| judged.failing_on_trunk_since.clone()),
            signature: failure.signatures()[0].id,
            error: signature::summary(&evidence),
            test: failure.test,
            upload,
            evidence,
            triage,
        }
    }
}

/// An upload of a pull request.
#[derive(Clone, Debug, PartialEq)]
pub struct Leg {
    pub upload: UploadId,
    pub job_run: JobRunId,
    pub at: Time,
    pub commit: crate::Text,
    /// Job, shard and variant: what a re-run replaces.
    pub slot: [crate::Text; 3],
}

/// What speaks for a pull request now: on its newest commit, the last run of each job and shard.
pub fn current(legs: &[Leg]) -> Vec<&Leg> {
    // A late re-run of an older commit must not take over, so commits go by their first run.
    let mut first_runs = std::collections::BTreeMap::new();
    for leg in legs {
        first_runs.entry(&leg.commit).and_modify(|at: &mut Time| *at = leg.at.min(*at)).or_insert(leg.at);
    }
    let Some((commit, _)) = first_runs.into_iter().max_by_key(|&(_, at)| at) else { return Vec::new() };
    let own = legs.iter().filter(|leg| leg.commit == *commit);
    let mut newest = std::collections::BTreeMap::new();
    for leg in own.clone() {
        let run = (leg.at, leg.job_run);
        newest.entry(&leg.slot).and_modify(|it: &mut (Time, JobRunId)| *it = run.max(*it)).or_insert(run);
    }
    own.filter(|leg| newest[&leg.slot].1 == leg.job_run).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rerun_replaces_its_own_shard_and_a_push_replaces_all() {
        let leg = |at: i64, job_run, commit: &str, shard: &str| Leg {
            upload: UploadId(at as u64),
            job_run: JobRunId(job_run),
            at: Time(at),
            commit: commit.into(),
            slot: ["unit".into(), shard.into(), "".into()],
        };
        let times = |legs: &[Leg]| current(legs).iter().map(|leg| leg.at.0).collect::<Vec<_>>();
        let mut legs = vec![leg(1, 1, "a", "1"), leg(2, 1, "a", "2"), leg(3, 2, "a", "2")];
        assert_eq!(times(&legs), [1, 3]);
        legs.extend([leg(4, 3, "b", "1"), leg(5, 4, "a", "1")]);
        assert_eq!(times(&legs), [4]);
    }
}
