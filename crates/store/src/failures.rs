//! Stored failures, with their evidence.

use clickhouse::Row;
use flakeline_core::api::SignatureGroup;
use flakeline_core::failure::Failure;
use flakeline_core::id::{SignatureId, TestId, UploadId};
use flakeline_core::test::{TestInfo, TestState};
use flakeline_core::time::Time;
use foldhash::HashMap;
use serde::Deserialize;

use crate::columns::{Details, Json, REPOS_PER_QUERY, distinct};
use crate::{Result, Store};

/// A test that fails differently each time is shown by its most frequent ways.
const MAX_GROUPS: usize = 20;

#[derive(Row, Deserialize)]
struct GroupRow {
    signature: SignatureId,
    job_runs: u64,
    first_at: Time,
    last_at: Time,
}

#[derive(Row, Deserialize)]
pub(crate) struct UploadedFailure {
    pub upload: UploadId,
    pub details: Json<Failure>,
}

impl Store {
    /// A test's failures by signature, the most frequent first, without what only its state can say.
    pub async fn signature_groups(&self, test: &TestInfo) -> Result<Vec<SignatureGroup>> {
        let groups = "
            SELECT signature, uniqExact(job_run) AS job_runs, min(at) AS first_at, max(at) AS last_at
            FROM failures ARRAY JOIN signatures AS signature
            WHERE repo = {repo:String} AND test = {test:UInt64}
            GROUP BY signature ORDER BY job_runs DESC, last_at DESC, signature LIMIT {limit:UInt32}";
        let groups: Vec<GroupRow> = self.about(test, groups).param("limit", MAX_GROUPS).fetch_all().await?;
        let newest = "
            SELECT details FROM failures
            WHERE repo = {repo:String} AND test = {test:UInt64} AND toUnixTimestamp64Milli(at) IN {ids:Array(UInt64)}
            ORDER BY at DESC";
        let elsewhere = "
            SELECT signature, uniqExact(test) FROM failures ARRAY JOIN signatures AS signature
            WHERE repo = {repo:String} AND test != {test:UInt64} AND signature IN {ids:Array(UInt64)}
            GROUP BY signature";
        let times: Vec<_> = groups.iter().map(|group| group.last_at.0.unsigned_abs()).collect();
        let signatures: Vec<_> = groups.iter().map(|group| group.signature.0).collect();
        let (newest, elsewhere) = tokio::try_join!(
            self.fetch_by_ids::<Details<Failure>>(self.about(test, newest), &times),
            self.fetch_by_ids::<(u64, u64)>(self.about(test, elsewhere), &signatures),
        )?;
        let elsewhere: HashMap<_, _> = elsewhere.into_iter().collect();
        let evidence_of = |signature| {
            let mut attempts = newest.iter().flat_map(|row| row.details.0.attempts.iter().rev());
            attempts.find(|attempt| attempt.signature.is_some_and(|it| it.id == signature))?.evidence.clone()
        };
        let groups = groups.into_iter().map(|row| SignatureGroup {
            signature: row.signature,
            failures: row.job_runs,
            first_at: row.first_at,
            last_at: row.last_at,
            evidence: evidence_of(row.signature).unwrap_or_default(),
            proven: false,
            witnesses: Vec::new(),
            covered: false,
            other_tests: elsewhere.get(&row.signature.0).copied().unwrap_or_default(),
        });
        Ok(groups.collect())
    }

    /// The failure of each test that its state knows as its last.
    pub async fn last_failures(&self, states: &[&TestState]) -> Result<HashMap<TestId, Failure>> {
        let query = "
            SELECT details FROM failures
            WHERE (repo, test, at) IN (
                SELECT key.1, key.2, fromUnixTimestamp64Milli(key.3, 'UTC')
                FROM (SELECT arrayJoin({keys:Array(Tuple(String, UInt64, Int64))}) AS key))
            ORDER BY upload, part, record LIMIT 1 BY test";
        let keys = states
            .iter()
            .filter_map(|it| Some((&it.test.repo, it.test.id.0, it.assessment.last_failed_at?.0)));
        let mut failures = HashMap::default();
        for keys in distinct(keys).chunks(REPOS_PER_QUERY) {
            let rows: Vec<Details<Failure>> = self.query(query).param("keys", keys).fetch_all().await?;
            failures.extend(
                rows.into_iter().map(|Details { details: Json(failure) }| (failure.test.id, failure)),
            );
        }
        Ok(failures)
    }

    /// A test's failures, newest first: all, or those in the run that CI calls `run`.
    pub async fn failures_of(
        &self,
        test: &TestInfo,
        run: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Failure>> {
        let query = "
            SELECT details FROM failures
            WHERE repo = {repo:String} AND test = {test:UInt64} AND ({all:Bool} OR origin.run = {run:String})
            ORDER BY at DESC LIMIT {limit:UInt32}";
        let query = self
            .about(test, query)
            .param("all", run.is_none())
            .param("run", run.unwrap_or_default())
            .param("limit", limit);
        Ok(query.fetch_all::<Details<Failure>>().await?.into_iter().map(|row| row.details.0).collect())
    }
}
