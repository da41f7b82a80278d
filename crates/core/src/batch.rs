//! Cuts an upload into batches: one shard's tests each, small enough for a message.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::failure::{Failure, measure_spread};
use crate::id::{SHARDS, UploadId, partition_of, shard_of};
use crate::suite::{Code, Suite};
use crate::time::{DAY, Time};
use crate::upload::{MAX_MESSAGE_BYTES, Outcome, Run, Totals, Upload, keep_both_ends};
use crate::wire::{Malformed, Packed};

/// A batch is closed at this size. With one more suite and its run, it stays under the log's 8 MiB.
const BATCH_BYTES: usize = 2 << 20;
const MAX_SUITE_BYTES: usize = 3 << 20;
const MAX_LABEL_BYTES: usize = 1024;
const MAX_TAGS: usize = 100;
/// More are cut rather than refused: they only inform triage.
const MAX_CHANGED_FILES: usize = 2000;
const MAX_ERRORS: usize = 50;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// Carries changed files only where they are needed: in the first batch, and beside failures.
    pub run: Run,
    pub upload: UploadId,
    pub shard: u8,
    /// Counts through the whole upload. Part 0 stands for the upload itself.
    pub part: u32,
    /// Of the whole upload.
    pub totals: Totals,
    pub errors: Vec<String>,
    pub stopped_early: Option<String>,
    pub suites: Vec<Suite>,
    pub failures: Vec<Failure>,
    /// Stored results under new names. They only propose, and notify nobody.
    pub carried: bool,
}

impl Batch {
    pub fn partition(&self) -> u32 {
        partition_of(&self.run.repo, self.shard)
    }

    pub fn results(&self) -> usize {
        self.suites.iter().map(|suite| suite.outcomes.len()).sum()
    }

    /// Whether its parts agree with each other, as they do when [`split`] made it.
    pub fn is_whole(&self) -> bool {
        let failing = self.suites.iter().flat_map(Suite::codes).filter(|code| code.has_failure()).count();
        u32::from(self.shard) < SHARDS
            && self.suites.iter().all(Suite::is_whole)
            && failing == self.failures.len()
    }
}

/// Validates an upload and cuts it into at least one batch.
pub fn split(packed: Packed, now: Time) -> Result<Vec<Batch>, Malformed> {
    let Packed { mut head, suites, failing } = packed;
    check_head(&mut head, now)?;
    let mut failing = failing.into_iter();
    let mut shards: Vec<Vec<Part>> = (0..SHARDS).map(|_| Vec::new()).collect();
    let mut content = Content::default();
    for suite in suites {
        let failures = failures_in(&suite, &head.run, &mut failing)?;
        let weight = suite.weight() + failures.iter().map(weight_of).sum::<usize>();
        if weight > MAX_SUITE_BYTES {
            return Err(Malformed(format!("results: one result is over {} MiB", MAX_SUITE_BYTES >> 20)));
        }
        content.add(&suite, &failures);
        let parts = &mut shards[usize::from(shard_of(&suite.suite))];
        if parts.last().is_none_or(|part| part.weight > BATCH_BYTES) {
            parts.push(Part::default());
        }
        let part = parts.last_mut().expect("one was just pushed");
        part.weight += weight;
        part.suites.push(suite);
        part.failures.extend(failures);
    }
    if shards.iter().all(Vec::is_empty) {
        shards[0].push(Part::default());
    }
    measure_spread(&mut shards.iter_mut().flatten().flat_map(|part| &mut part.failures).collect::<Vec<_>>());

    let (upload, totals) = (content.upload_id(&head), head.whole.unwrap_or(content.totals));
    let changed_files = std::mem::take(&mut head.run.changed_files);
    let parts = (0..).zip(shards).flat_map(|(shard, parts)| parts.into_iter().map(move |part| (shard, part)));
    let batches = (0..).zip(parts).map(|(index, (shard, part))| {
        let mut run = head.run.clone();
        if index == 0 || !part.failures.is_empty() {
            run.changed_files.clone_from(&changed_files);
        }
        let (errors, stopped_early) = (std::mem::take(&mut head.errors), head.stopped_early.take());
        let Part { suites, failures, .. } = part;
        Batch {
            run,
            upload,
            shard,
            part: index,
            totals,
            errors,
            stopped_early,
            suites,
            failures,
            carried: false,
        }
    });
    Ok(batches.collect())
}

#[derive(Default)]
struct Part {
    suites: Vec<Suite>,
    failures: Vec<Failure>,
    weight: usize,
}

/// What the suites so far add up to.
#[derive(Default)]
struct Content {
    hash: u64,
    totals: Totals,
}

impl Content {
    fn add(&mut self, suite: &Suite, failures: &[Failure]) {
        // Owners and files are left out: they come from the checkout, and the report is the same without them.
        let texts = [suite.suite.as_str(), suite.variant.as_deref().unwrap_or(""), &suite.names];
        let mut hash =
            chain(0, texts.map(str::as_bytes).into_iter().chain([&*suite.outcomes, &suite.durations]));
        for attempt in failures.iter().flat_map(|failure| &failure.attempts) {
            hash = chain(
                hash,
                [attempt.signature.map_or(0, |signature| signature.id.0).to_le_bytes().as_slice()],
            );
        }
        // A sum, so that the order in which report files were named does not matter.
        self.hash = self.hash.wrapping_add(hash);
        self.totals.executed += suite.codes().filter(|&code| code != Code::SKIPPED).count() as u32;
        self.totals.failed +=
            failures.iter().filter(|failure| failure.outcome == Outcome::Failed).count() as u32;
        self.totals.duration_ms += suite.durations_ms().map(i64::from).sum::<i64>();
    }

    fn upload_id(&self, head: &Upload) -> UploadId {
        let labels = [&head.run.variant, &head.run.shard].map(|label| label.as_deref().unwrap_or(""));
        let texts = labels.into_iter().chain(head.errors.iter().map(String::as_str));
        UploadId(chain(self.hash ^ head.run.job_run().0, texts.map(str::as_bytes)))
    }
}

/// Hashes the parts in order, onto `seed`.
pub(crate) fn chain<'a>(seed: u64, parts: impl IntoIterator<Item = &'a [u8]>) -> u64 {
    parts.into_iter().fold(seed, |hash, part| xxh3_64_with_seed(part, hash))
}

fn failures_in(
    suite: &Suite,
    run: &Run,
    failing: &mut impl Iterator<Item = Vec<crate::upload::Attempt>>,
) -> Result<Vec<Failure>, Malformed> {
    let damaged = || Malformed("results: the columns of a suite disagree".into());
    if !suite.is_whole() {
        return Err(damaged());
    }
    if suite.names.starts_with('\0') || suite.names.contains("\0\0") {
        return Err(Malformed(format!("results[].name: must not be empty (in suite {:?})", suite.suite)));
    }
    if !suite.codes().any(Code::has_failure) {
        return Ok(Vec::new());
    }
    let failure_of = |case: crate::suite::Case<'_>| {
        let failure = Failure::new(suite.info(run, &case), failing.next().ok_or_else(damaged)?);
        if failure.outcome >= Outcome::Flaky { Ok(failure) } else { Err(damaged()) }
    };
    suite.cases().filter(|case| case.code.has_failure()).map(failure_of).collect()
}

pub(crate) fn weight_of(failure: &Failure) -> usize {
    let evidence = failure.attempts.iter().filter_map(|attempt| attempt.evidence.as_ref());
    let names = failure.test.suite.len() + failure.test.name.len();
    256 + names + failure.attempts.len() * 32 + evidence.map(crate::upload::Evidence::weight).sum::<usize>()
}

fn check_head(head: &mut Upload, now: Time) -> Result<(), Malformed> {
    check_run(&head.run, now)?;
    let run = &mut head.run;
    run.changed_files.retain(|path| path.len() <= MAX_LABEL_BYTES);
    run.changed_files.truncate(MAX_CHANGED_FILES);
    head.errors.truncate(MAX_ERRORS);
    for text in head.errors.iter_mut().chain(&mut head.stopped_early).chain(&mut run.subject) {
        keep_both_ends(text, MAX_MESSAGE_BYTES);
    }
    Ok(())
}

pub fn check_run(run: &Run, now: Time) -> Result<(), Malformed> {
    let refuse = |field: &str, problem: &str| Err(Malformed(format!("run.{field}: {problem}")));
    let required = [("repo", &run.repo), ("branch", &run.branch), ("commit", &run.commit), ("id", &run.id)];
    if let Some((field, _)) = required.iter().find(|(_, text)| text.trim().is_empty()) {
        return refuse(field, "must not be empty");
    }
    let optional = [
        ("job", Some(run.job.as_str())),
        ("head_commit", run.head_commit.as_deref()),
        ("pr", run.pr.as_deref()),
        ("shard", run.shard.as_deref()),
        ("variant", run.variant.as_deref()),
        ("author", run.author.as_deref()),
        ("url", run.url.as_deref()),
        ("runner", run.runner.as_deref()),
    ];
    let tags = run.tags.iter().flat_map(|(key, value)| [("tags", key.as_str()), ("tags", value.as_str())]);
    let mut labels = (required.into_iter().map(|(field, text)| (field, text.as_str())))
        .chain(optional.into_iter().filter_map(|(field, text)| Some((field, text?))))
        .chain(tags);
    if let Some((field, _)) = labels.find(|(_, text)| text.len() > MAX_LABEL_BYTES || text.contains('\0')) {
        return refuse(field, &format!("must be at most {MAX_LABEL_BYTES} bytes, none of them zero"));
    }
    if run.tags.len() > MAX_TAGS {
        return refuse("tags", &format!("at most {MAX_TAGS} are allowed"));
    }
    if run.at > now + DAY {
        return refuse("at", &format!("{} is over a day in the future; check the job's clock", run.at));
    }
    if run.at < Time(0) {
        return refuse("at", "must not be before 1970");
    }
    Ok(())
}
