//! The XML of NUnit 3 and 4.

use std::io::BufRead;

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence};

use crate::Runner;
use crate::error::Cause;
use crate::fault::{self, Fault};
use crate::report::{self, Report};
use crate::text::{count, seconds, set_if_changed};
use crate::xml::{Element, Xml};

struct Nunit<'a, R> {
    xml: &'a mut Xml<R>,
    report: &'a mut Report,
    fixture: Text,
    /// The categories of the open suites.
    categories: Vec<Text>,
    failures_shown: usize,
    stops_on_error: bool,
}

pub fn read<R: BufRead>(xml: &mut Xml<R>, report: &mut Report) -> Result<(), Cause> {
    report.runner = Runner::Nunit;
    let mut nunit = Nunit {
        xml,
        report,
        fixture: Text::default(),
        categories: Vec::new(),
        failures_shown: 0,
        stops_on_error: false,
    };
    nunit.suite()?;
    if nunit.stops_on_error && nunit.failures_shown > 0 {
        report.stop(|| "NUnit ran with --stoponerror".into());
    }
    Ok(())
}

impl<R: BufRead> Nunit<'_, R> {
    /// A `test-run` or `test-suite`.
    fn suite(&mut self) -> Result<(), Cause> {
        let mut suite = self.xml.head()?;
        self.report.started_at(suite.get("start-time"));
        let (shown, errors, categories) =
            (self.failures_shown, self.report.errors.len(), self.categories.len());
        self.children(&mut suite)?;
        self.categories.truncate(categories);
        let (shown, label) = (self.failures_shown - shown, suite.get("label"));
        let is_file = matches!(suite.get("type"), "Assembly" | "Project");
        let place = suite.get(if is_file { "name" } else { "fullname" });
        if label == "Cancelled" {
            self.report.stop(|| "NUnit's run was cancelled".into());
        }
        if outcome_of(suite.get("result"), label) == AttemptOutcome::Failed && suite.has("result") {
            let fault = fault_of(&suite);
            // A suite also fails for its children, and for its parent's setup.
            let is_own =
                matches!(suite.get("site"), "SetUp" | "TearDown") || fault.message.contains("TearDown : ");
            if is_own || shown == 0 && self.report.errors.len() == errors && suite.get("site") != "Parent" {
                self.report.error(place, &fault.headline());
            }
        }
        if self.report.errors.len() == errors {
            self.report.check_header(place, count(suite.get("failed")), shown);
        }
        Ok(())
    }

    fn children(&mut self, suite: &mut Element) -> Result<(), Cause> {
        while self.xml.child()? {
            match self.xml.name() {
                "test-case" => self.case()?,
                "test-suite" => self.suite()?,
                "failure" | "reason" => suite.children.push(self.xml.element()?),
                "properties" => self.categories.extend(categories(&self.xml.element()?)),
                "setting" => {
                    let setting = self.xml.element()?;
                    self.stops_on_error |=
                        setting.get("name") == "StopOnError" && setting.get("value") == "True";
                }
                _ => self.children(suite)?,
            }
        }
        Ok(())
    }

    fn case(&mut self) -> Result<(), Cause> {
        let [name, full_name, class, result, label, duration] =
            self.xml.pick(["name", "fullname", "classname", "result", "label", "duration"])?;
        // The full name has the arguments of a parameterised fixture, which the class lacks.
        let fixture = full_name.strip_suffix(name.as_str()).and_then(|fixture| fixture.strip_suffix('.'));
        set_if_changed(&mut self.fixture, fixture.unwrap_or(&class));
        let body = self.xml.body()?;
        if label == "Cancelled" {
            self.report.stop(|| format!("NUnit's run was cancelled during {name}"));
        }
        let attempt = match outcome_of(&result, &label) {
            AttemptOutcome::Failed => {
                self.failures_shown += 1;
                let files = body.all("attachments").flat_map(|files| &files.children);
                let evidence = Evidence {
                    output: body.text_at(&["output"]).into(),
                    attachments: files
                        .map(|file| fault::attachment("", file.text_at(&["filePath"])))
                        .collect(),
                    ..Evidence::default()
                };
                self.report.failed(seconds(&duration), vec![fault_of(&body)], evidence)
            }
            outcome => Attempt::bare(outcome, seconds(&duration)),
        };
        let mut case = report::case(self.fixture.clone(), name, attempt);
        case.tags =
            self.categories.iter().cloned().chain(body.all("properties").flat_map(categories)).collect();
        self.report.results.push(case);
        Ok(())
    }
}

fn outcome_of(result: &str, label: &str) -> AttemptOutcome {
    match result {
        _ if matches!(label, "Error" | "Invalid" | "Cancelled") => AttemptOutcome::Failed,
        "Passed" | "Warning" => AttemptOutcome::Passed,
        "Skipped" | "Inconclusive" => AttemptOutcome::Skipped,
        _ => AttemptOutcome::Failed,
    }
}

fn fault_of(element: &Element) -> Fault {
    let kind = if element.all("failure").next().is_some() { "failure" } else { "reason" };
    let part = |name| element.text_at(&[kind, name]);
    Fault::new("", part("message"), part("stack-trace")).with_type_from_message()
}

fn categories(properties: &Element) -> impl Iterator<Item = Text> {
    let categories = properties.all("property").filter(|property| property.get("name") == "Category");
    categories.map(|category| category.get("value").into())
}
