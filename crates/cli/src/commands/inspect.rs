//! `flakeline inspect`.

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, Outcome};
use flakeline_reports::{MergedTest, Summary};
use serde::Serialize;

use crate::app::{App, Exit};
use crate::checkout::Checkout;
use crate::job::{self, Paths, ReadFlags};
use crate::output::{Screen, brief, count, test_title};

const MOST_SHOWN: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// List every test, not only the first that failed
    #[arg(long)]
    all: bool,
    /// The runner's exit code; 0 shows that a failure followed by a pass was retried
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    exit_code: Option<i32>,
    /// The browser, system or matrix leg
    #[arg(long)]
    variant: Option<Text>,
    #[command(flatten)]
    read: ReadFlags,
}

#[derive(Serialize)]
struct Inspection<'a> {
    summary: Summary,
    tests: Vec<Test<'a>>,
    errors: &'a [String],
    stopped_early: Option<&'a str>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct Test<'a> {
    suite: &'a str,
    name: &'a str,
    variant: Option<Text>,
    outcome: Outcome,
    duration_ms: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<&'a str>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tags: &'a [Text],
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cached: bool,
    /// Of a test in which one failed.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    attempts: &'a [Attempt],
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let files = flakeline_reports::find(&args.paths.paths)?;
    let reading = job::read(&files, &args.read, args.exit_code, None, &Checkout::find(&app.env), &app.env);
    job::refuse_unreadable(&reading.unreadable, "")?;
    let run = flakeline_core::upload::Run { variant: args.variant, ..Default::default() };
    let merged = reading.tests();
    let tests = merged.iter().map(|&MergedTest { result, outcome, .. }| Test {
        suite: &result.suite,
        name: &result.name,
        variant: run.variant_of(result.variant.as_deref()),
        outcome,
        duration_ms: result.duration_ms(),
        file: result.file.as_deref(),
        line: result.line,
        owner: result.owner.as_deref(),
        tags: &result.tags,
        cached: result.cached,
        attempts: if outcome >= Outcome::Flaky { &result.attempts } else { &[] },
    });
    let is_listed = |test: &Test<'_>| app.json || args.all || test.outcome >= Outcome::Flaky;
    let inspection = Inspection {
        summary: Summary::of(&merged),
        tests: tests.filter(is_listed).collect(),
        errors: &reading.errors,
        stopped_early: reading.stopped_early.as_deref(),
        warnings: &reading.warnings,
    };
    let most = if args.all { usize::MAX } else { MOST_SHOWN };
    app.show(&inspection, |screen| write(&inspection, files.len(), most, screen))
}

fn write(inspection: &Inspection<'_>, files: usize, most: usize, screen: &mut Screen) {
    for test in inspection.tests.iter().take(most) {
        let owner = test.owner.map(|owner| format!("  ({owner})")).unwrap_or_default();
        let title = test_title(test.suite, test.name, test.variant.as_deref());
        screen.line(format_args!("{:8} {title}{owner}", test.outcome));
        let evidence = test.attempts.iter().rev().find_map(|attempt| attempt.evidence.as_deref());
        let texts = evidence.into_iter().flat_map(|it| [&it.message, &it.error_type, &it.trace]);
        if let Some(error) = texts.into_iter().find(|text| !text.is_empty()) {
            screen.line(format_args!("{:8} {}", "", brief(error, 160)));
        }
    }
    if inspection.tests.len() > most {
        screen.line(format_args!("and {} more; --all lists every test", inspection.tests.len() - most));
    }
    for error in inspection.errors.iter().take(most) {
        screen.line(format_args!("error    outside any test: {}", brief(error, 300)));
    }
    if let Some(sign) = inspection.stopped_early {
        screen.line(format_args!("stopped  early: {}", brief(sign, 300)));
    }
    let Summary { tests, passed, failed, flaky, skipped, attempts } = inspection.summary;
    let (tests, files, attempts) = (count(tests, "test"), count(files, "report"), count(attempts, "attempt"));
    screen.line(format_args!(
        "{tests} in {files}: {passed} passed, {failed} failed, {flaky} flaky, {skipped} skipped; {attempts}"
    ));
}
