//! Finds and lists tests.

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::api::{Sort, TestQuery};
use flakeline_core::id::TestId;
use flakeline_core::policy::Policy;
use flakeline_core::test::{State, TestInfo, TestState};
use flakeline_core::time::Time;
use flakeline_core::transition::Transition;
use foldhash::HashMap;
use serde::Deserialize;

use crate::columns::{Details, Json, distinct, given, numbers};
use crate::{Result, Store};

const INFO_COLUMNS: &str = "repo, suite, name, variant, test, file, line, owner, tags";
/// The status of a state's lease as of `{now}`.
pub(crate) const STATUS_NOW: &str =
    "if(status = 'active' AND toUnixTimestamp64Milli(expires_at) <= {now:Int64}, 'expired', status)";

#[derive(Row, Deserialize)]
struct InfoRow {
    repo: Text,
    suite: Text,
    name: Text,
    variant: Text,
    test: TestId,
    file: Text,
    line: u32,
    owner: Text,
    tags: Vec<Text>,
}

impl From<InfoRow> for TestInfo {
    fn from(row: InfoRow) -> Self {
        TestInfo {
            id: row.test,
            repo: row.repo,
            suite: row.suite,
            name: row.name,
            variant: given(row.variant),
            file: given(row.file),
            line: (row.line > 0).then_some(row.line),
            owner: given(row.owner),
            tags: row.tags,
        }
    }
}

/// A page of the tests that a query may match.
pub struct Search<'a> {
    /// Its `repo`, `limit` and `offset` are ignored. `new` and `stable` may match tests of the other.
    pub query: &'a TestQuery,
    /// None for all.
    pub repos: Option<&'a [Text]>,
    pub policy: &'a Policy,
    pub limit: u32,
    pub offset: u32,
    pub now: Time,
}

impl Search<'_> {
    fn in_repos(&self) -> &'static str {
        if self.repos.is_some() { "repo IN {repos:Array(String)}" } else { "true" }
    }

    fn catalogue_filters(&self) -> Vec<&'static str> {
        let filters = [
            (true, self.in_repos()),
            (true, "(NOT renamed OR test = {id:UInt64})"),
            (self.query.variant.is_some(), "variant = {variant:String}"),
            (
                self.query.search.is_some(),
                "positionCaseInsensitiveUTF8(concat(suite, '::', name, ' [', variant, '] ', file), {search:String}) > 0",
            ),
            (
                self.query.named.is_some(),
                "(test = {id:UInt64} OR position({named:String}, name) > 0 AND arrayExists(
                    known -> {named:String} = known OR {named:String} = concat(known, ' [', variant, ']'),
                    arrayPushBack(arrayMap(joint -> concat(suite, joint, name), ['::', '.', '#', ' ']), name)))",
            ),
        ];
        filters.into_iter().filter_map(|(applies, filter)| applies.then_some(filter)).collect()
    }

    /// These see a test without a state as one whose columns are all empty.
    fn state_filters(&self) -> Vec<&'static str> {
        let by_state = self.query.state.map(|state| match state {
            State::Quarantined => "status_now = 'active'",
            State::Rejected => "status_now = 'rejected'",
            State::Flaky => "health = 'flaky' AND status_now NOT IN ('active', 'rejected')",
            // A lease excuses nothing of a broken test, so it must not hide one from the list.
            State::Broken => "health = 'broken' AND status_now != 'rejected'",
            State::New | State::Stable => {
                "health NOT IN ('flaky', 'broken') AND status_now NOT IN ('active', 'rejected')"
            }
        });
        let by_owner = "hasAll(
            splitByWhitespace(multiIf(
                lease_owner != '' AND status_now != 'released', lease_owner, owner != '', owner, {default_owner:String})),
            splitByWhitespace({owner:String}))";
        let filters = [
            by_state,
            self.query.status.map(|_| "status_now = {status:String}"),
            self.query.leased.then_some("status_now IN ('proposed', 'active', 'expired', 'rejected')"),
            self.query.owner.as_ref().map(|_| by_owner),
        ];
        filters.into_iter().flatten().collect()
    }

    /// Whether only a test with a state can match, which spares reading the rest.
    fn needs_state(&self) -> bool {
        let query = self.query;
        query.leased
            || query.status.is_some()
            || query.state.is_some_and(|it| it != State::New && it != State::Stable)
    }

    fn sql(&self) -> String {
        let (mut filters, state_filters, in_repos) =
            (self.catalogue_filters(), self.state_filters(), self.in_repos());
        let order = match self.query.sort {
            Sort::Name => "",
            Sort::Cost => "red_runs DESC, rerun_seconds DESC, failure_rate DESC,",
            Sort::PassRate => "failure_rate DESC,",
            Sort::Expiry => "status_now != 'active', expires_at = 0, expires_at,",
        };
        let with_state = format!("test IN (SELECT test FROM states WHERE {in_repos})");
        filters.extend(self.needs_state().then_some(with_state.as_str()));
        // A roster that has run often enough rules out all its tests at once.
        let unsettled = format!(
            "test NOT IN (SELECT arrayJoin(tests) FROM rosters WHERE {in_repos} AND roster IN (
                SELECT roster FROM results WHERE {in_repos} AND origin.place != 'change'
                GROUP BY roster HAVING uniqExact(job_run) >= {{new_below:UInt32}}))"
        );
        filters.extend((self.query.state == Some(State::New)).then_some(unsettled.as_str()));
        let mut tests = format!("SELECT {INFO_COLUMNS} FROM catalogue FINAL WHERE {}", filters.join(" AND "));
        if !order.is_empty() || !state_filters.is_empty() {
            tests = format!(
                "SELECT {INFO_COLUMNS} FROM ({tests}) AS listed
                LEFT JOIN (
                    SELECT test, health, 1 - pass_rate AS failure_rate, red_runs, rerun_seconds, lease_owner,
                        expires_at, {STATUS_NOW} AS status_now
                    FROM states FINAL WHERE {in_repos}) AS known USING test
                WHERE {}",
                state_filters.into_iter().chain(["true"]).collect::<Vec<_>>().join(" AND ")
            );
        }
        format!(
            "{tests} ORDER BY {order} repo, suite, name, variant LIMIT {} OFFSET {}",
            self.limit, self.offset
        )
    }
}

impl Store {
    pub async fn search_tests(&self, search: &Search<'_>) -> Result<Vec<TestInfo>> {
        let query = search.query;
        let text = |text: &Option<Text>| text.clone().unwrap_or_default();
        let rows: Vec<InfoRow> = (self.query(&search.sql()).param("repos", search.repos.unwrap_or_default()))
            .param("variant", text(&query.variant))
            .param("search", text(&query.search))
            .param("named", text(&query.named))
            .param("id", text(&query.named).parse::<TestId>().map_or(0, |id| id.0))
            .param("owner", text(&query.owner))
            .param("default_owner", search.policy.quarantine.default_owner.as_deref().unwrap_or_default())
            .param("new_below", search.policy.rules.new_below)
            .param("status", query.status.map_or("", |status| status.name()))
            .param("now", search.now.0)
            .fetch_all()
            .await?;
        Ok(rows.into_iter().map(TestInfo::from).collect())
    }

    /// The tests whose `suite::name` starts with one of these.
    pub async fn tests_under(&self, repo: &str, prefixes: &[&str]) -> Result<Vec<TestInfo>> {
        let query = format!(
            "SELECT {INFO_COLUMNS} FROM catalogue FINAL WHERE repo = {{repo:String}} AND NOT renamed
                AND arrayExists(prefix -> startsWith(concat(suite, '::', name), prefix), {{prefixes:Array(String)}})"
        );
        let rows = self.query(&query).param("repo", repo).param("prefixes", prefixes).fetch_all::<InfoRow>();
        Ok(rows.await?.into_iter().map(TestInfo::from).collect())
    }

    pub async fn tests_by_id(&self, tests: &[TestId]) -> Result<HashMap<TestId, TestInfo>> {
        let query = format!(
            "SELECT {INFO_COLUMNS} FROM catalogue WHERE test IN {{ids:Array(UInt64)}}
            ORDER BY version DESC LIMIT 1 BY test"
        );
        let rows: Vec<InfoRow> = self.fetch_by_ids(self.query(&query), &numbers(tests)).await?;
        Ok(rows.into_iter().map(|row| (row.test, row.into())).collect())
    }

    pub async fn test(&self, test: TestId) -> Result<Option<TestInfo>> {
        Ok(self.tests_by_id(&[test]).await?.remove(&test))
    }

    /// The states of those tests that have one.
    pub async fn states(&self, tests: &[&TestInfo]) -> Result<HashMap<TestId, TestState>> {
        let query = "
            SELECT state AS details FROM states FINAL
            PREWHERE test IN {ids:Array(UInt64)}
            WHERE repo = {repo:String} AND shard IN {shards:Array(UInt8)}";
        let mut states = HashMap::default();
        for (repo, tests) in by_repo(tests) {
            let shards = distinct(tests.iter().map(|test| test.shard()));
            let ids = distinct(tests.iter().map(|test| test.id.0));
            let query = self.query(query).param("repo", repo).param("shards", shards);
            let rows: Vec<Details<TestState>> = self.fetch_by_ids(query, &ids).await?;
            states.extend(rows.into_iter().map(|Details { details: Json(state) }| (state.test.id, state)));
        }
        Ok(states)
    }

    pub async fn state(&self, test: &TestInfo) -> Result<Option<TestState>> {
        Ok(self.states(&[test]).await?.remove(&test.id))
    }

    /// A test's audit trail, oldest first.
    pub async fn transitions(&self, test: &TestInfo) -> Result<Vec<Transition>> {
        let query = "
            SELECT details FROM transitions FINAL
            WHERE repo = {repo:String} AND test = {test:UInt64} ORDER BY sequence";
        let rows: Vec<Details<Transition>> = self.about(test, query).fetch_all().await?;
        Ok(rows.into_iter().map(|row| row.details.0).collect())
    }

    /// Every repository that has a test, in order.
    pub async fn repos(&self) -> Result<Vec<Text>> {
        let repos: Vec<String> =
            self.query("SELECT DISTINCT repo FROM catalogue ORDER BY repo").fetch_all().await?;
        Ok(repos.into_iter().map(Text::from).collect())
    }

    /// A query with the parameters `repo`, `shard` and `test`.
    pub(crate) fn about(&self, test: &TestInfo, query: &str) -> clickhouse::query::Query {
        self.query(query).param("repo", &test.repo).param("shard", test.shard()).param("test", test.id.0)
    }
}

pub(crate) fn by_repo<'a>(tests: &[&'a TestInfo]) -> HashMap<&'a Text, Vec<&'a TestInfo>> {
    let mut repos = HashMap::<_, Vec<_>>::default();
    tests.iter().for_each(|&test| repos.entry(&test.repo).or_default().push(test));
    repos
}
