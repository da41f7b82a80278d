//! TestNG's `testng-results.xml`. A `<test>` is a variant, since one class may run under several.

use std::io::BufRead;

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence, TestResult};
use foldhash::HashMap;

use crate::Runner;
use crate::error::Cause;
use crate::fault::Fault;
use crate::report::{self, Report};
use crate::text::{count, decimal, join, millis, pattern};
use crate::xml::{Element, Xml};

struct TestNg<'a, R> {
    xml: &'a mut Xml<R>,
    report: &'a mut Report,
    variant: Option<Text>,
    /// The groups of each method, by its class and then its name.
    groups: HashMap<Text, HashMap<Text, Vec<Text>>>,
}

/// The methods of one class. Rows of a data provider share a name, so a retry is matched by its arguments.
#[derive(Default)]
struct Class {
    name: Text,
    /// Attempts that were retried, waiting for their last one.
    retried: HashMap<Call, Vec<Attempt>>,
    /// Where the latest record of each call is.
    recorded: HashMap<Call, usize>,
}

/// A method's name, and its instance and arguments.
type Call = (Text, String);

pub fn read<R: BufRead>(xml: &mut Xml<R>, report: &mut Report) -> Result<(), Cause> {
    report.runner = Runner::TestNg;
    let claimed = count(&xml.attribute("failed")?);
    TestNg { xml, report, variant: None, groups: HashMap::default() }.children()?;
    report.check_header("", claimed, report.failures_from(0) + report.errors.len());
    Ok(())
}

impl<R: BufRead> TestNg<'_, R> {
    fn children(&mut self) -> Result<(), Cause> {
        while self.xml.child()? {
            match self.xml.name() {
                "class" => self.class()?,
                "group" => self.group()?,
                "test" => {
                    let [name, started] = self.xml.pick(["name", "started-at"])?;
                    self.report.started_at(started.split(' ').next().unwrap_or_default());
                    self.variant = Some(name).filter(|name| !is_default_name(name));
                    self.children()?;
                }
                _ => self.children()?,
            }
        }
        Ok(())
    }

    fn group(&mut self) -> Result<(), Cause> {
        let group = self.xml.attribute("name")?;
        while self.xml.child()? {
            let [class, method] = self.xml.pick(["class", "name"])?;
            let groups = self.groups.entry(class).or_default().entry(method).or_default();
            if groups.last() != Some(&group) {
                groups.push(group.clone());
            }
            self.xml.skip()?;
        }
        Ok(())
    }

    fn class(&mut self) -> Result<(), Cause> {
        let mut class = Class { name: self.xml.attribute("name")?, ..Class::default() };
        while self.xml.child()? {
            if self.xml.name() == "test-method" { self.method(&mut class)? } else { self.xml.skip()? }
        }
        // Old versions list methods in no order, so an attempt may follow the one that retried it.
        let mut left: Vec<_> = class.retried.into_iter().collect();
        left.sort_by(|a, b| a.0.cmp(&b.0));
        for (call, attempts) in left {
            match class.recorded.get(&call) {
                Some(&place) => drop(self.report.results[place].attempts.splice(0..0, attempts)),
                None => self.record(&class.name, call.0, attempts),
            }
        }
        Ok(())
    }

    fn method(&mut self, class: &mut Class) -> Result<(), Cause> {
        let [name, status, duration, is_config, retried, instance] =
            self.xml.pick(["name", "status", "duration-ms", "is-config", "retried", "test-instance-name"])?;
        let body = self.xml.body()?;
        let (duration_ms, retried) = (millis(decimal(&duration)), retried == "true");
        let outcome = match &*status {
            "PASS" => AttemptOutcome::Passed,
            "SKIP" if !retried => AttemptOutcome::Skipped,
            _ => AttemptOutcome::Failed,
        };
        if is_config == "true" {
            if outcome == AttemptOutcome::Failed {
                self.report.error(&format!("{}.{name}", class.name), &fault_of(&body).headline());
            }
            return Ok(());
        }
        if body.text_at(&["exception", "message"]).contains("depends on not successfully finished") {
            self.report
                .stop(|| format!("TestNG skipped {}.{name}, which depends on a failed test", class.name));
        }
        let attempt = if outcome == AttemptOutcome::Failed {
            let lines = body.all("reporter-output").flat_map(|output| &output.children);
            let output = join(lines.map(|line| line.text.trim()), "\n");
            self.report.failed(duration_ms, vec![fault_of(&body)], Evidence { output, ..Evidence::default() })
        } else {
            Attempt::bare(outcome, duration_ms)
        };
        let call = (name.clone(), arguments(&instance, &body));
        if retried {
            class.retried.entry(call).or_default().push(attempt);
        } else {
            let earlier = class.retried.remove(&call).unwrap_or_default();
            class.recorded.insert(call, self.report.results.len());
            self.record(&class.name, name, earlier.into_iter().chain([attempt]));
        }
        Ok(())
    }

    fn record(&mut self, class: &Text, name: Text, attempts: impl IntoIterator<Item = Attempt>) {
        let groups = self.groups.get(class).and_then(|methods| methods.get(&name));
        self.report.results.push(TestResult {
            variant: self.variant.clone(),
            tags: groups.cloned().unwrap_or_default(),
            attempts: attempts.into_iter().collect(),
            ..report::case(class.clone(), name, Attempt::bare(AttemptOutcome::Skipped, 0))
        });
    }
}

/// The names that build tools and IDEs give a `<test>` when there is no `testng.xml`.
fn is_default_name(name: &str) -> bool {
    let tool = name.strip_suffix(" test").unwrap_or(name);
    matches!(tool, "" | "Default" | "Command line" | "Surefire" | "Gradle" | "Ant")
}

/// Without identity hashes, since a data provider makes its objects anew for a retry.
fn arguments(instance: &str, method: &Element) -> String {
    let values =
        method.all("params").flat_map(|params| &params.children).map(|it| it.text_at(&["value"]).trim());
    let call = join(std::iter::once(instance).chain(values), "\n");
    if call.contains('@') { pattern!(r"@[0-9a-f]{4,8}\b").replace_all(&call, "").into_owned() } else { call }
}

fn fault_of(method: &Element) -> Fault {
    let Some(exception) = method.all("exception").next() else { return Fault::default() };
    let trace = ["full-stacktrace", "short-stacktrace"].map(|name| exception.text_at(&[name]).trim());
    let trace = trace.into_iter().find(|trace| !trace.is_empty()).unwrap_or_default();
    Fault::new(exception.get("class"), exception.text_at(&["message"]), trace)
}
