//! `run --retries`: runs the failed tests again, and records that as further attempts.

mod command;
mod go;

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Context;
use flakeline_core::retry::merge;
use flakeline_core::upload::{Evidence, Outcome, TestResult, Totals};
use flakeline_reports::{Reading, ReportFile, TEARDOWN};
use tempfile::TempDir;

pub use self::command::TestCommand;
use crate::job::{Executed, Executor};
use crate::output::{self, count};
use crate::verdict::{GateFlags, runner_exit};

/// More would not fit a command line, so everything runs again.
const MAX_TARGETED: usize = 200;

#[derive(clap::Args)]
#[command(next_help_heading = "Retries")]
pub struct RetryFlags {
    /// Run the failed tests again, at most so many times, up to 5
    #[arg(long, value_name = "N", default_value_t, value_parser = clap::value_parser!(u32).range(..=5))]
    retries: u32,
    /// A shell command for that, with {names}, {files}, {suites} or {pattern} in it; needs --ran-all
    #[arg(long, value_name = "TEMPLATE", requires_all = ["retries", "ran_all"])]
    retry_command: Option<String>,
    /// Run the whole command again, so that a test which fails only after others still fails
    #[arg(long, requires = "retries", conflicts_with = "retry_command")]
    retry_whole: bool,
}

/// The first run and its retries, as one run.
pub fn execute(
    executor: &Executor<'_>,
    words: &[OsString],
    flags: &RetryFlags,
    gate: &GateFlags,
) -> anyhow::Result<Executed> {
    if flags.retries == 0 {
        return executor.execute(words);
    }
    let command = TestCommand::of(words, &executor.checkout.root);
    let whole = command.to_the_end();
    let mut run = executor.execute(&whole)?;
    if !is_ordinary(&run, gate) || failed(&run).is_empty() {
        return Ok(run);
    }
    // Kept apart from the checkout, and put back at the end: the first reports are the whole ones.
    let scratch = TempDir::with_prefix("flakeline-")?;
    let kept = keep(&run.found.files, &scratch)?;
    let first_exit_code = run.exit_code;
    for round in 1..=flags.retries {
        let failed = failed(&run);
        let can_target = !flags.retry_whole && can_target(&run, &failed);
        let targeted = match &flags.retry_command {
            _ if !can_target => None,
            Some(template) => Some(vec![command::from_template(template, &failed)?]),
            None => command.only(&failed, &run.reading.results, gate.ran_all, round, scratch.path())?,
        };
        let scope = if targeted.is_some() { "" } else { ", by running the whole command again" };
        output::note(format_args!(
            "retry {round} of {} for {}{scope}",
            flags.retries,
            count(failed.len(), "failed test")
        ));
        let is_whole = targeted.is_none();
        let mut may_go_on = true;
        run.exit_code = 0;
        for words in targeted.unwrap_or_else(|| vec![command.again(round)]) {
            let rerun = executor.execute(&words)?;
            may_go_on = is_ordinary(&rerun, gate);
            absorb(&mut run, rerun, is_whole);
            if !may_go_on {
                break;
            }
        }
        let is_cleared = self::failed(&run).is_empty();
        if !is_cleared && run.exit_code == 0 {
            run.exit_code = first_exit_code;
        }
        if is_cleared || !may_go_on {
            break;
        }
    }
    for (copy, original) in kept {
        if let Err(error) = std::fs::copy(copy, &original) {
            output::warn(format_args!("cannot put {} back: {error}", original.display()));
        }
    }
    Ok(run)
}

/// Whether a pass of these tests alone would show that nothing else is wrong.
fn can_target(run: &Executed, failed: &[&TestResult]) -> bool {
    // pytest charges a shared fixture's teardown to whichever test came last.
    let in_teardown = |test: &&TestResult| evidence(test).any(|it| it.step == TEARDOWN);
    let Reading { stopped_early, is_inconclusive, .. } = &run.reading;
    stopped_early.is_none()
        && !is_inconclusive
        && failed.len() <= MAX_TARGETED
        && !failed.iter().any(in_teardown)
}

fn evidence(test: &TestResult) -> impl Iterator<Item = &Evidence> {
    test.attempts.iter().filter_map(|attempt| attempt.evidence.as_deref())
}

fn failed(run: &Executed) -> Vec<&TestResult> {
    run.reading.results.iter().filter(|result| result.outcome() == Outcome::Failed).collect()
}

/// Whether it ended as a run of tests does. A retry must not paper over a crash or a missing report.
fn is_ordinary(run: &Executed, gate: &GateFlags) -> bool {
    let exit = runner_exit(run.exit_code, &run.reading.runners, Totals::of(&run.reading.results), gate);
    (exit.ordinary || exit.code == 0) && !run.was_interrupted && !run.found.files.is_empty()
}

fn absorb(
    run: &mut Executed,
    Executed { exit_code, reading: mut later, found, .. }: Executed,
    is_whole: bool,
) {
    let reading = &mut run.reading;
    if found.files.is_empty() {
        output::warn("the retry wrote no report, so it clears nothing");
    } else if is_whole {
        reading.stopped_early = None;
    }
    reading.stopped_early = reading.stopped_early.take().or(later.stopped_early);
    later.errors.retain(|error| !reading.errors.contains(error));
    reading.errors.append(&mut later.errors);
    reading.unreadable.append(&mut later.unreadable);
    merge(&mut reading.results, later.results);
    // Tests that only now ran belong to the same runner.
    reading.sources.last_mut().into_iter().for_each(|source| source.results.end = reading.results.len());
    if exit_code != 0 {
        run.exit_code = exit_code;
    }
}

fn keep(files: &[ReportFile], scratch: &TempDir) -> anyhow::Result<Vec<(PathBuf, PathBuf)>> {
    let keep = |(index, file): (usize, &ReportFile)| {
        let copy = scratch.path().join(index.to_string());
        std::fs::copy(&file.path, &copy)
            .with_context(|| format!("cannot keep a copy of {}", file.path.display()))?;
        anyhow::Ok((copy, file.path.clone()))
    };
    files.iter().enumerate().map(keep).collect()
}
