//! Combines the files of one upload, and decides which repeated names are retries.

use std::ffi::OsStr;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flakeline_core::upload::{Outcome, TestResult};
use foldhash::{HashMap, HashSet};

use crate::report::Report;
use crate::{Cause, Options, ReadError, Reading, Runner, Source, names};

pub struct FileReport {
    path: PathBuf,
    modified: Option<SystemTime>,
    report: Report,
}

impl FileReport {
    pub fn new(
        path: &Path,
        modified: Option<SystemTime>,
        report: Result<Report, Cause>,
    ) -> Result<Self, ReadError> {
        match report {
            Ok(report) => Ok(FileReport { path: path.into(), modified, report }),
            Err(cause) => Err(ReadError { file: path.into(), cause }),
        }
    }

    /// Bazel keeps the last attempt in `DIR/test.xml`, and earlier ones in `DIR/test_attempts/attempt_N.xml`.
    fn bazel_attempt(&self) -> Option<(&Path, u32)> {
        let (folder, name) = (self.path.parent()?, self.path.file_name()?.to_str()?);
        if name == "test.xml" {
            return Some((folder, u32::MAX));
        }
        let number = name.strip_prefix("attempt_")?.strip_suffix(".xml")?.parse().ok()?;
        folder.ends_with("test_attempts").then_some((folder.parent()?, number))
    }

    fn is_in_bazel_logs(&self) -> bool {
        self.path.iter().any(|part| part == "bazel-testlogs" || part == "bazel-out")
    }
}

/// A record, compared by the test that it belongs to.
#[derive(Clone, Copy)]
pub struct Identity<'a>(&'a TestResult);

pub fn identity(result: &TestResult) -> Identity<'_> {
    Identity(result)
}

impl Hash for Identity<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.0.suite, &self.0.name, &self.0.variant).hash(state);
    }
}

impl PartialEq for Identity<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0.name == other.0.name && self.0.suite == other.0.suite && self.0.variant == other.0.variant
    }
}

impl Eq for Identity<'_> {}

/// Where a record is: which list, and where in it.
pub type Place = (usize, usize);

/// The places of each test that has several records, in order.
pub fn repeated(lists: &[&mut Vec<TestResult>]) -> Vec<Vec<Place>> {
    let mut first_places = HashMap::default();
    first_places.reserve(lists.iter().map(|list| list.len()).sum());
    let mut groups: HashMap<Place, Vec<Place>> = HashMap::default();
    for (list, results) in lists.iter().enumerate() {
        for (index, result) in results.iter().enumerate() {
            let first = *first_places.entry(identity(result)).or_insert((list, index));
            if first != (list, index) {
                groups.entry(first).or_insert_with(|| vec![first]).push((list, index));
            }
        }
    }
    groups.into_values().collect()
}

/// Makes each group one record, in the place of its first.
fn join(lists: &mut [&mut Vec<TestResult>], groups: &[Vec<Place>]) {
    for (&(list, index), later) in groups.iter().filter_map(|group| group.split_first()) {
        for &(later_list, later_index) in later {
            let retry = std::mem::take(&mut lists[later_list][later_index]);
            let first = &mut lists[list][index];
            first.attempts.extend(retry.attempts);
            first.cached &= retry.cached;
        }
    }
    for list in lists.iter_mut().filter(|_| !groups.is_empty()) {
        list.retain(|result| !result.attempts.is_empty());
    }
}

/// For formats in which every repeat is a retry.
pub fn join_all(lists: &mut [&mut Vec<TestResult>]) {
    let groups = repeated(lists);
    join(lists, &groups);
}

/// For lists that are runs of one package, where a test that failed in one run is retried by a later one.
pub fn join_reruns(runs: &mut [&mut Vec<TestResult>]) {
    let is_failure = |result: &TestResult| result.outcome() == Outcome::Failed;
    if !runs.iter().any(|run| run.iter().any(is_failure)) {
        return;
    }
    let mut groups = repeated(runs);
    groups.retain(|group| {
        let failed = |places: &[Place]| places.iter().any(|&(run, index)| is_failure(&runs[run][index]));
        let (earlier, last) =
            group.split_at(group.partition_point(|place| place.0 < group[group.len() - 1].0));
        // Repeats within a run are `-count`, where a pass clears nothing.
        failed(earlier) && (last.len() == 1 || !failed(last))
    });
    join(runs, &groups);
}

/// A runner that exits 0 after a failure has retried it. If any failure is left without a later pass, the
/// exit code was forced (`|| true`, `ignoreFailures`) and says nothing about the others either.
fn join_if_retries_explain_success(lists: &mut [&mut Vec<TestResult>]) {
    let is_failure = |result: &TestResult| result.outcome() == Outcome::Failed;
    let failures = lists.iter().flat_map(|list| list.iter()).filter(|result| is_failure(result)).count();
    if failures == 0 {
        return;
    }
    let mut groups = repeated(lists);
    let mut explained = 0;
    groups.retain(|group| {
        let records = || group.iter().map(|&(list, index)| &lists[list][index]);
        let last_run = records().rfind(|record| record.outcome() != Outcome::Skipped);
        let cleared =
            if last_run.is_some_and(is_failure) { 0 } else { records().filter(|r| is_failure(r)).count() };
        explained += cleared;
        cleared > 0
    });
    if explained == failures {
        join(lists, &groups);
    }
}

fn join_bazel_attempts(files: &mut [FileReport]) {
    let mut targets: HashMap<PathBuf, Vec<(u32, &mut Vec<TestResult>)>> = HashMap::default();
    for file in files {
        if let Some((folder, number)) = file.bazel_attempt() {
            targets.entry(folder.into()).or_default().push((number, &mut file.report.results));
        }
    }
    for mut attempts in targets.into_values().filter(|attempts| attempts.len() > 1) {
        attempts.sort_by_key(|(number, _)| *number);
        let mut lists: Vec<_> = attempts.into_iter().map(|(_, results)| results).collect();
        let mut groups = repeated(&lists);
        // Two records in one file are two cases, and it is not known which of them a retry belongs to.
        groups.retain(|group| group.is_sorted_by(|a, b| a.0 < b.0));
        join(&mut lists, &groups);
    }
}

/// Bazel leaves a cached target's `test.xml` as it was. Only its build events say that nothing ran.
fn mark_cached_by_bazel(files: &mut [FileReport]) {
    let cached: HashSet<PathBuf> =
        files.iter_mut().flat_map(|file| file.report.cached_targets.drain(..)).map(PathBuf::from).collect();
    for file in files.iter_mut().filter(|_| !cached.is_empty()) {
        let is_logs = |part: &OsStr| part == "testlogs" || part == "bazel-testlogs";
        let below: PathBuf = file.path.iter().skip_while(|part| !is_logs(part)).skip(1).collect();
        if below.ancestors().any(|folder| cached.contains(folder)) {
            file.report.results.iter_mut().for_each(|result| result.cached = true);
        }
    }
}

/// Each file's results, in the order in which the files' runs happened.
fn in_order_of_running(files: &mut [FileReport]) -> Vec<&mut Vec<TestResult>> {
    // A report's own clock survives copying; the file's does not.
    let all_dated = files.iter().all(|file| file.report.started.is_some());
    let mut files: Vec<_> = files.iter_mut().collect();
    files.sort_by_key(|file| (file.report.started.filter(|_| all_dated), file.modified));
    files.into_iter().map(|file| &mut file.report.results).collect()
}

pub fn combine(outcomes: Vec<Result<FileReport, ReadError>>, options: &Options) -> Reading {
    let mut reading = Reading::default();
    let mut files: Vec<FileReport> = outcomes
        .into_iter()
        .filter_map(|file| file.map_err(|error| reading.unreadable.push(error)).ok())
        .collect();
    mark_cached_by_bazel(&mut files);
    join_bazel_attempts(&mut files);
    if options.repeats_are_retries {
        join_all(&mut in_order_of_running(&mut files));
    } else if options.exit_code == Some(0) {
        join_if_retries_explain_success(&mut in_order_of_running(&mut files));
    }
    let total: usize = files.iter().map(|file| file.report.results.len()).sum();
    for file in files {
        let runner = if file.is_in_bazel_logs() { Runner::Bazel } else { file.report.runner };
        let FileReport { path, mut report, .. } = file;
        let start = reading.results.len();
        if start == 0 {
            reading.results = report.results;
            reading.results.reserve_exact(total - reading.results.len());
        } else {
            reading.results.append(&mut report.results);
        }
        reading.errors.append(&mut report.errors);
        reading.is_inconclusive |= report.is_inconclusive;
        reading.green_traces.append(&mut report.green_traces);
        reading.stopped_early = reading.stopped_early.or(report.stopped_early);
        reading.warnings.extend(report.warning.map(|warning| format!("{}: {warning}", path.display())));
        reading.runners.push(runner);
        reading.sources.push(Source { path, runner, results: start..reading.results.len() });
    }
    for unnamed in reading.results.iter_mut().filter(|result| result.name.is_empty()) {
        unnamed.name = "(unnamed)".into();
    }
    reading.runners.sort();
    reading.runners.dedup();
    reading.warnings.extend(names::warning(&reading.results));
    reading
}
