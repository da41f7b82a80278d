//! The JSON of `jest --json`, which Vitest's `json` reporter follows.

use std::ops::Range;

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence, Outcome, TestResult};
use foldhash::HashSet;
use serde::Deserialize;
use serde::de::{IgnoredAny, MapAccess};

use crate::Runner;
use crate::fault::Fault;
use crate::json::{Fields, Number, Str, Thrown, each, each_object, list};
use crate::paths::{Paths, forward};
use crate::report::{Report, counted_failures};
use crate::text::{clean, join, set_if_changed};

const FILE_FAILED: &str = "● Test suite failed to run";

#[derive(Default)]
pub struct Jest {
    report: Report,
    has_results: bool,
    /// Only Jest writes `wasInterrupted` and `numRuntimeErrorTestSuites`.
    is_jest: bool,
    unsuccessful: bool,
    failed_tests: Number,
    failed_suites: Number,
    broken_suites: Number,
    total_suites: Number,
    /// A test that Jest calls skipped. For Vitest it is one that never ended.
    pending: Option<Text>,
    files: Vec<File>,
}

#[derive(Default)]
struct File {
    path: Str,
    failed: bool,
    message: String,
    /// The message has Jest's heading for an error outside the tests.
    says_so: bool,
    results: Range<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Assertion {
    #[serde(deserialize_with = "list")]
    ancestor_titles: Vec<Str>,
    title: Str,
    full_name: Str,
    status: Text,
    duration: Number,
    invocations: Number,
    location: Option<Location>,
    #[serde(deserialize_with = "list")]
    failure_messages: Vec<Thrown>,
    /// The errors of earlier attempts, if `logErrorsBeforeRetry` is on.
    #[serde(deserialize_with = "list")]
    retry_reasons: Vec<Thrown>,
    #[serde(deserialize_with = "list")]
    tags: Vec<Text>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Location {
    line: Number,
}

/// Reads the items of `testResults`. The second name of each key is that which a custom reporter is given.
struct Files<'a> {
    jest: &'a mut Jest,
    current: File,
    groups: Text,
}

impl Fields for Files<'_> {
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<bool, M::Error> {
        match key {
            "name" | "testFilePath" => self.current.path = map.next_value()?,
            "status" => self.current.failed |= &*map.next_value::<Str>()? == "failed",
            "testExecError" => self.current.failed |= map.next_value::<Option<IgnoredAny>>()?.is_some(),
            "message" | "failureMessage" => self.current.message = clean(&map.next_value::<Str>()?),
            "assertionResults" | "testResults" => {
                let first = self.jest.report.results.len();
                each(map, |assertion: Assertion| {
                    let groups = join(assertion.ancestor_titles.iter().map(|title| &**title), " › ");
                    set_if_changed(&mut self.groups, &groups);
                    self.jest.record(self.groups.clone(), assertion);
                })?;
                self.current.results = first..self.jest.report.results.len();
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn end(&mut self) {
        let mut file = std::mem::take(&mut self.current);
        // Jest's message repeats each test's failure, and then adds the file's own.
        let heading = file.message.find(FILE_FAILED);
        file.says_so = heading.is_some();
        let own = heading.or((!file.message.starts_with('●')).then_some(0));
        let own = own.map_or("", |start| file.message[start..].trim_start_matches(FILE_FAILED));
        file.message = if own.is_empty() { String::new() } else { Fault::printed(own).headline() };
        self.jest.files.push(file);
    }
}

impl Fields for Jest {
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<bool, M::Error> {
        self.is_jest |= matches!(key, "wasInterrupted" | "numRuntimeErrorTestSuites");
        match key {
            "testResults" => {
                self.has_results = true;
                each_object(
                    map,
                    &mut Files { jest: self, current: File::default(), groups: Text::default() },
                )?;
            }
            "numFailedTests" => self.failed_tests = map.next_value()?,
            "numFailedTestSuites" => self.failed_suites = map.next_value()?,
            "numRuntimeErrorTestSuites" => self.broken_suites = map.next_value()?,
            "numTotalTestSuites" => self.total_suites = map.next_value()?,
            "startTime" => self.report.started_at_millis(map.next_value::<Number>()?.0),
            "coverageMap" => self.report.is_inconclusive |= map.next_value::<Option<IgnoredAny>>()?.is_some(),
            "success" => self.unsuccessful = map.next_value::<Option<bool>>()? == Some(false),
            "wasInterrupted" => {
                if map.next_value::<Option<bool>>()? == Some(true) {
                    self.report.stop(|| "Jest was interrupted".into());
                }
            }
            "runExecError" => {
                if let Some(Thrown(error)) = map.next_value()? {
                    self.report.error("", &Fault::printed(&error).headline());
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Jest {
    pub fn new(report: Report) -> Jest {
        Jest { report, ..Jest::default() }
    }

    fn record(&mut self, groups: Text, assertion: Assertion) {
        let name =
            Text::new(if assertion.title.is_empty() { &*assertion.full_name } else { &assertion.title });
        let outcome = match assertion.status.as_str() {
            "passed" => AttemptOutcome::Passed,
            "pending" | "skipped" | "skip" | "todo" | "disabled" => AttemptOutcome::Skipped,
            _ => AttemptOutcome::Failed,
        };
        if assertion.status == "pending" {
            self.pending.get_or_insert_with(|| name.clone());
        }
        let failed = |duration_ms, errors: &[Thrown]| {
            let faults = errors.iter().map(|error| Fault::printed(&error.0)).collect();
            self.report.failed(duration_ms, faults, Evidence::default())
        };
        let mut result = TestResult { suite: groups, name, tags: assertion.tags, ..TestResult::default() };
        result.line = assertion.location.and_then(|location| location.line.line());
        let (retries, reasons) = (assertion.invocations.count().saturating_sub(1), &assertion.retry_reasons);
        if retries > 0 {
            // Reasons are one list, however many errors each attempt had.
            let earlier = reasons.chunks(reasons.len().div_ceil(retries).max(1));
            result.attempts.extend(counted_failures(retries - earlier.len()));
            result.attempts.extend(earlier.map(|errors| failed(0, errors)));
        } else if outcome == AttemptOutcome::Passed {
            // Vitest keeps the errors of earlier attempts on a test that passed.
            result.attempts.extend(assertion.failure_messages.chunks(1).map(|errors| failed(0, errors)));
        }
        result.attempts.push(match outcome {
            AttemptOutcome::Failed => failed(assertion.duration.millis(), &assertion.failure_messages),
            _ => Attempt::bare(outcome, assertion.duration.millis()),
        });
        self.report.results.push(result);
    }

    /// Nothing, if the document was neither Jest's nor Vitest's.
    pub fn finish(mut self, paths: &mut Paths) -> Option<Report> {
        if !self.has_results {
            return None;
        }
        let report = &mut self.report;
        let mut explained_suites = 0;
        for file in &self.files {
            let (label, results) = (paths.label(&file.path), &mut report.results[file.results.clone()]);
            let failing = failing_suites(results);
            explained_suites += failing;
            let path = (!file.path.is_empty()).then(|| Text::from(forward(&file.path)));
            for group in results.chunk_by_mut(|a, b| a.suite == b.suite) {
                let suite = Text::from(join([label.as_str(), &group[0].suite], " › "));
                for result in group {
                    (result.suite, result.file) = (suite.clone(), path.clone());
                }
            }
            let is_own = failing == 0 || !self.is_jest && !file.message.is_empty() || file.says_so;
            if file.failed && is_own {
                let unknown = "the file failed outside its tests, in a hook or while loading";
                report.error(&label, if file.message.is_empty() { unknown } else { &file.message });
            }
        }
        self.check_totals(explained_suites);
        Some(self.report)
    }

    fn check_totals(&mut self, explained_suites: usize) {
        let report = &mut self.report;
        report.runner = if self.is_jest { Runner::Jest } else { Runner::Vitest };
        // Vitest leaves unhandled errors out.
        report.is_inconclusive |= !self.is_jest;
        report.check_header("", self.failed_tests.count(), report.failures_from(0));
        // Vitest counts each `describe` as a suite, and that count is the only sign of a failed hook in one.
        let unexplained = self.failed_suites.count().saturating_sub(explained_suites);
        let broken = self.broken_suites.count().max(unexplained);
        if broken > 0 && report.errors.is_empty() {
            report.error("", &format!("{broken} suite(s) failed outside their tests"));
        }
        if self.unsuccessful {
            report.expect_a_failure("the report says that the run failed");
        }
        let (total, shown) = (self.total_suites.count(), self.files.len());
        if self.is_jest && total > shown {
            report.stop(|| format!("Jest ran {shown} of {total} files"));
        } else if let Some(name) = self.pending.as_ref().filter(|_| !self.is_jest) {
            report.stop(|| format!("Vitest did not finish \"{name}\""));
        }
    }
}

/// How many groups hold a failed test, the file among them.
fn failing_suites(results: &[TestResult]) -> usize {
    let mut suites = HashSet::default();
    for result in results.iter().filter(|result| result.outcome() == Outcome::Failed) {
        let outer = result.suite.match_indices(" › ").map(|(at, _)| &result.suite[..at]);
        suites.extend(outer.chain(["", result.suite.as_str()]));
    }
    suites.len()
}
