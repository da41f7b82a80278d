//! What `go test` prints: the events of `-json`, or the text of `-v`, alone or inside a saved CI log.

mod event;
mod failure;
mod line;
mod package;

use std::io::BufRead;

use flakeline_core::Text;
use flakeline_core::upload::{AttemptOutcome, TestResult};
use foldhash::HashMap;

use self::event::Event;
pub use self::failure::{SUBTEST_FAILED, faults};
use self::line::Line;
use self::package::{Ending, Package};
use crate::error::Cause;
use crate::report::Report;
use crate::text::{append, next_line};
use crate::{Runner, repeats};

/// A test binary that is run by itself never says which package it is.
const UNNAMED: &str = "go test";

#[derive(Default)]
struct Log {
    report: Report,
    /// The packages whose events have begun, which may interleave.
    open: HashMap<Text, Package>,
    /// The package whose text is being printed. Its name comes last.
    printing: Package,
    /// What the compiler said, by package, and which package it is speaking of.
    builds: HashMap<Text, String>,
    building: Option<Text>,
    /// The records of each run of a package.
    runs: Vec<Vec<TestResult>>,
    /// The job that the lines belong to, in a log of several.
    job: String,
    has_events: bool,
    has_package_lines: bool,
    /// gotestsum says that it ran failed tests again.
    has_reruns: bool,
    /// gotestsum's closing summary repeats the output of failed tests.
    in_summary: bool,
    /// The first line that says that something failed, without saying what.
    verdict: Option<String>,
}

/// Whether a line, with any prefix that CI gave it, can only be from `go test`.
pub fn is_sign(line: &str) -> bool {
    let line = line::without_decoration(line).1;
    Event::parse(&line).is_ok_and(|event| event.is_some())
        || matches!(Line::of(&line), Line::Run(_) | Line::Result { .. } | Line::Package { .. })
}

pub fn read(mut text: impl BufRead, report: &mut Report) -> Result<(), Cause> {
    let mut log = Log { report: Report::new(&report.mask), ..Log::default() };
    let (mut buffer, mut number) = (Vec::new(), 0_u64);
    while !text.fill_buf()?.is_empty() {
        number += 1;
        let raw = next_line(&mut text, &mut buffer)?;
        let (job, line) = line::without_decoration(&raw);
        if !job.is_empty() && job != log.job {
            log.end_job();
            job.clone_into(&mut log.job);
        }
        // A test may print anything, so its output is never taken for an event.
        match if log.printing.is_running() { Ok(None) } else { Event::parse(&line) } {
            Ok(Some(event)) => log.event(&event),
            Err(_) if !raw.ends_with('\n') && text.fill_buf()?.is_empty() => {
                return Err(Cause::Truncated(format!("at line {number}, in the middle of an event")));
            }
            Err(_) if event::is_meant(&line) => {
                return Err(Cause::Malformed(format!("go test event at line {number}")));
            }
            _ => log.text(&line),
        }
    }
    log.end_job();
    if log.report.results.is_empty() && !log.has_events && !log.has_package_lines {
        return Err(Cause::Foreign("it is not XML or JSON, and has no output of go test".into()));
    }
    if let Some(verdict) = log.verdict {
        log.report.expect_a_failure(&format!("the log says \"{verdict}\""));
    }
    *report = Report { runner: Runner::Go, ..log.report };
    Ok(())
}

impl Log {
    fn event(&mut self, event: &Event<'_>) {
        if !std::mem::replace(&mut self.has_events, true) {
            self.report.started_at(&event.time);
        }
        let (name, test) = (&*event.package, &*event.test);
        match (&*event.action, event.outcome()) {
            ("build-output", _) => self.build_output(event.import_path.split(' ').next(), &event.output),
            ("build-fail", _) => {
                let name = event.import_path.split(' ').next().unwrap_or_default();
                let output = self.builds.remove(name).unwrap_or_default();
                self.report.error(name, &format!("did not build\n{output}"));
            }
            (_, Some(outcome)) if test.is_empty() => {
                let package = self.open.remove(name).unwrap_or_default();
                let ending = Ending::of(outcome == AttemptOutcome::Failed);
                // The compiler's own event has already said why.
                if event.failed_build.is_empty() || self.report.errors.is_empty() || !package.is_empty() {
                    self.end_package(package, name, ending);
                }
            }
            (action, outcome) => {
                if action == "start"
                    && let Some(earlier) = self.open.remove(name)
                {
                    self.end_package(earlier, name, Ending::Missing);
                }
                let package = self.open.entry(name.into()).or_default();
                match outcome {
                    Some(outcome) => package.end(test, outcome, event.elapsed_ms(), &self.report.mask),
                    None if action == "run" => package.run(test),
                    None if action == "output" => package.output_event(test, &event.output),
                    None => {}
                }
            }
        }
    }

    fn text(&mut self, line: &str) {
        let line_kind = Line::of(line);
        if !matches!(line_kind, Line::Output) {
            self.building = None;
        }
        match line_kind {
            Line::Done { reruns } => (self.in_summary, self.has_reruns) = (false, self.has_reruns | reruns),
            Line::Summary { failed } if !self.printing.is_running() => {
                self.in_summary = true;
                self.note_verdict(failed, line);
            }
            Line::Run(name) => {
                self.in_summary = false;
                self.printing.run(name);
            }
            Line::Package { name, failed, cached } => {
                self.has_package_lines = true;
                let mut package = std::mem::take(&mut self.printing);
                package.cached = cached;
                let has_tests = !line.contains("[no test") && !line.ends_with(" failed]");
                if package.is_quiet() && has_tests && !self.in_summary && !self.has_events {
                    self.report.warning = Some("passing tests are not listed; run go test with -json or -v");
                }
                if line.ends_with(" failed]") {
                    let output = self.builds.remove(name).unwrap_or_default();
                    self.report.error(name, &format!("did not build\n{output}"));
                }
                if !self.in_summary && (!line.ends_with(" failed]") || !package.is_empty()) {
                    self.end_package(package, name, Ending::of(failed));
                }
            }
            _ if self.in_summary => {}
            Line::Switch(name) => self.printing.switch_to(name),
            Line::Result { name, outcome, duration_ms, before } => {
                if self.printing.accepts_result(name, before) {
                    self.printing.print(before);
                    self.printing.end(name, outcome, duration_ms, &self.report.mask);
                } else {
                    self.printing.print(line);
                }
            }
            Line::Verdict { failed } => {
                self.note_verdict(failed, line);
                self.printing.give_verdict(failed);
            }
            Line::StepFailed => self.note_verdict(true, line),
            Line::Cancelled => self.report.stop(|| "the CI job was cancelled".into()),
            Line::Build(name) if !self.printing.is_running() => self.building = Some(name.into()),
            _ => match self.building.clone() {
                Some(name) => self.build_output(Some(&name), &format!("{line}\n")),
                None => self.printing.print(line),
            },
        }
    }

    fn note_verdict(&mut self, failed: bool, line: &str) {
        if failed && self.verdict.is_none() {
            self.verdict = Some(line.trim().into());
        }
    }

    fn build_output(&mut self, package: Option<&str>, output: &str) {
        let name = package.unwrap_or_default().trim_end_matches("_test").trim_end_matches(".test");
        if !output.starts_with("# ") {
            append(self.builds.entry(name.into()).or_default(), output);
        }
    }

    fn end_package(&mut self, package: Package, name: &str, ending: Ending) {
        let name = if name.is_empty() { UNNAMED } else { name };
        self.runs.push(package.finish(name, ending, &mut self.report));
    }

    fn end_job(&mut self) {
        let mut unfinished: Vec<_> = self.open.drain().collect();
        unfinished.sort_by(|a, b| a.0.cmp(&b.0));
        for (name, package) in unfinished {
            self.end_package(package, &name, Ending::Missing);
        }
        let last = std::mem::take(&mut self.printing);
        if !last.is_empty() {
            let ending = last.verdict.filter(|_| !self.has_package_lines).unwrap_or(Ending::Missing);
            self.end_package(last, "", ending);
        }
        let mut runs = std::mem::take(&mut self.runs);
        if self.has_events || self.has_reruns {
            repeats::join_reruns(&mut runs.iter_mut().collect::<Vec<_>>());
        }
        self.report.results.extend(runs.into_iter().flatten());
        self.in_summary = false;
    }
}
