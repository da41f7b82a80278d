//! Green snapshots, suspect commits and model summaries.

use std::ops::RangeInclusive;

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::browser::GreenSnapshot;
use flakeline_core::id::{EventId, SignatureId, TestId};
use flakeline_core::model::ModelSummary;
use flakeline_core::origin::Origin;
use flakeline_core::test::TestInfo;
use flakeline_core::time::Time;
use flakeline_core::upload::Run;
use serde::Serialize;

use crate::columns::{Details, Json, numbers};
use crate::{Result, Store};

const MAX_SUSPECTS: usize = 20;

#[derive(Row, Serialize)]
struct SnapshotRow {
    repo: Text,
    test: TestId,
    at: Time,
    details: Json<GreenSnapshot>,
}

/// One question to a model.
#[derive(Clone, Debug)]
pub struct Asking {
    pub test: TestInfo,
    pub event: EventId,
    pub signature: SignatureId,
    pub at: Time,
    pub answered: bool,
    pub tokens: u32,
    pub summary: Option<ModelSummary>,
}

#[derive(Row, Serialize)]
struct AskingRow {
    repo: Text,
    test: TestId,
    event: EventId,
    signature: SignatureId,
    at: Time,
    answered: u8,
    tokens: u32,
    details: Json<Option<ModelSummary>>,
}

impl Store {
    /// Of each test's snapshots, that of the latest run stays.
    pub async fn write_snapshots(&self, run: &Run, snapshots: Vec<GreenSnapshot>) -> Result<()> {
        let row = |it: GreenSnapshot| SnapshotRow {
            repo: run.repo.clone(),
            test: it.test,
            at: run.at,
            details: Json(it),
        };
        self.insert_rows("snapshots", &snapshots.into_iter().map(row).collect::<Vec<_>>()).await
    }

    pub async fn snapshots(&self, repo: &str, tests: &[TestId]) -> Result<Vec<GreenSnapshot>> {
        let query =
            "SELECT details FROM snapshots FINAL WHERE repo = {repo:String} AND test IN {ids:Array(UInt64)}";
        let rows: Vec<Details<_>> =
            self.fetch_by_ids(self.query(query).param("repo", repo), &numbers(tests)).await?;
        Ok(rows.into_iter().map(|row| row.details.0).collect())
    }

    /// A run for each commit that was tested on the branch of `origin` in that time, newest first.
    pub async fn commits_tested(
        &self,
        repo: &str,
        origin: &Origin,
        span: RangeInclusive<Time>,
    ) -> Result<Vec<Run>> {
        let query = "
            SELECT details FROM uploads
            WHERE repo = {repo:String} AND origin.place = {place:String} AND origin.branch = {branch:String}
                AND at BETWEEN fromUnixTimestamp64Milli({since:Int64}, 'UTC') AND fromUnixTimestamp64Milli({until:Int64}, 'UTC')
            ORDER BY at DESC, upload LIMIT 1 BY origin.commit LIMIT {limit:UInt32}";
        let query = self
            .query(query)
            .param("repo", repo)
            .param("place", origin.place.name())
            .param("branch", &origin.branch);
        let query =
            query.param("since", span.start().0).param("until", span.end().0).param("limit", MAX_SUSPECTS);
        Ok(query.fetch_all::<Details<Run>>().await?.into_iter().map(|row| row.details.0).collect())
    }

    pub async fn write_asking(&self, asking: Asking) -> Result<()> {
        let Asking { test, event, signature, at, answered, tokens, summary } = asking;
        let (answered, details) = (u8::from(answered), Json(summary));
        let row =
            AskingRow { repo: test.repo, test: test.id, event, signature, at, answered, tokens, details };
        self.insert_rows("model_summaries", &[row]).await
    }

    /// The tokens that were spent since then, and whether any were on this way in which this test fails.
    pub async fn model_use(&self, since: Time, test: TestId, signature: SignatureId) -> Result<(u64, bool)> {
        let query = "
            SELECT sum(tokens), toBool(countIf(test = {test:UInt64} AND signature = {signature:UInt64}) > 0)
            FROM model_summaries FINAL WHERE toUnixTimestamp64Milli(at) > {since:Int64}";
        Ok(self
            .query(query)
            .param("since", since.0)
            .param("test", test.0)
            .param("signature", signature.0)
            .fetch_one()
            .await?)
    }

    /// The test's latest.
    pub async fn model_summary(&self, test: &TestInfo) -> Result<Option<ModelSummary>> {
        let query = "
            SELECT details FROM model_summaries
            WHERE repo = {repo:String} AND test = {test:UInt64} AND details != 'null' ORDER BY at DESC LIMIT 1";
        Ok(self.about(test, query).fetch_optional::<Details<_>>().await?.map(|row| row.details.0))
    }
}
