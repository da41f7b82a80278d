//! What is open: leases that fall due, and unhealthy tests that may have gone.

use std::time::Duration;

use flakeline_core::id::TestId;
use flakeline_core::test::{TestInfo, TestState};
use flakeline_core::time::Time;
use foldhash::HashSet;

use crate::catalogue::by_repo;
use crate::columns::{Details, distinct};
use crate::{Result, Store};

const IS_OPEN: &str = "NOT gone AND (health IN ('flaky', 'broken') OR status NOT IN ('', 'released'))";

/// A repository's own time runs on from its newest run, so an imported history does not age all at once.
const SEEN: &str = "
    WITH (SELECT toUnixTimestamp64Milli(max(at)) + {now:Int64} - toUnixTimestamp64Milli(max(stamp))
        FROM uploads WHERE repo = {repo:String}) AS own_now
    SELECT DISTINCT arrayJoin(arrayFilter(test -> test IN {ids:Array(UInt64)}, tests)) FROM rosters
    WHERE repo = {repo:String} AND roster IN (
        SELECT arrayJoin([roster, idle]) FROM results
        WHERE repo = {repo:String} AND at > fromUnixTimestamp64Milli(assumeNotNull(own_now) - {span:Int64}))";

impl Store {
    pub async fn states_due(&self, by: Time) -> Result<Vec<TestState>> {
        self.states_where(&format!("toUnixTimestamp64Milli(due_at) BETWEEN 1 AND {}", by.0)).await
    }

    /// Of the tests that are flaky, broken or leased, and not gone.
    pub async fn open_states(&self) -> Result<Vec<TestState>> {
        self.states_where(IS_OPEN).await
    }

    /// The inner query spares reading the large column for every test.
    async fn states_where(&self, condition: &str) -> Result<Vec<TestState>> {
        let query = format!(
            "SELECT state AS details FROM states FINAL
            PREWHERE (repo, shard, test) IN (SELECT repo, shard, test FROM states WHERE {condition})
            WHERE {condition}"
        );
        let rows: Vec<Details<TestState>> = self.query(&query).fetch_all().await?;
        Ok(rows.into_iter().map(|row| row.details.0).collect())
    }

    /// Those that a report has held within `span`, even as skipped or cached.
    pub async fn seen_within(
        &self,
        tests: &[&TestInfo],
        span: Duration,
        now: Time,
    ) -> Result<HashSet<TestId>> {
        let mut seen = HashSet::default();
        for (repo, tests) in by_repo(tests) {
            let query = self
                .query(SEEN)
                .param("repo", repo)
                .param("now", now.0)
                .param("span", span.as_millis() as i64);
            let ids = distinct(tests.iter().map(|test| test.id.0));
            seen.extend(self.fetch_by_ids::<u64>(query, &ids).await?.into_iter().map(TestId));
        }
        Ok(seen)
    }
}
