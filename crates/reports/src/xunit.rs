//! The XML of xUnit.net, versions 1 to 3.

use std::io::BufRead;

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence};

use crate::Runner;
use crate::error::Cause;
use crate::fault::Fault;
use crate::paths::forward;
use crate::report::{self, Report};
use crate::text::{count, join, seconds, set_if_changed};
use crate::xml::{Element, Xml};

struct Xunit<'a, R> {
    xml: &'a mut Xml<R>,
    report: &'a mut Report,
    class: Text,
}

pub fn read<R: BufRead>(xml: &mut Xml<R>, report: &mut Report) -> Result<(), Cause> {
    report.runner = Runner::Xunit;
    let is_assembly = xml.name() == "assembly";
    let mut xunit = Xunit { xml, report, class: Text::default() };
    if is_assembly { xunit.assembly() } else { xunit.children() }
}

/// Maven's assembly descriptors and Windows manifests have a root of the same name.
pub fn is_assembly(root: &Element) -> bool {
    root.has("total") || root.has("test-framework") || root.has("run-date")
}

impl<R: BufRead> Xunit<'_, R> {
    fn assembly(&mut self) -> Result<(), Cause> {
        let head = self.xml.head()?;
        self.report.started_at(head.get("start-rtf"));
        self.report.started_at(&join([head.get("run-date"), head.get("run-time")], "T"));
        let (first, errors_before) = (self.report.results.len(), self.report.errors.len());
        self.children()?;
        let shown = self.report.failures_from(first) + self.report.errors.len() - errors_before;
        let file = head.get("name").rsplit(['/', '\\']).next().unwrap_or_default();
        self.report.check_header(file, count(head.get("failed")) + count(head.get("errors")), shown);
        Ok(())
    }

    fn children(&mut self) -> Result<(), Cause> {
        while self.xml.child()? {
            match self.xml.name() {
                "assembly" => self.assembly()?,
                "test" => self.test()?,
                // A failed cleanup, or a crash.
                "error" => {
                    let error = self.xml.element()?;
                    let fault = error.all("failure").map(fault_of).next().unwrap_or_default();
                    self.report.error(&join([error.get("type"), error.get("name")], " "), &fault.headline());
                }
                // Version 1 puts a fixture's failure in its class.
                "failure" => self.report.error("", &fault_of(&self.xml.element()?).headline()),
                _ => self.children()?,
            }
        }
        Ok(())
    }

    fn test(&mut self) -> Result<(), Cause> {
        let [name, class, result, time, file, line] =
            self.xml.pick(["name", "type", "result", "time", "source-file", "source-line"])?;
        let body = self.xml.body()?;
        let faults: Vec<Fault> = body.all("failure").map(fault_of).collect();
        let attempt = match &*result {
            "Pass" if faults.is_empty() => Attempt::bare(AttemptOutcome::Passed, seconds(&time)),
            "Skip" | "NotRun" => Attempt::bare(AttemptOutcome::Skipped, seconds(&time)),
            _ => {
                let evidence = Evidence { output: body.text_at(&["output"]).into(), ..Evidence::default() };
                self.report.failed(seconds(&time), faults, evidence)
            }
        };
        set_if_changed(&mut self.class, &class);
        let mut case = report::case(self.class.clone(), report::name_within(&class, &name), attempt);
        case.file = (!file.is_empty()).then(|| forward(&file).into());
        case.line = line.parse().ok();
        let tag = |one: &Element| match one.get("name") {
            "Category" => one.get("value").into(),
            name => smol_str::format_smolstr!("{name}={}", one.get("value")),
        };
        case.tags = body.all("traits").flat_map(|traits| &traits.children).map(tag).collect();
        self.report.results.push(case);
        Ok(())
    }
}

fn fault_of(failure: &Element) -> Fault {
    let part = |name| failure.text_at(&[name]);
    Fault::new(failure.get("exception-type"), part("message"), part("stack-trace")).with_type_from_message()
}
