//! `flakeline verify`.

use std::ffi::OsString;

use flakeline_core::api::TestSummary;
use flakeline_core::upload::{Outcome, TestResult};
use flakeline_core::verify::Bar;
use serde_json::json;

use crate::app::{App, Exit};
use crate::checkout::Checkout;
use crate::context::RepoFlag;
use crate::job::{Executed, Executor, ReadFlags, ReportFlags};
use crate::output::{self, count, percent, test_title};
use crate::retry::TestCommand;

#[derive(clap::Args)]
pub struct Args {
    /// An id, or a name that matches one test. It may be new
    test: String,
    /// The command that runs that test
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
    /// The failure rate to rule out, such as 0.05 [default: the test's own, and at most 0.1]
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
    failure_rate: Option<f64>,
    /// Stop after so many passes [default: enough to be 95% sure]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    runs: Option<u32>,
    #[command(flatten)]
    reports: ReportFlags,
    #[command(flatten)]
    repo: RepoFlag,
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    let rate =
        text.strip_suffix('%').map_or(text.parse(), |percent| percent.parse().map(|it: f64| it / 100.0));
    rate.ok().filter(|rate| *rate > 0.0 && *rate < 1.0).ok_or("expected a share such as 0.05 or 5%")
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let known = app.server().and_then(|server| server.find_test(&args.test, &args.repo, &app.env));
    let known =
        known.inspect_err(|error| output::note(format_args!("{error:#}; it is taken as a new test"))).ok();
    let bar = Bar::of(known.as_ref(), args.failure_rate);
    let checkout = Checkout::find(&app.env);
    let command = TestCommand::of(&args.command, &checkout.root).uncached();
    let executor =
        Executor { reports: &args.reports, read: &ReadFlags::default(), run: None, checkout: &checkout, app };
    let has_reports = !args.reports.patterns().is_empty();
    let (runs, mut passes, mut problem) = (args.runs.unwrap_or(bar.needed), 0, None);
    while passes < runs && problem.is_none() {
        output::note(format_args!("run {} of {runs}", passes + 1));
        problem =
            fault_of(&executor.execute(&command)?, has_reports, |it| is_it(it, known.as_ref(), &args.test));
        passes += u32::from(problem.is_none());
    }
    let confidence = if problem.is_some() { 0.0 } else { bar.confidence(passes) };
    let document = json!({"passed": problem.is_none(), "passes": passes, "needed": bar.needed,
        "failure_rate": bar.failure_rate, "confidence": confidence, "problem": problem});
    app.show(&document, |screen| {
        let done = count(passes, "run");
        if let Some(problem) = &problem {
            return screen.line(format_args!("Not verified: after passing {done}, {problem}."));
        }
        let (sure, rate) = (percent(confidence), bar.failure_rate * 100.0);
        screen.line(format_args!(
            "Passed {done} in a row: {sure} sure that it fails less than {rate:.1}% of the time here."
        ));
        if !has_reports {
            screen.line(
                "Only the exit code was read. With --report, each run is checked to have run this test.",
            );
        }
        if known.is_some_and(|test| test.quarantine.is_some()) {
            screen.line("Its lease is released only by passes on trunk.");
        }
    })?;
    Ok(if problem.is_some() { Exit::Blocked } else { Exit::Passed })
}

fn is_it(result: &TestResult, known: Option<&TestSummary>, typed: &str) -> bool {
    match known {
        Some(test) => test.suite == result.suite && test.name == result.name,
        None => {
            let titles =
                [None, result.variant.as_deref()].map(|it| test_title(&result.suite, &result.name, it));
            result.name == typed || titles.iter().any(|title| title == typed)
        }
    }
}

/// Why this run does not count as a pass.
fn fault_of(run: &Executed, has_reports: bool, is_it: impl Fn(&TestResult) -> bool) -> Option<String> {
    let own = || run.reading.results.iter().filter(|result| is_it(result));
    match own().map(TestResult::outcome).max() {
        Some(Outcome::Failed) => Some("it failed".to_owned()),
        Some(Outcome::Flaky) => Some("it passed only on retry".to_owned()),
        _ if run.was_interrupted => Some("it was interrupted".to_owned()),
        _ if run.exit_code != 0 => Some(format!("the command exited {}", run.exit_code)),
        _ if let Some(error) = run.reading.unreadable.first() => {
            Some(format!("a report could not be read: {error}"))
        }
        _ if let Some(error) = run.reading.errors.first() => {
            Some(format!("something failed outside it: {error}"))
        }
        _ if own().any(|result| result.cached) => Some("its result came from a cache".to_owned()),
        None | Some(Outcome::Skipped) if has_reports => {
            Some("the reports do not show that it ran".to_owned())
        }
        _ => None,
    }
}
