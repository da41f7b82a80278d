//! One spec of a Playwright report. A result is judged against the status that its test expects.

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence, Outcome, TestResult};
use serde::Deserialize;

use crate::fault::{self, Fault};
use crate::json::{Number, Str, list};
use crate::paths::forward;
use crate::report::Report;
use crate::text::{append, join};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    title: Str,
    file: Str,
    line: Number,
    #[serde(deserialize_with = "list")]
    tags: Vec<Str>,
    tests: Vec<Test>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Test {
    project_name: Text,
    expected_status: Option<Text>,
    /// Playwright's own verdict: `expected`, `unexpected`, `flaky` or `skipped`.
    status: Text,
    results: Vec<Try>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Try {
    status: Option<Text>,
    duration: Number,
    worker_index: Option<Number>,
    /// The first error. Old versions have no other.
    error: Option<Box<Error>>,
    errors: Vec<Error>,
    stdout: Vec<Chunk>,
    stderr: Vec<Chunk>,
    steps: Vec<Step>,
    attachments: Vec<Attachment>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Error {
    message: Str,
    stack: Str,
    /// What was thrown, if it was not an `Error`.
    value: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Chunk {
    text: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Step {
    title: Str,
    error: Option<serde::de::IgnoredAny>,
    steps: Vec<Step>,
}

/// One without a path has its content inline, and is left out.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Attachment {
    name: Str,
    path: Str,
}

impl Error {
    pub fn fault(&self) -> Fault {
        let message = if self.message.is_empty() { &self.value } else { &self.message };
        fault::without_call_log(Fault::with_stack(message, &self.stack))
    }
}

impl Spec {
    /// Adds a record for each project, without its suite, and the place of each that passed and left a trace.
    pub fn record(self, report: &mut Report, traced: &mut Vec<(usize, String)>) {
        let name = Text::new(&*self.title);
        let file = (!self.file.is_empty()).then(|| Text::from(forward(&self.file)));
        for test in &self.tests {
            let mut result = TestResult {
                name: name.clone(),
                variant: Some(test.project_name.clone()).filter(|project| !project.is_empty()),
                file: file.clone(),
                line: self.line.line(),
                tags: self.tags.iter().map(|tag| tag.trim_start_matches('@').into()).collect(),
                attempts: test.results.iter().map(|one| one.attempt(test.expected(), report)).collect(),
                ..TestResult::default()
            };
            test.reconcile(&mut result, report);
            if let ([only], "passed", Outcome::Passed) =
                (&test.results[..], test.expected(), result.outcome())
            {
                let trace = only.attachments.iter().find(|it| &*it.name == "trace" && !it.path.is_empty());
                traced.extend(trace.map(|trace| (report.results.len(), forward(&trace.path).to_string())));
            }
            report.results.push(result);
        }
    }
}

impl Test {
    fn expected(&self) -> &str {
        self.expected_status.as_deref().unwrap_or("passed")
    }

    /// Makes the attempts agree with Playwright's verdict, and notes a test that should have run.
    fn reconcile(&self, result: &mut TestResult, report: &mut Report) {
        match (self.status.as_str(), result.outcome()) {
            // In a serial group a test that passed runs again with the others, and may fail then.
            ("flaky", Outcome::Failed) => {
                result.attempts.sort_by_key(|it| it.outcome == AttemptOutcome::Passed)
            }
            ("unexpected", Outcome::Passed | Outcome::Flaky | Outcome::Skipped) => {
                result.attempts.push(Attempt::bare(AttemptOutcome::Failed, 0));
            }
            _ => {}
        }
        let has = |status| self.results.iter().any(|one| one.status.as_deref() == Some(status));
        if has("interrupted") {
            report.stop(|| format!("Playwright was interrupted during \"{}\"", result.name));
        } else if result.outcome() == Outcome::Skipped && self.expected() != "skipped" {
            report.stop(|| format!("Playwright did not run \"{}\"", result.name));
        }
        if result.attempts.is_empty() {
            result.attempts.push(Attempt::bare(AttemptOutcome::Skipped, 0));
        }
    }
}

impl Try {
    fn attempt(&self, expected: &str, report: &Report) -> Attempt {
        let duration_ms = self.duration.millis();
        let status = match self.status.as_deref() {
            None | Some("skipped" | "interrupted") => {
                return Attempt::bare(AttemptOutcome::Skipped, duration_ms);
            }
            Some(status) if status == expected => return Attempt::bare(AttemptOutcome::Passed, duration_ms),
            Some(status) => status,
        };
        let mut faults: Vec<Fault> = self.errors.iter().map(Error::fault).collect();
        if faults.is_empty() {
            faults.extend(self.error.as_deref().map(Error::fault));
        }
        if status == "passed" {
            faults.insert(0, Fault::new("", "Expected to fail, but passed.", ""));
        }
        let mut output = String::new();
        self.stdout.iter().chain(&self.stderr).for_each(|chunk| append(&mut output, &chunk.text));
        let files = self.attachments.iter().filter(|attachment| !attachment.path.is_empty());
        let evidence = Evidence {
            output,
            step: failed_step(&self.steps),
            worker: self.worker_index.map(|index| index.0.to_string()).unwrap_or_default(),
            attachments: files.map(|file| fault::attachment(&file.name, &file.path)).collect(),
            ..Evidence::default()
        };
        report.failed(duration_ms, faults, evidence)
    }
}

/// The titles down to the innermost step that failed. An earlier failed step may have been caught.
fn failed_step(steps: &[Step]) -> String {
    let failed = steps.iter().rfind(|step| step.error.is_some());
    failed.map(|step| join([&*step.title, &failed_step(&step.steps)], " › ")).unwrap_or_default()
}
