//! CTRF, the Common Test Report Format, from before its first specification to version 1.

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence, TestResult};
use serde::Deserialize;
use serde::de::MapAccess;

use crate::Runner;
use crate::fault::{self, Fault};
use crate::json::{Fields, Number, Object, Str, each, list};
use crate::paths::{Paths, forward};
use crate::report::{Report, counted_failures};
use crate::text::join;

pub struct Ctrf {
    report: Report,
    has_tests: bool,
    summary: Summary,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tool {
    name: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Summary {
    failed: Number,
    start: Number,
}

/// A test, or one of its `retryAttempts`, which have fewer of the same fields.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Test {
    name: Str,
    /// One title a line, or titles joined with ` > `.
    suite: Str,
    file_path: Str,
    line: Number,
    browser: Str,
    device: Str,
    #[serde(deserialize_with = "list")]
    tags: Vec<Str>,
    status: Text,
    raw_status: Str,
    duration: Number,
    message: Str,
    trace: Str,
    stdout: Str,
    stderr: Str,
    thread_id: serde_json::Value,
    #[serde(deserialize_with = "list")]
    steps: Vec<Step>,
    #[serde(deserialize_with = "list")]
    attachments: Vec<Attachment>,
    retries: Option<Number>,
    flaky: Option<bool>,
    #[serde(deserialize_with = "list")]
    retry_attempts: Vec<Test>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    name: Str,
    status: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attachment {
    name: Str,
    path: Str,
}

struct Results<'a>(&'a mut Ctrf);

impl Fields for Results<'_> {
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<bool, M::Error> {
        let Ctrf { report, has_tests, summary } = self.0;
        match key {
            "tool" => report.runner = Runner::named(&map.next_value::<Tool>()?.name),
            "summary" => *summary = map.next_value()?,
            "tests" => {
                *has_tests = true;
                each(map, |test: Test| test.record(report))?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Fields for Ctrf {
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<bool, M::Error> {
        if key == "results" {
            map.next_value_seed(Object(&mut Results(self)))?;
        }
        Ok(key == "results")
    }
}

impl Ctrf {
    pub fn new(report: Report) -> Ctrf {
        Ctrf { report, has_tests: false, summary: Summary::default() }
    }

    /// Nothing, if the document was not CTRF.
    pub fn finish(self, paths: &mut Paths) -> Option<Report> {
        let Ctrf { mut report, has_tests: true, summary } = self else { return None };
        for group in report.results.chunk_by_mut(|a, b| a.suite == b.suite && a.file == b.file) {
            let file = group[0].file.as_ref().map(|file| paths.label(file)).unwrap_or_default();
            let suite = Text::from(join([file.as_str(), &group[0].suite], " › "));
            group.iter_mut().for_each(|result| result.suite = suite.clone());
        }
        report.started_at_millis(summary.start.0);
        report.check_header("", summary.failed.count(), report.failures_from(0));
        Some(report)
    }
}

impl Test {
    fn record(self, report: &mut Report) {
        let file = forward(&self.file_path);
        // Writers put the file, or the test's own name, among the titles.
        let titles = self.suite.lines().flat_map(|line| line.split(" > "));
        let is_file = |title: &&str| file.strip_suffix(&*title.replace('\\', "/")).is_some_and(is_folder);
        let groups = if *self.suite == *self.name {
            String::new()
        } else {
            join(titles.filter(|t| !is_file(t)), " › ")
        };
        let variant = join([&*without_version(&self.browser), &self.device], " ");
        if &*self.raw_status == "interrupted" {
            report.stop(|| format!("the runner was interrupted during \"{}\"", &*self.name));
        }
        let mut result = TestResult {
            suite: groups.into(),
            name: Text::new(&*self.name),
            variant: (!variant.is_empty()).then(|| variant.into()),
            file: (!file.is_empty()).then(|| file.into()),
            line: self.line.line(),
            tags: self.tags.iter().map(|tag| tag.trim_start_matches('@').into()).collect(),
            ..TestResult::default()
        };
        let (earlier, last) = self.split_attempts();
        let passed_on_retry = self.flaky == Some(true) && self.outcome() == AttemptOutcome::Passed;
        let retries = self.retries.map_or(0, Number::count).max(usize::from(passed_on_retry));
        if self.outcome() != AttemptOutcome::Skipped {
            result.attempts.extend(counted_failures(retries.saturating_sub(earlier.len())));
        }
        result.attempts.extend(earlier.iter().map(|attempt| attempt.attempt(report)));
        result.attempts.push(last.attempt(report));
        report.results.push(result);
    }

    /// The earlier attempts and the last. Writers disagree on whether `retryAttempts` includes the last.
    fn split_attempts(&self) -> (&[Test], &Test) {
        let Some((last, earlier)) = self.retry_attempts.split_last() else { return (&[], self) };
        let included = match self.retries {
            Some(retries) => earlier.len() >= retries.count(),
            None => last.outcome() == AttemptOutcome::Passed,
        };
        if included && last.outcome() == self.outcome() {
            (earlier, if self.message.is_empty() && self.trace.is_empty() { last } else { self })
        } else {
            (&self.retry_attempts, self)
        }
    }

    fn outcome(&self) -> AttemptOutcome {
        let raw = || self.raw_status.to_lowercase();
        let went_wrong =
            || ["fail", "error", "broken", "time", "crash", "abort"].iter().any(|w| raw().contains(w));
        match self.status.as_str() {
            "passed" => AttemptOutcome::Passed,
            "skipped" | "pending" => AttemptOutcome::Skipped,
            "other" if !went_wrong() || raw().starts_with("xfail") => AttemptOutcome::Skipped,
            _ => AttemptOutcome::Failed,
        }
    }

    fn attempt(&self, report: &Report) -> Attempt {
        let (outcome, duration_ms) = (self.outcome(), self.duration.millis());
        if outcome != AttemptOutcome::Failed {
            return Attempt::bare(outcome, duration_ms);
        }
        let step = self.steps.iter().rfind(|step| &*step.status == "failed");
        let files = self.attachments.iter().filter(|attachment| !attachment.path.is_empty());
        let evidence = Evidence {
            output: join([&*self.stdout, &self.stderr], "\n"),
            step: step.map(|step| step.name.0.clone()).unwrap_or_default(),
            worker: self.thread_id.as_str().unwrap_or_default().into(),
            attachments: files.map(|file| fault::attachment(&file.name, &file.path)).collect(),
            ..Evidence::default()
        };
        let fault = fault::without_call_log(Fault::with_stack(&self.message, &self.trace));
        report.failed(duration_ms, vec![fault], evidence)
    }
}

fn is_folder(path: &str) -> bool {
    path.is_empty() || path.ends_with('/')
}

/// A browser's version changes every few weeks, and its tests stay the same.
fn without_version(browser: &str) -> String {
    let is_version = |word: &&str| word.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit());
    join(browser.split_whitespace().filter(|word| !is_version(word)), " ")
}
