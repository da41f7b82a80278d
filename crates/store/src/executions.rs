//! Counts and lists a test's executions. Both go by job run, so no repeated row or matrix leg counts twice.

use clickhouse::Row;
use flakeline_core::api::{PastExecution, Tally};
use flakeline_core::id::{JobRunId, RosterId, TestId};
use flakeline_core::issue::Failing;
use flakeline_core::ledger::Mark;
use flakeline_core::test::TestInfo;
use flakeline_core::time::Time;
use flakeline_core::upload::{Outcome, Run};
use foldhash::HashMap;
use serde::Deserialize;

use crate::catalogue::by_repo;
use crate::columns::{Details, IDS_PER_QUERY, Json, OriginColumn, distinct, origin_from};
use crate::shards::RosterRow;
use crate::{Result, Store};

const HOLDING: &str = "
    FROM rosters
    WHERE repo = {repo:String} AND shard IN {shards:Array(UInt8)}
        AND arrayExists(test -> test IN {ids:Array(UInt64)}, tests)";

/// Job runs that executed the same rosters of one shard.
#[derive(Row, Deserialize)]
struct AlikeRuns {
    rosters: Vec<RosterId>,
    runs: u64,
    on_trunk: u64,
    last_at: Time,
}

#[derive(Row, Deserialize)]
struct ExecutionRow {
    job_run: JobRunId,
    at: Time,
    origin: OriginColumn,
    duration_ms: u32,
    own_marks: Json<Vec<Mark>>,
}

impl Store {
    /// How often each test has run. One that never has is left out.
    pub async fn tallies(&self, tests: &[&TestInfo]) -> Result<HashMap<TestId, Tally>> {
        self.tallies_since(tests, Time(0)).await
    }

    /// Each test's executions on trunk since then, and how many of them had a failure outside an outage.
    pub async fn failure_counts(&self, tests: &[&TestInfo], since: Time) -> Result<HashMap<TestId, Failing>> {
        let tallies = self.tallies_since(tests, since).await?.into_iter();
        let mut counts: HashMap<_, _> =
            tallies.map(|(test, it)| (test, Failing { failed: 0, runs: it.on_trunk })).collect();
        let query = "
            SELECT test, uniqExact(job_run) FROM failures
            WHERE repo = {repo:String} AND test IN {ids:Array(UInt64)} AND origin.place = 'trunk' AND NOT outage
                AND at >= fromUnixTimestamp64Milli({since:Int64})
            GROUP BY test";
        for (repo, tests) in by_repo(tests) {
            let query = self.query(query).param("repo", repo).param("since", since.0);
            for (test, failed) in
                self.fetch_by_ids::<(u64, u64)>(query, &distinct(tests.iter().map(|it| it.id.0))).await?
            {
                counts.entry(TestId(test)).or_default().failed = failed;
            }
        }
        Ok(counts)
    }

    async fn tallies_since(&self, tests: &[&TestInfo], since: Time) -> Result<HashMap<TestId, Tally>> {
        let mut tallies = HashMap::default();
        for (repo, mut tests) in by_repo(tests) {
            tests.sort_by_cached_key(|test| test.shard());
            for tests in tests.chunks(IDS_PER_QUERY) {
                self.tally(repo, tests, since, &mut tallies).await?;
            }
        }
        Ok(tallies)
    }

    async fn tally(
        &self,
        repo: &str,
        tests: &[&TestInfo],
        since: Time,
        tallies: &mut HashMap<TestId, Tally>,
    ) -> Result<()> {
        let shards = distinct(tests.iter().map(|test| test.shard()));
        let ids: Vec<_> = tests.iter().map(|test| test.id.0).collect();
        let ask =
            |sql: String| self.query(&sql).param("repo", repo).param("shards", &shards).param("ids", &ids);
        let held = ask(format!(
            "SELECT roster, held AS tests FROM (
                SELECT roster, arrayFilter(test -> test IN {{ids:Array(UInt64)}}, tests) AS held {HOLDING})"
        ));
        let alike = ask(format!(
            "SELECT rosters, count() AS runs, countIf(trunk) AS on_trunk, max(run_at) AS last_at
            FROM (
                SELECT arraySort(groupArray(roster)) AS rosters, any(origin.place != 'change') AS trunk, min(at) AS run_at
                FROM results
                WHERE repo = {{repo:String}} AND shard IN {{shards:Array(UInt8)}} AND roster IN (SELECT roster {HOLDING})
                    AND at >= fromUnixTimestamp64Milli({{since:Int64}})
                GROUP BY job_run)
            GROUP BY rosters"
        ));
        let (held, alike) = tokio::try_join!(
            held.fetch_all::<RosterRow>(),
            alike.param("since", since.0).fetch_all::<AlikeRuns>()
        )?;
        let held: HashMap<_, _> = held.into_iter().map(|row| (row.roster, row.tests)).collect();
        for group in alike {
            for test in distinct(group.rosters.iter().filter_map(|roster| held.get(roster)).flatten()) {
                let tally = tallies.entry(*test).or_default();
                tally.executions += group.runs;
                tally.on_trunk += group.on_trunk;
                tally.last_run_at = tally.last_run_at.max(Some(group.last_at));
            }
        }
        Ok(())
    }

    /// A test's last executions on any branch, newest first.
    pub async fn executions(&self, test: &TestInfo, limit: usize) -> Result<Vec<PastExecution>> {
        // The times come first, so that only the newest rows have their durations read.
        let query = "
            WITH slots AS (
                SELECT DISTINCT roster, indexOf(tests, {test:UInt64}) AS slot FROM rosters
                WHERE repo = {repo:String} AND shard = {shard:UInt8} AND slot > 0)
            SELECT job_run, at, origin, durations[slot] AS duration_ms,
                if(has(failed, {test:UInt64}) OR has(flaky, {test:UInt64}), marks, '[]') AS own_marks
            FROM (
                SELECT job_run, at, origin, roster, durations, failed, flaky, marks FROM results
                WHERE repo = {repo:String} AND shard = {shard:UInt8} AND roster IN (SELECT roster FROM slots)
                    AND at >= (SELECT min(at) FROM (
                        SELECT DISTINCT at FROM results
                        WHERE repo = {repo:String} AND shard = {shard:UInt8} AND roster IN (SELECT roster FROM slots)
                        ORDER BY at DESC LIMIT {limit:UInt32}))
                ORDER BY at DESC LIMIT 1 BY upload, part LIMIT {limit:UInt32}) AS newest
            JOIN slots USING roster
            ORDER BY at DESC";
        let rows: Vec<ExecutionRow> =
            self.unchecked().about(test, query).param("limit", limit).fetch_all().await?;
        let runs = self.runs(&test.repo, &rows).await?;
        let mut executions = HashMap::<JobRunId, PastExecution>::default();
        for row in rows {
            let run = runs.get(&row.job_run);
            let execution = executions.entry(row.job_run).or_insert_with(|| PastExecution {
                origin: origin_from(row.job_run, row.at, row.origin),
                outcome: Outcome::Passed,
                duration_ms: 0,
                signatures: Vec::new(),
                url: run.and_then(|run| run.url.clone()),
                runner: run.and_then(|run| run.runner.clone()),
                tags: run.map(|run| run.tags.clone()).unwrap_or_default(),
            });
            execution.duration_ms = execution.duration_ms.max(row.duration_ms);
            for mark in row.own_marks.0.into_iter().filter(|mark| mark.test == test.id) {
                execution.outcome = execution.outcome.max(mark.outcome);
                execution.signatures.extend(mark.signatures.iter().map(|signature| signature.id));
            }
        }
        let mut executions: Vec<_> = executions.into_values().collect();
        executions.sort_by(|a, b| b.origin.order().cmp(&a.origin.order()));
        Ok(executions)
    }

    async fn runs(&self, repo: &str, newest_first: &[ExecutionRow]) -> Result<HashMap<JobRunId, Run>> {
        let query = self.query(
            "SELECT details FROM uploads
            WHERE repo = {repo:String} AND at >= fromUnixTimestamp64Milli({since:Int64}) AND job_run IN {ids:Array(UInt64)}
            LIMIT 1 BY job_run",
        );
        let since = newest_first.last().map_or(0, |oldest| oldest.at.0);
        let ids = distinct(newest_first.iter().map(|row| row.job_run.0));
        let rows: Vec<Details<Run>> =
            self.fetch_by_ids(query.param("repo", repo).param("since", since), &ids).await?;
        Ok(rows.into_iter().map(|Details { details: Json(run) }| (run.job_run(), run)).collect())
    }
}
