//! Puts stored uploads together again.

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::failure::Failure;
use flakeline_core::id::{RosterId, SHARDS, TestId, UploadId};
use flakeline_core::rename::Stored;
use flakeline_core::test::TestInfo;
use flakeline_core::time::Time;
use flakeline_core::upload::{Attempt, AttemptOutcome, Run, TestResult, Totals, Upload};
use foldhash::HashMap;
use serde::Deserialize;

use crate::columns::{Json, distinct};
use crate::failures::UploadedFailure;
use crate::{Result, Store};

/// A page holds at most so many uploads, and is closed once it has so many results.
const PAGE_UPLOADS: usize = 1000;
const PAGE_RESULTS: u32 = 200_000;

/// Reads a repository's uploads, oldest first, a page at a time.
pub struct History {
    store: Store,
    repo: Text,
    after: (Time, UploadId),
    until: Time,
    known: HashMap<TestId, TestInfo>,
    /// Whether tests outside `known` are left out.
    is_narrowed: bool,
}

#[derive(Row, Deserialize)]
struct HeadRow {
    at: Time,
    upload: UploadId,
    executed: u32,
    failed: u32,
    duration_ms: i64,
    errors: Vec<String>,
    stopped_early: String,
    details: Json<Run>,
}

#[derive(Row, Deserialize)]
struct PartRow {
    upload: UploadId,
    roster: RosterId,
    idle: RosterId,
    durations: Vec<u32>,
    failing: Vec<TestId>,
}

impl Store {
    /// From `since`, and up to but not including `until`.
    pub fn history(&self, repo: Text, since: Option<Time>, until: Option<Time>) -> History {
        let after = (Time(since.map_or(0, |since| since.0) - 1), UploadId(u64::MAX));
        History {
            store: self.clone(),
            repo,
            after,
            until: until.unwrap_or(Time(i64::MAX)),
            known: HashMap::default(),
            is_narrowed: false,
        }
    }
}

impl History {
    /// Keeps only these tests' results.
    pub fn of_tests(self, tests: impl IntoIterator<Item = TestInfo>) -> History {
        History { known: tests.into_iter().map(|test| (test.id, test)).collect(), is_narrowed: true, ..self }
    }

    /// Goes on after this upload.
    pub fn after(self, after: (Time, UploadId)) -> History {
        History { after, ..self }
    }

    /// Empty at the end. Results replayed from a cache come back as skips, and legs that merged as one result.
    pub async fn next_page(&mut self) -> Result<Vec<Stored>> {
        let heads = self.heads().await?;
        let (Some(first), Some(last)) = (heads.first(), heads.last()) else { return Ok(Vec::new()) };
        self.after = (last.at, last.upload);
        let uploads: Vec<_> = heads.iter().map(|head| head.upload.0).collect();
        let of_page = |select: &str| {
            let query = format!(
                "{select} repo = {{repo:String}} AND upload IN {{uploads:Array(UInt64)}}
                AND at BETWEEN fromUnixTimestamp64Milli({{first:Int64}}) AND fromUnixTimestamp64Milli({{last:Int64}})"
            );
            let query = self.store.query(&query).param("repo", &self.repo).param("uploads", &uploads);
            query.param("first", first.at.0).param("last", last.at.0)
        };
        let parts =
            "SELECT upload, roster, idle, durations, arrayConcat(failed, flaky) AS failing FROM results FINAL
            WHERE shard IN {shards:Array(UInt8)} AND";
        let shards = match self.is_narrowed {
            true => distinct(self.known.values().map(TestInfo::shard)),
            false => (0..SHARDS as u8).collect(),
        };
        let parts: Vec<PartRow> = of_page(parts).param("shards", &shards).fetch_all().await?;
        let failing = parts.iter().flat_map(|part| &part.failing);
        let is_wanted = |test: &&TestId| !self.is_narrowed || self.known.contains_key(test);
        let failing = distinct(failing.filter(is_wanted).map(|test| test.0));
        let failures =
            of_page("SELECT upload, details FROM failures FINAL WHERE test IN {ids:Array(UInt64)} AND");
        let mut failures_of = HashMap::<_, Vec<Failure>>::default();
        for row in self.store.fetch_by_ids::<UploadedFailure>(failures, &failing).await? {
            failures_of.entry((row.upload, row.details.0.test.id)).or_default().push(row.details.0);
        }

        let shards: Vec<_> = shards.into_iter().map(|shard| (self.repo.clone(), shard)).collect();
        let ids = parts.iter().flat_map(|part| [part.roster, part.idle]).collect();
        let rosters = self.store.rosters(&shards, ids).await?;
        let tests = rosters.values().flat_map(|roster| &roster.tests);
        let unknown =
            distinct(tests.filter(|test| !self.is_narrowed && !self.known.contains_key(test)).copied());
        self.known.extend(self.store.tests_by_id(&unknown).await?);

        let mut spreads = HashMap::<UploadId, HashMap<_, _>>::default();
        for (&(upload, test), failures) in &failures_of {
            spreads.entry(upload).or_default().insert(test, failures[0].spread);
        }
        let mut cases = HashMap::<UploadId, Vec<(&TestInfo, Vec<Attempt>)>>::default();
        for part in &parts {
            let tests_in = |roster| rosters.get(&roster).into_iter().flat_map(|roster| &roster.tests);
            let ran = tests_in(part.roster)
                .zip(&part.durations)
                .map(|(test, &ms)| (test, AttemptOutcome::Passed, ms));
            let cases = cases.entry(part.upload).or_default();
            for (test, outcome, ms) in
                ran.chain(tests_in(part.idle).map(|test| (test, AttemptOutcome::Skipped, 0)))
            {
                let Some(info) = self.known.get(test) else { continue };
                match failures_of.remove(&(part.upload, *test)) {
                    Some(failures) => {
                        cases.extend(failures.into_iter().map(|it| (info, it.into_attempts().collect())))
                    }
                    None => cases.push((info, vec![Attempt::bare(outcome, ms)])),
                }
            }
        }
        Ok(heads
            .into_iter()
            .map(|head| Stored {
                id: head.upload,
                spreads: spreads.remove(&head.upload).unwrap_or_default(),
                upload: upload_from(cases.remove(&head.upload).unwrap_or_default(), head),
            })
            .collect())
    }

    async fn heads(&self) -> Result<Vec<HeadRow>> {
        let query = "
            SELECT at, upload, executed, failed, duration_ms, errors, stopped_early, details FROM uploads FINAL
            WHERE repo = {repo:String} AND at >= fromUnixTimestamp64Milli({at:Int64})
                AND (toUnixTimestamp64Milli(at), upload) > ({at:Int64}, {upload:UInt64})
                AND toUnixTimestamp64Milli(at) < {until:Int64}
            ORDER BY at, upload LIMIT {limit:UInt32}";
        let mut heads: Vec<HeadRow> = (self.store.query(query).param("repo", &self.repo))
            .param("at", self.after.0.0)
            .param("upload", self.after.1.0)
            .param("until", self.until.0)
            .param("limit", PAGE_UPLOADS)
            .fetch_all()
            .await?;
        let (mut results, most) = (0u32, if self.is_narrowed { self.known.len() as u32 } else { u32::MAX });
        heads.retain(|head| {
            let fits = results < PAGE_RESULTS;
            results = results.saturating_add(head.executed.min(most));
            fits
        });
        Ok(heads)
    }
}

fn upload_from(mut cases: Vec<(&TestInfo, Vec<Attempt>)>, head: HeadRow) -> Upload {
    let run = head.details.0;
    cases.sort_by_key(|(test, _)| (&test.suite, &test.variant, &test.name));
    let result = |(test, attempts): (&TestInfo, Vec<Attempt>)| TestResult {
        suite: test.suite.clone(),
        name: test.name.clone(),
        variant: run.own_variant(test.variant.as_deref()),
        file: test.file.clone(),
        line: test.line,
        owner: test.owner.clone(),
        tags: test.tags.clone(),
        cached: false,
        attempts: attempts.into(),
    };
    let results: Vec<_> = cases.into_iter().map(result).collect();
    let totals = Totals { executed: head.executed, failed: head.failed, duration_ms: head.duration_ms };
    Upload {
        whole: (Totals::of(&results) != totals).then_some(totals),
        stopped_early: (!head.stopped_early.is_empty()).then_some(head.stopped_early),
        errors: head.errors,
        results,
        run,
    }
}
