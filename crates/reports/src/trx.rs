//! TRX, which Visual Studio, `dotnet test` and Microsoft.Testing.Platform write.

use std::io::BufRead;

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence};
use foldhash::HashMap;

use crate::Runner;
use crate::error::Cause;
use crate::fault::{self, Fault};
use crate::report::{self, Report};
use crate::text::{count, decimal, join, millis, set_if_changed};
use crate::xml::{Element, Xml};

struct Trx<'a, R> {
    xml: &'a mut Xml<R>,
    report: &'a mut Report,
    /// The `testId` of each record. Definitions may come before or after results.
    ids: Vec<Text>,
    definitions: HashMap<Text, Definition>,
    last_class: Text,
    /// Counters count the parent of a failed row too.
    failures_shown: usize,
    summary: Element,
}

#[derive(Default)]
struct Definition {
    class: Text,
    tags: Vec<Text>,
}

pub fn read<R: BufRead>(xml: &mut Xml<R>, report: &mut Report) -> Result<(), Cause> {
    report.runner = Runner::Dotnet;
    let mut trx = Trx {
        xml,
        report,
        ids: Vec::new(),
        definitions: HashMap::default(),
        last_class: Text::default(),
        failures_shown: 0,
        summary: Element::default(),
    };
    trx.children()?;
    trx.name_results();
    trx.check_summary();
    Ok(())
}

impl<R: BufRead> Trx<'_, R> {
    fn children(&mut self) -> Result<(), Cause> {
        while self.xml.child()? {
            match self.xml.name() {
                "Times" => self.report.started_at(self.xml.element()?.get("start")),
                "UnitTest" => self.definition()?,
                "ResultSummary" => self.summary = self.xml.element()?,
                name if is_result(name) => self.result()?,
                _ => self.children()?,
            }
        }
        Ok(())
    }

    fn definition(&mut self) -> Result<(), Cause> {
        let (id, mut definition) = (self.xml.attribute("id")?, Definition::default());
        while self.xml.child()? {
            match self.xml.name() {
                "TestMethod" => {
                    // Old versions follow the class with its assembly and version.
                    let class = self.xml.attribute("className")?;
                    let plain = class.split_once(", ").filter(|_| !class.ends_with([')', '>']));
                    set_if_changed(&mut self.last_class, plain.map_or(&class, |(class, _)| class));
                    definition.class = self.last_class.clone();
                    self.xml.skip()?;
                }
                "TestCategory" => {
                    let items = self.xml.element()?.children;
                    definition.tags = items.iter().map(|item| item.get("TestCategory").into()).collect();
                }
                _ => self.xml.skip()?,
            }
        }
        self.definitions.insert(id, definition);
        Ok(())
    }

    /// The rows of a data-driven test, or the members of an ordered one, stand for their parent.
    fn result(&mut self) -> Result<(), Cause> {
        let [id, name, outcome, duration, machine] =
            self.xml.pick(["testId", "testName", "outcome", "duration", "computerName"])?;
        let (first, mut body) = (self.report.results.len(), Element::default());
        while self.xml.child()? {
            if self.xml.name() == "InnerResults" {
                self.children()?;
            } else {
                body.children.push(self.xml.element()?);
            }
        }
        if matches!(&*outcome, "Aborted" | "PassedButRunAborted" | "InProgress" | "Pending" | "Disconnected")
        {
            self.report.stop(|| format!("the outcome of {name} is {outcome}"));
        }
        let duration_ms =
            millis(duration.split(':').fold(0.0, |so_far, part| so_far * 60.0 + decimal(part)) * 1000.0);
        let attempt = match &*outcome {
            "Passed" | "PassedButRunAborted" | "Completed" | "Warning" => {
                Attempt::bare(AttemptOutcome::Passed, duration_ms)
            }
            "NotExecuted" | "Inconclusive" | "Pending" => Attempt::bare(AttemptOutcome::Skipped, duration_ms),
            // `Error` is the default, and old versions leave it out.
            _ => self.failure(duration_ms, &body, &machine),
        };
        let failed = attempt.outcome == AttemptOutcome::Failed;
        self.failures_shown += usize::from(failed);
        if first == self.report.results.len() || failed && self.report.failures_from(first) == 0 {
            self.report.results.push(report::case(Text::default(), name, attempt));
            self.ids.push(id);
        }
        Ok(())
    }

    fn failure(&self, duration_ms: u32, body: &Element, machine: &str) -> Attempt {
        let info = |part| body.text_at(&["Output", "ErrorInfo", part]);
        let output = ["StdOut", "StdErr", "DebugTrace"].map(|stream| body.text_at(&["Output", stream]));
        let files = body.all("ResultFiles").flat_map(|files| &files.children);
        let evidence = Evidence {
            output: join(output, "\n"),
            worker: machine.into(),
            attachments: files.map(|file| fault::attachment("", file.get("path"))).collect(),
            ..Evidence::default()
        };
        let fault = Fault::new("", info("Message"), info("StackTrace")).with_type_from_message();
        self.report.failed(duration_ms, vec![fault], evidence)
    }

    fn name_results(&mut self) {
        for (result, id) in self.report.results.iter_mut().zip(&self.ids) {
            let Some(Definition { class, tags }) = self.definitions.get(id) else { continue };
            result.name = report::name_within(class, &result.name);
            (result.suite, result.tags) = (class.clone(), tags.clone());
        }
    }

    fn check_summary(&mut self) {
        let (report, outcome) = (&mut *self.report, self.summary.get("outcome"));
        for counters in self.summary.all("Counters") {
            let claimed = ["failed", "error", "timeout", "aborted"].map(|key| count(counters.get(key)));
            report.check_header("", claimed.iter().sum(), self.failures_shown);
        }
        if matches!(outcome, "" | "Completed" | "Passed" | "Warning" | "Inconclusive" | "NotExecuted") {
            return;
        }
        for info in self.summary.all("RunInfos").flat_map(|infos| &infos.children) {
            let text = info.text_at(&["Text"]).trim();
            // xUnit.net announces each failed test here again.
            let is_echo = text.ends_with("[FAIL]") || text.starts_with("Exit code indicates failure: '2'");
            if matches!(info.get("outcome"), "Error" | "Failed" | "Aborted" | "Timeout") && !is_echo {
                report.error("", text);
            }
        }
        if outcome != "Failed" {
            report.stop(|| format!("the outcome of the run is {outcome}"));
        }
        report.expect_a_failure(&format!("the outcome of the run is {outcome}"));
    }
}

/// `UnitTestResult`, `WebTestResult`, `TestResultAggregation` and their kin.
fn is_result(name: &str) -> bool {
    name.ends_with("TestResult") || name == "TestResultAggregation"
}
