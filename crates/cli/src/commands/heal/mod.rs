//! `flakeline heal`. It prints a patch, and changes no file.

mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::ensure;
use flakeline_core::browser::{ElementState, TraceSummary};
use flakeline_core::upload::{Evidence, Outcome, TestResult};
use flakeline_repair::Diagnosis;
use serde::Serialize;

use self::sources::Patch;
use crate::app::{App, Exit};
use crate::checkout::Checkout;
use crate::context::RunFlags;
use crate::job::greens::Greens;
use crate::job::traces::{self, Artifacts};
use crate::job::{self, ReadFlags};
use crate::output::{self, Screen, count, test_title};

#[derive(clap::Args)]
pub struct Args {
    /// Playwright's reports, or trace.zip files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Only tests whose name has this in it
    #[arg(long, value_name = "TEXT")]
    test: Option<String>,
    /// The trace.zip of a passing run, to compare with (repeatable) [default: what the server has kept]
    #[arg(long, value_name = "FILE")]
    green: Vec<PathBuf>,
    #[command(flatten)]
    run: RunFlags,
}

/// The tests that failed on one locator, with the same answer.
#[derive(Default, Serialize)]
struct Group {
    locator: String,
    element: ElementState,
    /// The most stable first. The patch uses the first.
    replacements: Vec<String>,
    advice: String,
    tests: BTreeSet<String>,
    files: BTreeSet<String>,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let checkout = Checkout::find(&app.env);
    let failures = failures(&args, &checkout, app)?;
    let given: Vec<_> =
        args.green.iter().filter_map(|it| traces::read(it)).flat_map(|it| it.portraits()).collect();
    let greens =
        Greens { run: args.green.is_empty().then_some(&args.run), checkout: &checkout, env: &app.env };
    let kept = greens.of(&Vec::from_iter(failures.iter().map(|(test, _)| test)));

    let (mut patch, mut groups) = (Patch::new(&checkout), BTreeMap::<_, Group>::new());
    for ((test, artifacts), kept) in failures.iter().zip(kept) {
        let (nothing, green) = (Evidence::default(), if kept.is_empty() { &given } else { &kept });
        let evidence = test.attempts.iter().rev().find_map(|it| it.evidence.as_deref()).unwrap_or(&nothing);
        let seen = artifacts.with_scene(evidence, |scene| {
            let diagnosis = scene.diagnose(green);
            (scene.summary(&artifacts.name, &diagnosis), scene.stack(), diagnosis)
        });
        let Some((summary, stack, diagnosis)) = seen.filter(|(.., it)| !it.locator.is_empty()) else {
            continue;
        };
        let group = groups.entry((
            summary.locator.clone(),
            summary.replacements.clone(),
            advice(&summary, &diagnosis),
        ));
        let group = group.or_default();
        group.element = summary.element;
        group.tests.insert(test_title(&test.suite, &test.name, test.variant.as_deref()));
        group
            .files
            .extend(diagnosis.repair.and_then(|repair| patch.add(&repair, &stack, test.file.as_deref())));
    }
    let groups: Vec<_> = groups
        .into_iter()
        .map(|((locator, replacements, advice), it)| Group { locator, replacements, advice, ..it })
        .collect();
    let diff = patch.diff();
    app.show(&serde_json::json!({"locators": groups, "patch": diff}), |screen| write(&groups, screen))?;
    if !app.json {
        output::print_raw(&diff);
    }
    Ok(Exit::Passed)
}

/// Each test that stayed failed, with what its last traced attempt left.
fn failures(args: &Args, checkout: &Checkout, app: &App) -> anyhow::Result<Vec<(TestResult, Artifacts)>> {
    let (traces, reports): (Vec<_>, Vec<_>) =
        args.paths.iter().partition(|it| it.extension().is_some_and(|it| it == "zip"));
    let of_trace = |path: &PathBuf| {
        (
            TestResult { name: path.to_string_lossy().into(), ..TestResult::default() },
            Artifacts::of_trace(path),
        )
    };
    let mut failures: Vec<_> = traces.into_iter().map(of_trace).collect();
    let files = if reports.is_empty() { Vec::new() } else { flakeline_reports::find(&reports)? };
    let reading = job::read(&files, &ReadFlags::default(), None, None, checkout, &app.env);
    job::refuse_unreadable(&reading.unreadable, "")?;
    let mut failed = failures.len();
    for source in &reading.sources {
        let is_wanted = |test: &&TestResult| {
            let title = || test_title(&test.suite, &test.name, test.variant.as_deref());
            test.outcome() == Outcome::Failed && args.test.as_ref().is_none_or(|text| title().contains(text))
        };
        for test in reading.results[source.results.clone()].iter().filter(is_wanted) {
            let mut evidence = test.attempts.iter().rev().filter_map(|it| it.evidence.as_deref());
            let traced =
                evidence.clone().find(|it| it.attachments.iter().any(|it| it.path.ends_with(".zip")));
            let artifacts =
                traced.or_else(|| evidence.next()).and_then(|it| Artifacts::of(it, &source.path, checkout));
            failures.extend(artifacts.map(|it| (test.clone(), it)));
            failed += 1;
        }
    }
    ensure!(failed > 0 || args.test.is_none(), "no failed test has that in its name");
    ensure!(
        failed == 0 || !failures.is_empty(),
        "no failed test left a trace here; set Playwright's `trace` to 'retain-on-failure'"
    );
    Ok(failures)
}

fn advice(summary: &TraceSummary, diagnosis: &Diagnosis) -> String {
    match (&diagnosis.repair, summary.outage(), summary.element) {
        (Some(repair), ..) => format!("it is now {}", repair.element),
        (None, Some(request), _) => format!("likely environment issue, since the trace shows {request}"),
        (None, None, ElementState::Gone) => "likely product bug: nothing on the page is like it".to_owned(),
        (None, None, ElementState::Late | ElementState::Loading) => {
            "a race: the page was not ready".to_owned()
        }
        (None, None, ElementState::Found) => {
            "it still matches, so the failure is about something else".to_owned()
        }
        (None, None, ElementState::Ambiguous) => "it matches several elements".to_owned(),
        (None, None, _) => "there is no snapshot to judge it by".to_owned(),
    }
}

/// As comments, which `git apply` and `patch` pass over.
fn write(groups: &[Group], screen: &mut Screen) {
    if groups.is_empty() {
        screen.line("# No test failed on a locator.");
    }
    for group in groups {
        screen.line(format_args!(
            "# {}, in {}: {}",
            group.locator,
            count(group.tests.len(), "test"),
            group.advice
        ));
        group.tests.iter().for_each(|test| screen.line(format_args!("#   {test}")));
        for (rank, replacement) in (1..).zip(&group.replacements) {
            screen.line(format_args!("#   {rank}. {replacement}"));
        }
        if group.files.is_empty() && !group.replacements.is_empty() {
            screen.line("#   The source does not spell it out, so change it by hand.");
        }
    }
}
