//! Job runs and pull requests, put together from their uploads.

use std::collections::BTreeMap;

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::id::{JobRunId, TestId, UploadId};
use flakeline_core::job_run::{JobRun, Leg, MAX_LISTED, RunFailure};
use flakeline_core::time::Time;
use flakeline_core::triage::Triage;
use flakeline_core::upload::{Run, Totals};
use foldhash::HashMap;
use serde::Deserialize;

use crate::columns::{Json, distinct};
use crate::failures::UploadedFailure;
use crate::{Result, Store};

#[derive(Row, Deserialize)]
struct UploadRow {
    executed: u32,
    failed: u32,
    duration_ms: i64,
    errors: Vec<String>,
    details: Json<Run>,
}

#[derive(Row, Deserialize)]
struct TriageRow {
    test: TestId,
    details: Json<Triage>,
}

#[derive(Row, Deserialize)]
struct LegRow {
    pr: Text,
    upload: UploadId,
    job_run: JobRunId,
    at: Time,
    commit: Text,
    job: Text,
    slice: Text,
    variant: Text,
}

const DURING: &str = "repo = {repo:String}
    AND at BETWEEN fromUnixTimestamp64Milli({first:Int64}) AND fromUnixTimestamp64Milli({last:Int64})";

impl Store {
    pub async fn job_run(&self, id: JobRunId) -> Result<Option<JobRun>> {
        // The parts of an upload that was split for size each carry the totals of the whole.
        let query = "
            SELECT executed, failed, duration_ms, errors, details FROM uploads WHERE job_run = {id:UInt64}
            ORDER BY at DESC LIMIT 1 BY slice, variant, executed, failed, duration_ms, errors";
        let uploads: Vec<UploadRow> = self.query(query).param("id", id.0).fetch_all().await?;
        let (Some(newest), Some(oldest)) = (uploads.first(), uploads.last()) else { return Ok(None) };
        let run = newest.details.0.clone();
        let during = |sql: &str| {
            let query =
                self.query(&sql.replace("{during}", DURING)).param("repo", &run.repo).param("id", id.0);
            query.param("first", oldest.details.0.at.0).param("last", run.at.0).param("limit", MAX_LISTED)
        };
        let failing = during(
            "SELECT arrayJoin(arrayConcat(failed, flaky)) AS test FROM results
            WHERE {during} AND job_run = {id:UInt64} ORDER BY has(failed, test) DESC, test LIMIT {limit:UInt32}",
        );
        let failing = distinct(failing.fetch_all::<u64>().await?);
        let of_tests = "{during} AND test IN {ids:Array(UInt64)} AND job_run = {id:UInt64}";
        let failures = format!(
            "SELECT upload, details FROM failures WHERE {of_tests} ORDER BY outcome LIMIT 1 BY upload, test"
        );
        let triage = format!(
            "SELECT test, details FROM triage WHERE {of_tests} AND about = 'failure' ORDER BY seniority"
        );
        let (failures, triage, verdicts) = tokio::try_join!(
            self.fetch_by_ids::<UploadedFailure>(during(&failures), &failing),
            self.fetch_by_ids::<TriageRow>(during(&triage), &failing),
            self.verdicts(&run.repo, id),
        )?;
        let triage: HashMap<_, _> = triage.into_iter().map(|row| (row.test, row.details.0)).collect();
        let listed = |UploadedFailure { upload, details: Json(failure) }| {
            let triage = triage.get(&failure.test.id).cloned();
            RunFailure::new(upload, failure, &verdicts, triage)
        };
        let mut failures: Vec<_> = failures.into_iter().map(listed).collect();
        failures.sort_by_cached_key(|failure| (failure.standing, failure.test.to_string()));
        let obstacles = match verdicts.as_slice() {
            [] => distinct(uploads.iter().flat_map(|upload| upload.errors.clone())),
            verdicts => distinct(verdicts.iter().flat_map(|verdict| verdict.obstacles.clone())),
        };
        let totals = uploads.iter().fold(Totals::default(), |sum, upload| Totals {
            executed: sum.executed.saturating_add(upload.executed),
            failed: sum.failed.saturating_add(upload.failed),
            duration_ms: sum.duration_ms.saturating_add(upload.duration_ms),
        });
        let passed = (!verdicts.is_empty()).then(|| verdicts.iter().all(|verdict| verdict.passed));
        Ok(Some(JobRun { id, run, totals, passed, obstacles, failures }))
    }

    /// The uploads of these pull requests since then, a merge queue's aside.
    pub async fn legs(&self, repo: &str, prs: &[&str], since: Time) -> Result<BTreeMap<Text, Vec<Leg>>> {
        let query = "
            SELECT DISTINCT origin.pr AS pr, upload, job_run, at, origin.commit AS commit, origin.job AS job, slice, variant
            FROM uploads
            WHERE repo = {repo:String} AND at >= fromUnixTimestamp64Milli({since:Int64})
                AND origin.place = 'change' AND origin.pr IN {prs:Array(String)}";
        let query = self.query(query).param("repo", repo).param("prs", prs).param("since", since.0);
        let mut legs = BTreeMap::<_, Vec<_>>::new();
        for LegRow { pr, upload, job_run, at, commit, job, slice, variant } in query.fetch_all().await? {
            legs.entry(pr).or_default().push(Leg {
                upload,
                job_run,
                at,
                commit,
                slot: [job, slice, variant],
            });
        }
        Ok(legs)
    }

    /// When the gate last answered each of these job runs, for those that it did.
    pub async fn gated_at(&self, repo: &str, job_runs: &[JobRunId]) -> Result<HashMap<JobRunId, Time>> {
        let query = "
            SELECT job_run, toUnixTimestamp64Milli(max(stamp)) FROM verdicts
            WHERE repo = {repo:String} AND job_run IN {ids:Array(UInt64)} GROUP BY job_run";
        let ids = distinct(job_runs.iter().map(|id| id.0));
        let rows: Vec<(u64, i64)> = self.fetch_by_ids(self.query(query).param("repo", repo), &ids).await?;
        Ok(rows.into_iter().map(|(id, at)| (JobRunId(id), Time(at))).collect())
    }
}
