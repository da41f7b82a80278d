//! What the gate and the classifier look up about failures.

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::event::Circumstances;
use flakeline_core::failure::Failure;
use flakeline_core::gate::JOB_HISTORY;
use flakeline_core::id::{JobRunId, SignatureId, TestId};
use flakeline_core::origin::Origin;
use flakeline_core::test::TestInfo;
use flakeline_core::time::Time;
use flakeline_core::triage::{AT_ONCE, Surroundings};
use flakeline_core::upload::{Run, Totals};
use foldhash::HashMap;
use serde::Deserialize;

use crate::columns::{Json, OriginColumn, REPOS_PER_QUERY, distinct, origin_from};
use crate::{Result, Store};

const SIGHTINGS: &str = "
    SELECT repo, key, job_run, at, origin
    FROM failures
    ARRAY JOIN arrayPushBack(signatures, cause) AS key
    WHERE repo IN {repos:Array(String)} AND key IN {ids:Array(UInt64)}
        AND at > fromUnixTimestamp64Milli({since:Int64}) AND at <= fromUnixTimestamp64Milli({until:Int64})
    GROUP BY ALL
    ORDER BY at DESC, job_run
    LIMIT 20 BY repo, key, toStartOfTenMinutes(at)";

const PROVEN: &str = "
    SELECT signature, min(test)
    FROM (SELECT repo, test, proven FROM states FINAL WHERE repo IN {repos:Array(String)})
    ARRAY JOIN proven AS signature
    WHERE signature IN {ids:Array(UInt64)}
    GROUP BY repo, signature";

#[derive(Row, Deserialize)]
struct SightingRow {
    repo: Text,
    key: SignatureId,
    job_run: JobRunId,
    at: Time,
    origin: OriginColumn,
}

#[derive(Row, Deserialize)]
struct LatestRow {
    test: TestId,
    job_run: JobRunId,
    circumstances: Json<Circumstances>,
}

impl Store {
    /// For each repository, the surroundings of its failures, each given with the time of its run.
    pub async fn surroundings(&self, failures: &[(Time, &Failure)]) -> Result<HashMap<Text, Surroundings>> {
        let mut by_repo = HashMap::<&Text, Vec<_>>::default();
        failures
            .iter()
            .for_each(|&(at, failure)| by_repo.entry(&failure.test.repo).or_default().push((at, failure)));
        let by_repo: Vec<_> = by_repo.into_iter().collect();
        let mut all = HashMap::<Text, Surroundings>::default();
        for chunk in by_repo.chunks(REPOS_PER_QUERY) {
            let repos: Vec<_> = chunk.iter().map(|(repo, _)| *repo).collect();
            let failures = chunk.iter().flat_map(|(_, failures)| failures);
            let times = failures.clone().map(|(at, _)| *at);
            let (since, until) =
                (times.clone().min().unwrap_or_default() - AT_ONCE, times.max().unwrap_or_default());
            let (signatures, causes) = Surroundings::wanted(failures.map(|(_, failure)| *failure));
            let keys = distinct(signatures.iter().chain(&causes).map(|key| key.0));
            let sightings = self
                .unchecked()
                .query(SIGHTINGS)
                .param("repos", &repos)
                .param("since", since.0)
                .param("until", until.0);
            let (sightings, proven, incidents) = tokio::try_join!(
                self.fetch_by_ids::<SightingRow>(sightings, &keys),
                self.proven(&repos, &signatures),
                self.incidents_during(since, until),
            )?;
            for &repo in &repos {
                let own =
                    incidents.iter().filter(|incident| incident.repo.as_ref().is_none_or(|it| it == repo));
                all.entry(repo.clone()).or_default().incidents = own.cloned().collect();
            }
            for row in sightings {
                let origin = origin_from(row.job_run, row.at, row.origin);
                all.entry(row.repo).or_default().sightings.entry(row.key).or_default().push(origin);
            }
            for (signature, test) in proven {
                all.entry(test.repo.clone()).or_default().proven.insert(signature, test);
            }
        }
        Ok(all)
    }

    /// For each of these signatures and repositories, a test in which it is proven flaky.
    async fn proven(
        &self,
        repos: &[&Text],
        signatures: &[SignatureId],
    ) -> Result<Vec<(SignatureId, TestInfo)>> {
        let ids: Vec<_> = signatures.iter().map(|signature| signature.0).collect();
        let rows: Vec<(u64, u64)> = self.fetch_by_ids(self.query(PROVEN).param("repos", repos), &ids).await?;
        let tests = self.tests_by_id(&distinct(rows.iter().map(|row| TestId(row.1)))).await?;
        Ok(rows
            .into_iter()
            .filter_map(|(id, test)| Some((SignatureId(id), tests.get(&TestId(test))?.clone())))
            .collect())
    }

    /// Each test's failure in this job run or else its latest before it, in this job on this change or branch.
    pub async fn latest_failures(
        &self,
        repo: &str,
        origin: &Origin,
        tests: &[&TestInfo],
    ) -> Result<HashMap<TestId, (JobRunId, Circumstances)>> {
        let query = "
            SELECT test, job_run, circumstances FROM failures
            WHERE repo = {repo:String} AND test IN {ids:Array(UInt64)} AND origin.job = {job:String}
                AND (job_run = {job_run:UInt64} OR at <= fromUnixTimestamp64Milli({at:Int64}) AND multiIf(
                    (origin.place = 'trunk') != {trunk:Bool}, false,
                    origin.pr != '' AND {pr:String} != '', origin.pr = {pr:String},
                    origin.branch = {branch:String} OR origin.commit = {commit:String}))
            ORDER BY job_run = {job_run:UInt64} DESC, at DESC, position DESC
            LIMIT 1 BY test";
        let query = (self.query(query).param("repo", repo).param("job", &origin.job))
            .param("job_run", origin.job_run.0)
            .param("at", origin.at.0)
            .param("trunk", origin.is_trunk())
            .param("pr", origin.pr.as_deref().unwrap_or_default())
            .param("branch", &origin.branch)
            .param("commit", &origin.commit);
        let rows: Vec<LatestRow> =
            self.fetch_by_ids(query, &distinct(tests.iter().map(|test| test.id.0))).await?;
        Ok(rows.into_iter().map(|row| (row.test, (row.job_run, row.circumstances.0))).collect())
    }

    /// What the same slice of the same job added up to in other job runs, newest first: on trunk, if it ran there.
    pub async fn job_history(&self, run: &Run) -> Result<Vec<Totals>> {
        let query = "
            SELECT origin.place != 'change' AS on_trunk, max(executed), max(failed), max(duration_ms)
            FROM uploads
            WHERE repo = {repo:String} AND origin.job = {job:String} AND slice = {slice:String}
                AND variant = {variant:String} AND job_run != {job_run:UInt64}
            GROUP BY on_trunk, job_run
            ORDER BY on_trunk DESC, min(at) DESC, job_run
            LIMIT {limit:UInt32}";
        let rows: Vec<(bool, u32, u32, i64)> =
            (self.query(query).param("repo", &run.repo).param("job", &run.job))
                .param("slice", run.shard.as_deref().unwrap_or_default())
                .param("variant", run.variant.as_deref().unwrap_or_default())
                .param("job_run", run.job_run().0)
                .param("limit", JOB_HISTORY)
                .fetch_all()
                .await?;
        let alike = rows.iter().filter(|row| row.0 == rows[0].0);
        Ok(alike
            .map(|&(_, executed, failed, duration_ms)| Totals { executed, failed, duration_ms })
            .collect())
    }
}
