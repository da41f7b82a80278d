//! Rebuilds what a scorer keeps in memory.

use std::sync::Arc;

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::id::{JobRunId, RosterId, SHARDS, TestId, UploadId};
use flakeline_core::lease::automatic::Budget;
use flakeline_core::ledger::{CHANGE_RUNS, Mark, Posting, TRUNK_RUNS};
use flakeline_core::origin::Place;
use flakeline_core::roster::Roster;
use flakeline_core::shard::{Shard, Versioned};
use flakeline_core::test::TestState;
use flakeline_core::time::Time;
use foldhash::HashMap;
use serde::Deserialize;

use crate::columns::{Json, OriginColumn, REPOS_PER_QUERY, distinct, origin_from};
use crate::{Result, Store};

/// A repository and one of its shards.
pub type ShardKey = (Text, u8);

/// For each partition, the position of the last message that the ledger may hold.
pub type Horizon = [u64; SHARDS as usize];

/// The ledger breaks ties in time by its own rule, so it is offered a few runs more than it keeps.
const SPARE_RUNS: usize = 100;

const POSTINGS: &str = "
    SELECT repo, shard, at, upload, part, job_run, origin, roster, marks
    FROM results
    WHERE (repo, shard) IN {shards:Array(Tuple(String, UInt8))}
        AND position <= {horizon:Array(UInt64)}[log_partition + 1]
        AND (shard, job_run) IN (
            SELECT shard, job_run
            FROM (
                SELECT repo, shard, job_run, origin.job AS job,
                    if(origin.place = 'change', '', origin.branch) AS lane, min(at) AS first_at
                FROM results
                WHERE (repo, shard) IN {shards:Array(Tuple(String, UInt8))}
                    AND position <= {horizon:Array(UInt64)}[log_partition + 1]
                GROUP BY repo, shard, job, lane, job_run)
            QUALIFY row_number() OVER (PARTITION BY repo, shard, job, lane ORDER BY first_at DESC)
                <= if(lane = '', {change_runs:UInt32}, {trunk_runs:UInt32}))";

#[derive(Row, Deserialize)]
struct PostingRow {
    repo: Text,
    shard: u8,
    at: Time,
    upload: UploadId,
    part: u32,
    job_run: JobRunId,
    origin: OriginColumn,
    roster: RosterId,
    marks: Json<Vec<Mark>>,
}

#[derive(Row, Deserialize)]
pub(crate) struct RosterRow {
    pub roster: RosterId,
    pub tests: Vec<TestId>,
}

#[derive(Row, Deserialize)]
struct DurationsRow {
    upload: u64,
    part: u32,
    durations: Vec<u32>,
}

#[derive(Row, Deserialize)]
struct StateRow {
    position: u64,
    state: Json<TestState>,
}

impl Store {
    /// The shards as they stood at `horizon`, in the order asked for. Their states may be ahead of it.
    pub async fn load_shards(&self, keys: &[ShardKey], horizon: &Horizon) -> Result<Vec<Shard>> {
        let mut shards = Vec::with_capacity(keys.len());
        for keys in keys.chunks(REPOS_PER_QUERY) {
            let (mut postings, mut states) =
                tokio::try_join!(self.postings(keys, horizon), self.versioned(keys))?;
            shards.extend(keys.iter().map(|key| {
                Shard::restore(
                    postings.remove(key).unwrap_or_default(),
                    states.remove(key).unwrap_or_default(),
                )
            }));
        }
        Ok(shards)
    }

    async fn postings(
        &self,
        keys: &[ShardKey],
        horizon: &Horizon,
    ) -> Result<HashMap<ShardKey, Vec<Posting>>> {
        let rows: Vec<PostingRow> = (self.unchecked().query(POSTINGS).param("shards", keys))
            .param("horizon", horizon.as_slice())
            .param("change_runs", CHANGE_RUNS + SPARE_RUNS)
            .param("trunk_runs", TRUNK_RUNS + SPARE_RUNS)
            .fetch_all()
            .await?;
        let (rosters, mut durations) = tokio::try_join!(
            self.rosters(keys, rows.iter().map(|row| row.roster).collect()),
            self.newest_durations(keys, &rows),
        )?;
        let mut postings = HashMap::<_, Vec<_>>::default();
        for row in rows {
            postings.entry((row.repo, row.shard)).or_default().push(Posting {
                origin: origin_from(row.job_run, row.at, row.origin),
                upload: row.upload,
                part: row.part,
                roster: rosters.get(&row.roster).cloned().unwrap_or_default(),
                marks: row.marks.0,
                durations: durations.remove(&(row.upload.0, row.part)).unwrap_or_default(),
            });
        }
        Ok(postings)
    }

    /// By upload and part. The ledger wants them only of each roster's newest run in a lane of trunk.
    async fn newest_durations(
        &self,
        keys: &[ShardKey],
        rows: &[PostingRow],
    ) -> Result<HashMap<(u64, u32), Vec<u32>>> {
        let mut newest = HashMap::<_, (Time, JobRunId, UploadId)>::default();
        for row in rows.iter().filter(|row| row.origin.0 != Place::Change.name()) {
            let age = newest.entry((row.roster, &row.origin.1, &row.origin.6)).or_default();
            *age = (row.at, row.job_run, row.upload).max(*age);
        }
        let query = self.query(
            "SELECT upload, part, durations FROM results PREWHERE upload IN {ids:Array(UInt64)}
            WHERE (repo, shard) IN {shards:Array(Tuple(String, UInt8))} AND at >= fromUnixTimestamp64Milli({since:Int64})",
        );
        let query =
            query.param("shards", keys).param("since", newest.values().min().map_or(0, |age| age.0.0));
        let rows: Vec<DurationsRow> =
            self.fetch_by_ids(query, &distinct(newest.values().map(|age| age.2.0))).await?;
        Ok(rows.into_iter().map(|row| ((row.upload, row.part), row.durations)).collect())
    }

    pub(crate) async fn rosters(
        &self,
        keys: &[ShardKey],
        ids: Vec<RosterId>,
    ) -> Result<HashMap<RosterId, Arc<Roster>>> {
        let query = self.query(
            "SELECT roster, tests FROM rosters
            WHERE (repo, shard) IN {shards:Array(Tuple(String, UInt8))} AND roster IN {ids:Array(UInt64)}",
        );
        let ids = distinct(ids.into_iter().map(|id| id.0).filter(|&id| id != 0));
        let rows: Vec<RosterRow> = self.fetch_by_ids(query.param("shards", keys), &ids).await?;
        Ok(rows
            .into_iter()
            .map(|RosterRow { roster: id, tests }| (id, Arc::new(Roster { id, tests })))
            .collect())
    }

    async fn versioned(&self, keys: &[ShardKey]) -> Result<HashMap<ShardKey, Vec<Versioned>>> {
        let query = "SELECT position, state FROM states FINAL WHERE (repo, shard) IN {shards:Array(Tuple(String, UInt8))}";
        let mut states = HashMap::<_, Vec<_>>::default();
        for StateRow { position, state: Json(state) } in
            self.query(query).param("shards", keys).fetch_all().await?
        {
            let key = (state.test.repo.clone(), state.test.shard());
            states.entry(key).or_default().push(Versioned { position, state });
        }
        Ok(states)
    }

    /// A large repository's number of tests is an estimate, within a percent or so.
    pub async fn budgets(&self, repos: &[Text], now: Time) -> Result<HashMap<Text, Budget>> {
        let query = "
            SELECT toString(repo), toUInt32(sum(active)), toUInt32(sum(tests))
            FROM (
                SELECT repo, countIf(status = 'active' AND toUnixTimestamp64Milli(expires_at) > {now:Int64}) AS active,
                    0 AS tests
                FROM states FINAL WHERE repo IN {repos:Array(String)} GROUP BY repo
                UNION ALL
                SELECT repo, 0, uniq(test) FROM catalogue WHERE repo IN {repos:Array(String)} GROUP BY repo)
            GROUP BY repo";
        let mut budgets = HashMap::default();
        for repos in repos.chunks(REPOS_PER_QUERY) {
            let rows: Vec<(String, u32, u32)> =
                self.query(query).param("repos", repos).param("now", now.0).fetch_all().await?;
            budgets.extend(
                rows.into_iter().map(|(repo, active, tests)| (repo.into(), Budget { active, tests })),
            );
        }
        Ok(budgets)
    }
}
