//! What a CI job reports. As JSON, an [`Upload`] is a line of a history file and a body of `POST /v1/uploads`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};
use smallvec::SmallVec;

use crate::Text;
use crate::browser::TraceSummary;
use crate::id::{JobRunId, TestId, hash_parts};
use crate::suite::without_zero_bytes;
use crate::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Upload {
    pub run: Run,
    /// One record per case that ran. Records that share a test are separate cases, never retries.
    pub results: Vec<TestResult>,
    /// What failed outside any test.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    /// The runner's sign that it did not run everything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_early: Option<String>,
    /// Set when this is one part of an upload that was split for size.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<Totals>,
}

/// What a whole upload adds up to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Totals {
    /// Records that were not skipped. Cached ones count, so that a job's number is steady.
    pub executed: u32,
    pub failed: u32,
    #[serde(default)]
    pub duration_ms: i64,
}

impl Totals {
    pub fn of(results: &[TestResult]) -> Totals {
        results.iter().fold(Totals::default(), |totals, result| Totals {
            executed: totals.executed + u32::from(result.outcome() != Outcome::Skipped),
            failed: totals.failed + u32::from(result.outcome() == Outcome::Failed),
            duration_ms: totals.duration_ms + i64::from(result.duration_ms()),
        })
    }
}

/// Where and when tests ran.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub repo: Text,
    pub branch: Text,
    /// The commit that was tested: on a pull request, often a merge commit.
    pub commit: Text,
    /// The pull request's own tip, where that is not `commit`.
    #[serde(default)]
    pub head_commit: Option<Text>,
    #[serde(default, deserialize_with = "optional_label")]
    pub pr: Option<Text>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub merge_queue: bool,
    #[serde(deserialize_with = "label")]
    pub id: Text,
    #[serde(default = "first_attempt", deserialize_with = "attempt_number")]
    pub attempt: u32,
    /// The job's stable name, without its shard number. May be empty.
    #[serde(default, deserialize_with = "null_as_default")]
    pub job: Text,
    /// Which slice of a parallel job this is.
    #[serde(default, deserialize_with = "optional_label")]
    pub shard: Option<Text>,
    /// Applies to every result, ahead of a result's own variant.
    #[serde(default)]
    pub variant: Option<Text>,
    pub at: Time,
    #[serde(default)]
    pub subject: Option<String>,
    #[serde(default)]
    pub author: Option<Text>,
    #[serde(default)]
    pub url: Option<String>,
    /// The machine that ran the job.
    #[serde(default)]
    pub runner: Option<Text>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub changed_files: Vec<Text>,
    #[serde(default, deserialize_with = "null_as_default")]
    pub tags: BTreeMap<Text, Text>,
}

impl Run {
    /// The commit, branch and pull request are part of it, so a reused run id merges nothing unrelated.
    pub fn job_run(&self) -> JobRunId {
        let (attempt, pr) = (self.attempt.to_string(), self.pr.as_deref().unwrap_or_default());
        let parts = [self.repo.as_str(), &self.id, &attempt, &self.job, &self.commit, &self.branch, pr];
        JobRunId(hash_parts(&parts.map(str::as_bytes)))
    }

    /// Event order, in which a history is replayed.
    pub fn order(&self) -> impl Ord + use<> {
        (self.at, self.id.len(), self.id.clone(), self.attempt)
    }

    /// The variant of a test that its report gave the variant `own`.
    pub fn variant_of(&self, own: Option<&str>) -> Option<Text> {
        let given = |variant: &&str| !variant.is_empty();
        match (self.variant.as_deref().filter(given), own.filter(given)) {
            (Some(run), Some(own)) if run != own => Some(smol_str::format_smolstr!("{run}/{own}")),
            (run, own) => run.or(own).map(Text::new),
        }
    }

    /// Undoes [`Run::variant_of`].
    pub fn own_variant(&self, variant: Option<&str>) -> Option<Text> {
        let variant = variant.filter(|&variant| Some(variant) != self.variant.as_deref())?;
        let own = self.variant.as_deref().and_then(|run| variant.strip_prefix(run)?.strip_prefix('/'));
        Some(own.unwrap_or(variant).into())
    }

    pub fn test_id(&self, result: &TestResult) -> TestId {
        let variant = self.variant_of(result.variant.as_deref());
        TestId::of(&self.repo, &result.suite, &without_zero_bytes(&result.name), variant.as_deref())
    }
}

/// One case, with its retries.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestResult {
    pub suite: Text,
    pub name: Text,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub variant: Option<Text>,
    /// Relative to the repository, with forward slashes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<Text>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    /// From CODEOWNERS; several are separated by spaces.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Text>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "null_as_default")]
    pub tags: Vec<Text>,
    /// Replayed from a build cache rather than run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not", deserialize_with = "null_as_default")]
    pub cached: bool,
    /// In the order in which they ran.
    pub attempts: SmallVec<Attempt, 1>,
}

impl TestResult {
    pub fn outcome(&self) -> Outcome {
        outcome_of(self.attempts.iter().map(|attempt| attempt.outcome))
    }

    pub fn duration_ms(&self) -> u32 {
        self.attempts.iter().fold(0, |total, attempt| total.saturating_add(attempt.duration_ms))
    }
}

/// Only a pass after the last failure clears it: a retry that was skipped clears nothing.
pub fn outcome_of(attempts: impl Iterator<Item = AttemptOutcome>) -> Outcome {
    attempts.fold(Outcome::Skipped, |so_far, attempt| match (so_far, attempt) {
        (_, AttemptOutcome::Skipped) => so_far,
        (_, AttemptOutcome::Failed) => Outcome::Failed,
        (Outcome::Failed | Outcome::Flaky, AttemptOutcome::Passed) => Outcome::Flaky,
        (Outcome::Skipped | Outcome::Passed, AttemptOutcome::Passed) => Outcome::Passed,
    })
}

/// How an execution ended. Of records that merge, the greatest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Skipped,
    Passed,
    /// Failed, then passed on a retry.
    Flaky,
    Failed,
}

crate::named!(Outcome { Skipped = "skipped", Passed = "passed", Flaky = "flaky", Failed = "failed" });

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttemptOutcome {
    Passed,
    Failed,
    Skipped,
}

/// One try of a test. The evidence is boxed because nearly every attempt is a bare pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "FlatAttempt", into = "FlatAttempt")]
pub struct Attempt {
    pub outcome: AttemptOutcome,
    pub duration_ms: u32,
    pub evidence: Option<Box<Evidence>>,
}

impl Attempt {
    pub fn bare(outcome: AttemptOutcome, duration_ms: u32) -> Self {
        Attempt { outcome, duration_ms, evidence: None }
    }

    pub fn failed(duration_ms: u32, evidence: Evidence) -> Self {
        let evidence = (evidence != Evidence::default()).then(|| Box::new(evidence));
        Attempt { outcome: AttemptOutcome::Failed, duration_ms, evidence }
    }
}

/// The most bytes that are kept of a message, a stack trace, and an excerpt of output.
pub const MAX_MESSAGE_BYTES: usize = 4 * 1024;
pub const MAX_TRACE_BYTES: usize = 16 * 1024;
pub const MAX_OUTPUT_BYTES: usize = 8 * 1024;
const MAX_ATTACHMENTS: usize = 32;

/// What a failed attempt left behind. A field that is not known is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Evidence {
    pub error_type: String,
    pub message: String,
    pub trace: String,
    /// The step that failed.
    pub step: String,
    pub output: String,
    /// The runner's worker or process.
    pub worker: String,
    pub attachments: Vec<Attachment>,
    /// What the browser's trace shows.
    #[serde(default)]
    pub browser: Option<Box<TraceSummary>>,
}

impl Evidence {
    /// Cuts each text to its limit.
    pub fn shorten(&mut self) {
        for text in [&mut self.error_type, &mut self.message, &mut self.step, &mut self.worker] {
            keep_both_ends(text, MAX_MESSAGE_BYTES);
        }
        keep_both_ends(&mut self.trace, MAX_TRACE_BYTES);
        keep_both_ends(&mut self.output, MAX_OUTPUT_BYTES);
        self.attachments.truncate(MAX_ATTACHMENTS);
        self.browser.iter_mut().for_each(|summary| summary.shorten());
    }

    /// How many bytes of text it holds.
    pub fn weight(&self) -> usize {
        let texts = [&self.error_type, &self.message, &self.trace, &self.step, &self.output, &self.worker];
        let attachments = self.attachments.iter().flat_map(|it| [&it.name, &it.path, &it.url]);
        let browser = self.browser.as_ref().map_or(0, |summary| summary.weight());
        texts.into_iter().chain(attachments).map(|text| text.len() + 2).sum::<usize>() + browser
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Attachment {
    pub name: String,
    /// Where the runner left it.
    pub path: String,
    /// Where CI keeps it, or empty.
    pub url: String,
}

/// Cuts the middle out of text longer than `limit` bytes: causes stand at either end of a trace.
pub fn keep_both_ends(text: &mut String, limit: usize) {
    const CUT: &str = "\n[…]\n";
    if text.len() > limit {
        let half = limit.saturating_sub(CUT.len()) / 2;
        let middle = text.floor_char_boundary(half)..text.ceil_char_boundary(text.len() - half);
        text.replace_range(middle, CUT);
        text.shrink_to_fit();
    }
}

/// An attempt as JSON spells it.
#[derive(Serialize, Deserialize, JsonSchema)]
struct FlatAttempt {
    outcome: AttemptOutcome,
    #[serde(default, deserialize_with = "whole_milliseconds")]
    duration_ms: u32,
    #[serde(default, rename = "type", skip_serializing_if = "Option::is_none")]
    error_type: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trace: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    step: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    output: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    worker: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "null_as_default")]
    attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    browser: Option<Box<TraceSummary>>,
}

impl From<FlatAttempt> for Attempt {
    fn from(flat: FlatAttempt) -> Self {
        if flat.outcome != AttemptOutcome::Failed {
            return Attempt::bare(flat.outcome, flat.duration_ms);
        }
        let evidence = Evidence {
            error_type: flat.error_type.unwrap_or_default(),
            message: flat.message.unwrap_or_default(),
            trace: flat.trace.unwrap_or_default(),
            step: flat.step.unwrap_or_default(),
            output: flat.output.unwrap_or_default(),
            worker: flat.worker.unwrap_or_default(),
            attachments: flat.attachments,
            browser: flat.browser,
        };
        Attempt::failed(flat.duration_ms, evidence)
    }
}

impl From<Attempt> for FlatAttempt {
    fn from(attempt: Attempt) -> Self {
        let evidence = attempt.evidence.map(|boxed| *boxed).unwrap_or_default();
        let known = |text: String| (!text.is_empty()).then_some(text);
        FlatAttempt {
            outcome: attempt.outcome,
            duration_ms: attempt.duration_ms,
            error_type: known(evidence.error_type),
            message: known(evidence.message),
            trace: known(evidence.trace),
            step: known(evidence.step),
            output: known(evidence.output),
            worker: known(evidence.worker),
            attachments: evidence.attachments,
            browser: evidence.browser,
        }
    }
}

fn first_attempt() -> u32 {
    1
}

/// JSON is written by people and scripts, so it may spell a value loosely; binary formats never do.
fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    if from.is_human_readable() {
        Option::deserialize(from).map(Option::unwrap_or_default)
    } else {
        T::deserialize(from)
    }
}

fn attempt_number<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    null_as_default(from).map(|attempt: u32| attempt.max(1))
}

fn whole_milliseconds<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    null_as_default(from).map(|millis: f64| millis.round() as u32)
}

/// A name that JSON may give as a number, such as a pull request's.
pub(crate) fn optional_label<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Text>, D::Error> {
    if !from.is_human_readable() {
        return Option::deserialize(from);
    }
    match serde_json::Value::deserialize(from)? {
        serde_json::Value::Null => Ok(None),
        serde_json::Value::String(text) => Ok((!text.is_empty()).then(|| text.into())),
        serde_json::Value::Number(number) => Ok(Some(number.to_string().into())),
        _ => Err(de::Error::custom("expected a string or a number")),
    }
}

fn label<'de, D: Deserializer<'de>>(from: D) -> Result<Text, D::Error> {
    if from.is_human_readable() {
        optional_label(from).map(Option::unwrap_or_default)
    } else {
        Text::deserialize(from)
    }
}
