//! Cuts an upload into batches: one shard's tests each, small enough for a message.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::failure::{Failure, measure_spread};
use crate::id::{UploadId, partition_of};
use crate::lineup::{self, Opened, damaged, too_large};
use crate::section::{Code, Section};
use crate::time::{DAY, Time};
use crate::upload::{Attempt, MAX_MESSAGE_BYTES, Outcome, Run, Totals, Upload, keep_both_ends};
use crate::wire::{MAX_BODY_BYTES, Malformed, Packed};

/// Of an upload's lineups, and the copies of its changed files.
const MAX_UNPACKED_BYTES: usize = 4 * MAX_BODY_BYTES;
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
    pub section: Section,
    pub failures: Vec<Failure>,
    /// Stored results under new names. They only propose, and notify nobody.
    pub carried: bool,
}

impl Batch {
    pub fn partition(&self) -> u32 {
        partition_of(&self.run.repo, self.shard)
    }

    pub fn results(&self) -> usize {
        self.section.outcomes.len()
    }

    /// Whether its parts agree with each other, as they do when [`split`] made it.
    pub fn is_whole(&self) -> bool {
        self.section.open().is_ok_and(|opened| opened.shard == self.shard)
            && self.section.codes().filter(|code| code.has_failure()).count() == self.failures.len()
    }

    pub(crate) fn lineup(&self) -> Arc<Opened> {
        self.section.open().expect("a batch is checked before it is scored")
    }
}

/// Validates an upload and makes a batch of each of its sections.
pub fn split(packed: Packed, now: Time) -> Result<Vec<Batch>, Malformed> {
    let Packed { mut head, sections, failing } = packed;
    check_head(&mut head, now)?;
    let changed_files = std::mem::take(&mut head.run.changed_files);
    let changed_bytes: usize = changed_files.iter().map(|path| size_of_val(path) + path.len()).sum();
    let (mut failing, mut content, mut unpacked) = (failing.into_iter(), Content::default(), 0);
    let mut parts: Vec<(u8, Section, Vec<Failure>)> = Vec::with_capacity(sections.len());
    for section in sections {
        let opened = section.open()?;
        if parts.last().is_some_and(|part| part.0 > opened.shard) {
            return Err(damaged());
        }
        let failures = content.add(&section, &opened, &head.run, &mut failing)?;
        if section.weight() + failures.iter().map(weight_of).sum::<usize>() > lineup::MAX_BYTES {
            return Err(too_large());
        }
        unpacked += opened.weight + if failures.is_empty() { 0 } else { changed_bytes };
        if unpacked > MAX_UNPACKED_BYTES {
            return Err(Malformed("results: too many suites or tags; send them in parts".into()));
        }
        parts.push((opened.shard, section, failures));
    }
    measure_spread(&mut parts.iter_mut().flat_map(|part| &mut part.2).collect::<Vec<_>>());

    let (upload, totals) = (content.upload_id(&head), head.whole.unwrap_or(content.totals));
    let batches = (0..).zip(parts).map(|(part, (shard, section, failures))| {
        let mut run = head.run.clone();
        if part == 0 || !failures.is_empty() {
            run.changed_files.clone_from(&changed_files);
        }
        let (errors, stopped_early) = (std::mem::take(&mut head.errors), head.stopped_early.take());
        Batch { run, upload, shard, part, totals, errors, stopped_early, section, failures, carried: false }
    });
    Ok(batches.collect())
}

/// What the sections so far add up to.
#[derive(Default)]
struct Content {
    hash: u64,
    totals: Totals,
}

impl Content {
    /// Returns the section's failures, whose attempts it takes from `failing`.
    fn add(
        &mut self,
        section: &Section,
        opened: &Opened,
        run: &Run,
        failing: &mut impl Iterator<Item = Vec<Attempt>>,
    ) -> Result<Vec<Failure>, Malformed> {
        let mut failures = Vec::new();
        for ((suite, span), &names) in opened.spans().zip(&opened.hashes) {
            let durations = &section.durations[span.start * 4..span.end * 4];
            let mut hash = chain(names, [&section.outcomes[span.clone()], durations]);
            if section.codes_in(span.clone()).any(Code::has_failure) {
                for (case, _) in suite.cases().zip(section.codes_in(span)).filter(|it| it.1.has_failure()) {
                    let failure = Failure::new(suite.info(run, &case), failing.next().ok_or_else(damaged)?);
                    if failure.outcome < Outcome::Flaky {
                        return Err(damaged());
                    }
                    for attempt in &failure.attempts {
                        let signature = attempt.signature.map_or(0, |signature| signature.id.0);
                        hash = chain(hash, [signature.to_le_bytes().as_slice()]);
                    }
                    self.totals.failed += u32::from(failure.outcome == Outcome::Failed);
                    failures.push(failure);
                }
            }
            // A sum, so that the order in which report files were named does not matter.
            self.hash = self.hash.wrapping_add(hash);
        }
        self.totals.executed += section.codes().filter(|&code| code != Code::SKIPPED).count() as u32;
        self.totals.duration_ms += section.durations_ms().map(i64::from).sum::<i64>();
        Ok(failures)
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
