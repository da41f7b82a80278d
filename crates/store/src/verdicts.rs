//! The gate's answers.

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::gate::{Judged, Verdict};
use flakeline_core::id::{JobRunId, TestId};
use flakeline_core::time::Time;
use flakeline_core::upload::Run;
use serde::Serialize;

use crate::columns::{Details, Json};
use crate::{Result, Store};

#[derive(Row, Serialize)]
struct VerdictRow {
    repo: Text,
    job_run: JobRunId,
    question: u64,
    at: Time,
    passed: bool,
    excused: Vec<TestId>,
    blocking: Vec<TestId>,
    details: Json<Verdict>,
    stamp: Time,
}

impl Store {
    pub async fn write_verdict(&self, run: &Run, verdict: &Verdict, now: Time) -> Result<()> {
        let tests = |is_listed: fn(&Judged) -> bool| {
            verdict.failures.iter().filter(|failure| is_listed(failure)).map(|failure| failure.id).collect()
        };
        let row = VerdictRow {
            repo: run.repo.clone(),
            job_run: verdict.job_run,
            question: verdict.failures.iter().fold(0, |hash, failure| failure.id.0.wrapping_add(hash)),
            at: run.at,
            passed: verdict.passed,
            excused: tests(|failure| !failure.blocking && failure.covered_by.is_some()),
            blocking: tests(|failure| failure.blocking),
            details: Json(verdict.clone()),
            stamp: now,
        };
        self.insert_rows("verdicts", &[row]).await
    }

    /// The last answer to each question that a job run asked, newest first.
    pub async fn verdicts(&self, repo: &str, job_run: JobRunId) -> Result<Vec<Verdict>> {
        let query = "
            SELECT details FROM verdicts FINAL
            WHERE repo = {repo:String} AND job_run = {job_run:UInt64} ORDER BY stamp DESC";
        let rows: Vec<Details<Verdict>> =
            self.query(query).param("repo", repo).param("job_run", job_run.0).fetch_all().await?;
        Ok(rows.into_iter().map(|row| row.details.0).collect())
    }
}
