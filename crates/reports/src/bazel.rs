//! Bazel's build events, as `--build_event_json_file` writes them. Each test target is one test.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence, Outcome, TestResult};
use serde::Deserialize;
use url::Url;

use crate::Runner;
use crate::error::{Cause, MAX_FILE_BYTES};
use crate::fault::{self, Fault};
use crate::json::{Number, Str};
use crate::report::Report;
use crate::text::{self, append, join, next_line};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Event {
    /// Its one key is the kind of event.
    id: BTreeMap<Text, Id>,
    started: Option<Started>,
    test_result: Option<Try>,
    test_summary: Option<Summary>,
    completed: Option<Completed>,
    aborted: Option<Aborted>,
    finished: Option<Finished>,
    last_message: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Id {
    label: Text,
    configuration: Configuration,
    run: Number,
    shard: Number,
    attempt: Number,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    id: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Started {
    start_time: Str,
    start_time_millis: Number,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Try {
    status: Text,
    status_details: Str,
    cached_locally: bool,
    test_attempt_duration: Str,
    test_attempt_duration_millis: Number,
    test_action_output: Vec<Output>,
    execution_info: Execution,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Output {
    name: Text,
    uri: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Execution {
    cached_remotely: bool,
    hostname: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Summary {
    overall_status: Text,
}

/// Protocol Buffers leave out what is false or zero, so a missing `success` is a failure.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Completed {
    success: bool,
    failure_detail: Detail,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Detail {
    message: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Aborted {
    reason: Text,
    description: Str,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Finished {
    exit_code: ExitCode,
    failure_detail: Detail,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExitCode {
    name: Text,
    code: i32,
}

#[derive(Default)]
struct Target {
    /// By run, shard and attempt, each with whether it came from a cache.
    attempts: BTreeMap<[usize; 3], (Attempt, bool)>,
    overall_status: Text,
    did_not_build: bool,
}

struct Build<'a> {
    report: &'a mut Report,
    /// By label and configuration.
    targets: BTreeMap<(Text, Text), Target>,
    finished: Option<Finished>,
}

pub fn is_event(keys: &[Text]) -> bool {
    let has = |wanted: &[&str]| keys.iter().any(|key| wanted.contains(&key.as_str()));
    has(&["id"])
        && has(&["started", "progress", "configured", "completed", "testResult", "testSummary", "aborted"])
}

pub fn read(text: impl Read, report: &mut Report) -> Result<(), Cause> {
    report.runner = Runner::Bazel;
    let mut build = Build { report, targets: BTreeMap::new(), finished: None };
    let mut ended = false;
    for event in serde_json::Deserializer::from_reader(BufReader::new(text)).into_iter::<Event>() {
        let event = event?;
        // Files joined with `cat` hold several builds.
        if event.started.is_some() && std::mem::take(&mut ended) {
            build.finish();
        }
        ended |= event.finished.is_some() || event.last_message;
        build.event(event);
    }
    if !ended {
        return Err(Cause::Truncated("before the event that ends a Bazel build".into()));
    }
    build.finish();
    Ok(())
}

impl Build<'_> {
    fn event(&mut self, event: Event) {
        let (kind, id) = event.id.into_iter().next().unwrap_or_default();
        let key =
            (id.label.trim_start_matches('@').starts_with("//").then(|| id.label.trim_start_matches('@')))
                .map_or(id.label.clone(), Text::new);
        let key = (key, id.configuration.id);
        if let Some(started) = event.started {
            self.report.started_at(&started.start_time);
            self.report.started_at_millis(started.start_time_millis.0);
        } else if let Some(one) = event.test_result {
            if let Some(attempt) = self.attempt(&key, &one) {
                let cached = one.cached_locally || one.execution_info.cached_remotely;
                let attempts = &mut self.targets.entry(key).or_default().attempts;
                let mut place = [id.run, id.shard, id.attempt].map(Number::count);
                // An event that repeats another's numbers must not replace it.
                if attempts.contains_key(&place) {
                    place[1] = usize::MAX - attempts.len();
                }
                attempts.insert(place, (attempt, cached));
            }
        } else if let Some(summary) = event.test_summary {
            if summary.overall_status == "FAILED_TO_BUILD" {
                self.did_not_build(&key, "");
            }
            self.targets.entry(key).or_default().overall_status = summary.overall_status;
        } else if let Some(completed) = event.completed.filter(|completed| !completed.success) {
            self.did_not_build(&key, &completed.failure_detail.message);
        } else if let Some(Aborted { reason, description }) = event.aborted {
            let why = join([reason.as_str(), &description], ": ");
            match reason.as_str() {
                "LOADING_FAILURE" | "ANALYSIS_FAILURE" => self.did_not_build(&key, &why),
                // A target that is incompatible with the platform is skipped before it has a test event.
                "SKIPPED" | "NO_ANALYZE" | "NO_BUILD" if !kind.starts_with("test") => {}
                _ if key.0.is_empty() => {}
                _ => self.report.stop(|| format!("Bazel did not finish {} ({why})", key.0)),
            }
        } else if event.finished.is_some() {
            self.finished = event.finished;
        }
    }

    fn did_not_build(&mut self, key: &(Text, Text), why: &str) {
        if !std::mem::replace(&mut self.targets.entry(key.clone()).or_default().did_not_build, true) {
            self.report.error(&key.0, &join(["did not build", why], ": "));
        }
    }

    fn attempt(&mut self, key: &(Text, Text), one: &Try) -> Option<Attempt> {
        let duration_ms =
            text::seconds(&one.test_attempt_duration).max(one.test_attempt_duration_millis.millis());
        match one.status.as_str() {
            "PASSED" | "FLAKY" => return Some(Attempt::bare(AttemptOutcome::Passed, duration_ms)),
            "FAILED_TO_BUILD" => {
                self.did_not_build(key, &one.status_details);
                return None;
            }
            "" | "NO_STATUS" | "INCOMPLETE" | "TOOL_HALTED_BEFORE_TESTING" => {
                self.report.stop(|| format!("Bazel did not finish {}", key.0));
                return Some(Attempt::bare(AttemptOutcome::Skipped, duration_ms));
            }
            _ => {}
        }
        let log = one.test_action_output.iter().find(|output| output.name == "test.log");
        let log = log.and_then(|log| local_log(&log.uri)).unwrap_or_default();
        let error_type = if one.status == "FAILED" { "" } else { one.status.as_str() };
        let fault = Fault::new(error_type, &join([&*one.status_details, without_heading(&log)], "\n"), "");
        let files = one.test_action_output.iter().filter(|output| !output.uri.is_empty());
        let evidence = Evidence {
            output: log,
            worker: one.execution_info.hostname.0.clone(),
            attachments: files
                .map(|file| fault::attachment(&file.name, file.uri.trim_start_matches("file://")))
                .collect(),
            ..Evidence::default()
        };
        Some(self.report.failed(duration_ms, vec![fault], evidence))
    }

    fn finish(&mut self) {
        for ((label, _), target) in std::mem::take(&mut self.targets) {
            self.record(&label, target);
        }
        let Finished { exit_code, failure_detail } = self.finished.take().unwrap_or_default();
        match exit_code.code {
            // 4 says that there were no tests, which the gate judges for itself.
            0 | 4 => {}
            3 => self.report.expect_a_failure("Bazel says that tests failed"),
            code => {
                let ending = format!("Bazel exited {code} ({})", exit_code.name);
                self.report.error("", &join([ending.as_str(), &failure_detail.message], ": "));
            }
        }
    }

    /// A target's runs and shards that failed are each a record. Those that passed only add their time.
    fn record(&mut self, label: &Text, target: Target) {
        let suite = Text::new(label.split(':').next().unwrap_or_default());
        let blank = TestResult { suite, name: label.clone(), cached: true, ..TestResult::default() };
        let mut parts: BTreeMap<[usize; 2], TestResult> = BTreeMap::new();
        for ([run, shard, _], (attempt, cached)) in target.attempts {
            let part = parts.entry([run, shard]).or_insert_with(|| blank.clone());
            part.attempts.push(attempt);
            part.cached &= cached;
        }
        let cached = !parts.is_empty() && parts.values().all(|part| part.cached);
        let duration_ms = parts.values().fold(0, |total, part| part.duration_ms().saturating_add(total));
        let worst = parts.values().map(TestResult::outcome).max();
        let whole = |outcome| {
            let attempts = [Attempt::bare(outcome, duration_ms)].into();
            vec![TestResult { attempts, cached, ..blank.clone() }]
        };
        let mut records: Vec<_> = parts.into_values().filter(|part| Some(part.outcome()) == worst).collect();
        match (target.overall_status.as_str(), worst) {
            // `--runs_per_test_detects_flakes`: some runs failed, and others passed.
            ("FLAKY", Some(Outcome::Failed)) => {
                records.iter_mut().for_each(|it| it.attempts.push(Attempt::bare(AttemptOutcome::Passed, 0)));
            }
            (_, Some(Outcome::Failed)) => {}
            ("FAILED" | "TIMEOUT" | "REMOTE_FAILURE", _) => records = whole(AttemptOutcome::Failed),
            ("INCOMPLETE" | "NO_STATUS" | "TOOL_HALTED_BEFORE_TESTING", _) => {
                self.report.stop(|| format!("Bazel did not finish {label}"));
                records = whole(AttemptOutcome::Skipped);
            }
            (_, Some(Outcome::Flaky)) => {}
            ("FLAKY", _) => {
                records = whole(AttemptOutcome::Passed);
                records[0].attempts.insert(0, Attempt::bare(AttemptOutcome::Failed, 0));
            }
            ("PASSED", None) | (_, Some(Outcome::Passed)) => records = whole(AttemptOutcome::Passed),
            _ => records.truncate(1),
        }
        if cached {
            self.report.cached_targets.push(label.trim_start_matches(['/', ':']).replace(':', "/"));
        }
        self.report.results.append(&mut records);
    }
}

/// The events say nothing of why a target failed, so its log is read if it is on this machine.
fn local_log(uri: &str) -> Option<String> {
    let path = Url::parse(uri).ok().filter(|url| url.scheme() == "file")?.to_file_path().ok()?;
    // A report cannot make us read, and upload, just any file.
    let path = path.canonicalize().ok()?;
    let in_logs = path.iter().any(|part| part == "testlogs" || part == "bazel-testlogs");
    if !in_logs || path.extension()? != "log" || !path.is_file() {
        return None;
    }
    let mut file = BufReader::new(File::open(path).ok()?.take(MAX_FILE_BYTES));
    let (mut log, mut line) = (String::new(), Vec::new());
    while !file.fill_buf().ok()?.is_empty() {
        append(&mut log, &next_line(&mut file, &mut line).ok()?);
    }
    Some(log)
}

/// What the test printed, without Bazel's own heading.
pub fn without_heading(log: &str) -> &str {
    let heading = log.split_once("-----\n").filter(|(heading, _)| heading.contains("Executing tests from"));
    heading.map_or(log, |(_, printed)| printed)
}
