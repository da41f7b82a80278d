//! JUnit XML. There is no standard, so `dialect` tells the writers apart and the rest follow their habits.

mod case;
mod dialect;
mod failure;
mod identity;
mod pytest;

use std::io::BufRead;

use flakeline_core::Text;
use flakeline_core::upload::MAX_OUTPUT_BYTES;

use self::identity::Naming;
pub use self::pytest::TEARDOWN;
use crate::error::Cause;
use crate::paths::Paths;
use crate::report::Report;
use crate::text::{append, clean, count};
use crate::xml::{Element, Xml};
use crate::{Runner, bazel, repeats};

/// How many failures of one suite get a copy of its shared output.
const MAX_SHARED_OUTPUTS: usize = 100;

struct Reader<'a, R> {
    xml: &'a mut Xml<R>,
    paths: &'a mut Paths,
    report: &'a mut Report,
    runner: Runner,
    /// The file has gotestsum's `go.version` property, so a repeat is a rerun.
    repeats_are_reruns: bool,
    /// The open `testsuite` elements, outermost first.
    suites: Vec<Suite>,
    naming: Naming,
    /// Failures seen so far, retried ones included, since some headers count those.
    failures_shown: usize,
    /// Where the records of the innermost suite begin.
    first_of_suite: usize,
    /// Playwright skipped a test that nobody had asked it to skip.
    unexplained_skip: bool,
    /// The current case's output. It is kept here so that a pass allocates nothing.
    output: String,
}

#[derive(Default)]
struct Suite {
    name: String,
    file: String,
    variant: Option<Text>,
    /// A lone `testsuite` at the root names the run, not a group of tests.
    is_root: bool,
    /// Flank counts `flakes`, and marks a failure that a rerun cleared with `flaky="true"`.
    counts_flakes: bool,
}

/// Reads the root element that `xml` has entered.
pub fn read<R: BufRead>(xml: &mut Xml<R>, paths: &mut Paths, report: &mut Report) -> Result<(), Cause> {
    let mut reader = Reader {
        xml,
        paths,
        report,
        runner: Runner::Unknown,
        repeats_are_reruns: false,
        suites: Vec::new(),
        naming: Naming::default(),
        failures_shown: 0,
        first_of_suite: 0,
        unexplained_skip: false,
        output: String::new(),
    };
    reader.group(true)?;
    reader.finish();
    Ok(())
}

impl<R: BufRead> Reader<'_, R> {
    /// A `testsuites` or `testsuite` element.
    fn group(&mut self, is_root: bool) -> Result<(), Cause> {
        let head = self.xml.head()?;
        self.recognise(dialect::of_group(&head));
        self.report.started_at(head.get("timestamp"));
        let is_suite = head.name == "testsuite";
        if is_suite {
            self.suites.push(self.suite(&head, is_root));
        }
        let (first, shown_before, errors_before) =
            (self.report.results.len(), self.failures_shown, self.report.errors.len());
        self.enter(first);
        let mut output = String::new();
        self.children(&head, &mut output)?;
        self.share_output(first, &output);
        if is_suite && self.runner == Runner::Pytest && self.first_of_suite == first {
            pytest::join_records(self.report, first, count(head.get("tests")));
        }
        if self.report.errors.len() == errors_before {
            let claimed = count(head.get("failures")) + count(head.get("errors"));
            self.report.check_header(head.get("name"), claimed, self.failures_shown - shown_before);
        }
        if is_suite {
            self.suites.pop();
        }
        self.enter(self.report.results.len());
        Ok(())
    }

    fn enter(&mut self, first: usize) {
        self.first_of_suite = first;
        self.naming.forget();
    }

    fn suite(&self, head: &Element, is_root: bool) -> Suite {
        let name = head.get("name").trim();
        let file = if head.has("file") { head.get("file") } else { head.get("filepath") };
        let mut suite =
            Suite { file: file.into(), is_root, counts_flakes: head.has("flakes"), ..Suite::default() };
        if dialect::is_device(name) {
            suite.variant = Some(name.into());
        } else {
            suite.name = name.into();
        }
        if self.runner == Runner::Playwright {
            suite.variant = Some(head.get("hostname")).filter(|project| !project.is_empty()).map(Text::new);
        }
        suite
    }

    fn children(&mut self, group: &Element, output: &mut String) -> Result<(), Cause> {
        while self.xml.child()? {
            match self.xml.name() {
                "testcase" => self.case()?,
                "testsuite" | "testsuites" => self.group(false)?,
                "system-out" | "system-err" => {
                    self.xml.text(output)?;
                    append(output, "\n");
                }
                "failure" | "error" => {
                    let faults = failure::faults(self.runner, &self.xml.element()?, "", "");
                    self.failures_shown += 1;
                    self.report.error(group.get("name"), &failure::headline(&faults));
                }
                "property" => {
                    let property = self.xml.element()?;
                    self.repeats_are_reruns |= property.get("name") == "go.version";
                    self.recognise(dialect::of_property(property.get("name")));
                }
                // Whatever wraps them, cases are never passed over.
                _ => self.children(group, output)?,
            }
        }
        Ok(())
    }

    /// The first sign of a runner decides.
    fn recognise(&mut self, runner: Runner) {
        if self.runner == Runner::Unknown && runner != Runner::Unknown {
            self.runner = runner;
            self.naming.forget();
        }
    }

    /// Gradle, Ant and Bazel give output for a whole suite only.
    fn share_output(&mut self, first: usize, output: &str) {
        if output.trim().is_empty() {
            return;
        }
        let is_bazel_log = output.trim_start().starts_with("Generated test.log");
        if is_bazel_log {
            self.recognise(Runner::Bazel);
        }
        let attempts = self.report.results[first..].iter_mut().flat_map(|result| &mut result.attempts);
        let mut silent =
            attempts.filter(|attempt| failure::lacks_output(attempt)).take(MAX_SHARED_OUTPUTS).peekable();
        if silent.peek().is_none() {
            return;
        }
        let mut output = clean(output);
        self.report.mask.cut(&mut output, MAX_OUTPUT_BYTES);
        for attempt in silent {
            let evidence = attempt.evidence.get_or_insert_default();
            if is_bazel_log && evidence.message.is_empty() {
                evidence.message = bazel::without_heading(&output).into();
            }
            evidence.output.clone_from(&output);
            evidence.shorten();
        }
    }

    fn finish(&mut self) {
        self.report.runner = self.runner;
        if self.unexplained_skip && self.failures_shown > 0 {
            self.report.stop(|| "Playwright did not run some tests after a failure".into());
        }
        if self.repeats_are_reruns {
            repeats::join_all(&mut [&mut self.report.results]);
        }
    }
}
