//! One `testcase` element.

use std::borrow::Cow;
use std::io::BufRead;

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, AttemptOutcome, TestResult};

use super::{Reader, dialect, failure, pytest};
use crate::error::Cause;
use crate::fault::{self, Fault};
use crate::paths::{is_absolute, is_source_file};
use crate::text::{append, seconds};
use crate::xml::Element;
use crate::{Runner, report};

/// What the children of a case say.
#[derive(Default)]
struct Body {
    /// The `failure` and `error` elements of one attempt.
    failures: Vec<Element>,
    /// Failed attempts before the last.
    flaky: Vec<Element>,
    /// Further attempts of a test that never passed.
    reruns: Vec<Element>,
    skipped: Option<Element>,
    properties: Vec<Element>,
}

/// What the attributes of a case say of its outcome.
#[derive(Clone, Copy, PartialEq)]
enum Status {
    Plain(AttemptOutcome),
    /// Flank's mark on a failure that a rerun cleared.
    Flaky,
}

fn outcome_of(status: &str) -> AttemptOutcome {
    let is_one_of = |words: &[&str]| words.iter().any(|word| status.eq_ignore_ascii_case(word));
    if status.is_empty() {
        AttemptOutcome::Passed
    } else if is_one_of(&[
        "fail", "failed", "failure", "error", "errored", "broken", "timeout", "timedout", "crashed",
        "aborted",
    ]) {
        AttemptOutcome::Failed
    } else if is_one_of(&[
        "notrun",
        "disabled",
        "skip",
        "skipped",
        "ignored",
        "pending",
        "suppressed",
        "untested",
        "todo",
    ]) {
        AttemptOutcome::Skipped
    } else {
        AttemptOutcome::Passed
    }
}

impl<R: BufRead> Reader<'_, R> {
    pub(super) fn case(&mut self) -> Result<(), Cause> {
        let (mut result, status) = self.case_head()?;
        self.output.clear();
        let mut body = None;
        self.case_body(&mut body)?;
        // pytest leaves this of the test during which it was interrupted.
        if result.name.is_empty() && body.is_none() && status == Status::Plain(AttemptOutcome::Passed) {
            self.report.stop(|| "a test was begun, and has no name or result".to_owned());
            return Ok(());
        }
        match body {
            None if status != Status::Plain(AttemptOutcome::Failed) => {}
            body => self.judge(&mut result, status, body.unwrap_or_default()),
        }
        self.report.results.push(result);
        Ok(())
    }

    fn case_head(&mut self) -> Result<(TestResult, Status), Cause> {
        let [mut class, mut name, mut file, mut status, mut verdict] = [const { Cow::Borrowed("") }; 5];
        let (mut duration_ms, mut line, mut flaky) = (0, None, false);
        self.xml.attributes(|key, value| match key {
            "classname" => class = value,
            "name" => name = value,
            "time" => duration_ms = seconds(&value),
            "file" => file = value,
            "line" | "lineno" => line = value.parse::<u32>().ok(),
            "status" => status = value,
            "result" => verdict = value,
            "flaky" => flaky = value == "true",
            "class" if class.is_empty() => class = value,
            _ => {}
        })?;
        let (mut class, name, suite) = (class.trim_ascii(), name.trim_ascii(), self.suites.last());
        if self.runner == Runner::Unknown && self.report.results.is_empty() {
            self.runner =
                dialect::of_case(class, name, &status, &file, suite.is_some_and(|suite| suite.is_root));
        }
        // These fill the class with a constant or with the title again.
        let is_filler = match self.runner {
            Runner::Node => class == "test",
            Runner::Mocha => name.ends_with(class) && !suite.is_some_and(|suite| suite.is_root),
            Runner::Jest | Runner::Xcode => class == name,
            _ => false,
        };
        if is_filler {
            class = "";
        }
        let (suite_name, file) = self.naming.place(self.runner, &self.suites, class, &file, self.paths);
        let name =
            if is_absolute(name) && is_source_file(name) { self.paths.label(name) } else { Text::new(name) };
        let outcome = match (outcome_of(&status), outcome_of(&verdict)) {
            (AttemptOutcome::Passed, outcome) | (_, outcome @ AttemptOutcome::Failed) | (outcome, _) => {
                outcome
            }
        };
        let mut result = report::case(suite_name, name, Attempt::bare(outcome, duration_ms));
        result.file = file;
        // pytest counts lines from zero.
        result.line = line.map(|line| line.saturating_add(u32::from(self.runner == Runner::Pytest)));
        result.variant = suite.and_then(|suite| suite.variant.clone());
        let cleared = flaky && suite.is_some_and(|suite| suite.counts_flakes);
        Ok((result, if cleared { Status::Flaky } else { Status::Plain(outcome) }))
    }

    fn case_body(&mut self, body: &mut Option<Body>) -> Result<(), Cause> {
        while self.xml.child()? {
            match self.xml.name() {
                "system-out" | "system-err" => {
                    self.xml.text(&mut self.output)?;
                    append(&mut self.output, "\n");
                }
                "failure" | "error" => body.get_or_insert_default().failures.push(self.xml.element()?),
                "flakyFailure" | "flakyError" | "rerun" => {
                    body.get_or_insert_default().flaky.push(self.xml.element()?)
                }
                "rerunFailure" | "rerunError" => {
                    body.get_or_insert_default().reruns.push(self.xml.element()?)
                }
                "skipped" => body.get_or_insert_default().skipped = Some(self.xml.element()?),
                "property" => body.get_or_insert_default().properties.push(self.xml.element()?),
                "testcase" => self.case()?,
                "testsuite" => self.group(false)?,
                _ => self.case_body(body)?,
            }
        }
        Ok(())
    }

    /// Gives a case that is more than a plain pass its attempts.
    fn judge(&mut self, result: &mut TestResult, status: Status, mut body: Body) {
        let (declared, duration_ms) = (result.attempts[0].outcome, result.attempts[0].duration_ms);
        let shown = body.failures.len() + body.flaky.len() + body.reruns.len();
        self.failures_shown += shown.max(usize::from(declared == AttemptOutcome::Failed));
        let tags = body.properties.iter().filter(|property| matches!(property.get("name"), "tag" | "tags"));
        result.tags = tags.map(|tag| tag.get("value").into()).collect();
        if let Some(skipped) = body.skipped.take() {
            match self.meaning_of_skip(&skipped, &body) {
                // Node runs a `todo` test, and does not count its failure.
                Skip::Todo => body.failures.clear(),
                Skip::NeverStarted => body.failures.push(skipped),
                Skip::Plain => {}
            }
            if declared != AttemptOutcome::Failed {
                result.attempts[0].outcome = AttemptOutcome::Skipped;
            }
        }
        let own = if body.failures.is_empty() && declared != AttemptOutcome::Failed {
            Attempt::bare(result.attempts[0].outcome, duration_ms)
        } else {
            self.own_failure(result, &body, duration_ms)
        };
        let retry = |element: &Element| failure::retry(self.runner, element, &result.name, self.report);
        let mut attempts: Vec<Attempt> = body.flaky.iter().map(retry).collect();
        // Reruns are written only for a test that never passed.
        if body.reruns.is_empty() || own.outcome == AttemptOutcome::Failed {
            attempts.push(own);
        }
        attempts.extend(body.reruns.iter().map(retry));
        if status == Status::Flaky {
            attempts.push(Attempt::bare(AttemptOutcome::Passed, 0));
        }
        result.attempts = attempts.into_iter().collect();
    }

    fn own_failure(&mut self, result: &TestResult, body: &Body, duration_ms: u32) -> Attempt {
        for element in &body.failures {
            self.recognise(failure::runner_of(element));
        }
        let faults: Vec<Fault> = body
            .failures
            .iter()
            .flat_map(|element| failure::faults(self.runner, element, &result.name, &self.output))
            .collect();
        let previous = self.report.results[self.first_of_suite..].last();
        if failure::is_outside_tests(self.runner, result, body.failures.first(), previous) {
            let what = failure::headline(&faults);
            self.report.error(&crate::text::join([result.suite.as_str(), &result.name], " › "), &what);
        }
        let mut evidence = failure::output(&self.output);
        evidence.step = body.failures.first().map_or("", pytest::step_of).into();
        let attached =
            body.properties.iter().filter(|property| property.get("name").starts_with("attachment"));
        let paths = attached
            .map(|property| property.get("value"))
            .filter(|path| !path.is_empty() && !path.starts_with("data:"));
        evidence.attachments.extend(paths.map(|path| fault::attachment("", path)));
        self.report.failed(duration_ms, faults, evidence)
    }

    fn meaning_of_skip(&mut self, skipped: &Element, body: &Body) -> Skip {
        let reason = skipped.get("message");
        match self.runner {
            _ if skipped.get("type") == "todo" => return Skip::Todo,
            // CTest writes every test that it could not start as skipped, and fails the run for it.
            Runner::Ctest if !reason.is_empty() && !reason.starts_with("SKIP_") && reason != "Disabled" => {
                return Skip::NeverStarted;
            }
            // A skip that was asked for leaves its annotation.
            Runner::Playwright => {
                self.unexplained_skip |=
                    !body.properties.iter().any(|property| matches!(property.get("name"), "skip" | "fixme"));
            }
            _ => {}
        }
        Skip::Plain
    }
}

enum Skip {
    Plain,
    Todo,
    NeverStarted,
}
