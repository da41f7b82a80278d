//! `flakeline run`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Context as _;
use flakeline_core::time::Time;
use flakeline_reports::ReportFile;
use foldhash::HashMap;

use crate::app::{App, Exit};
use crate::checkout::Checkout;
use crate::child::{self, Ended};
use crate::context::{Context, RunFlags};
use crate::job::{self, Job, ReadFlags, real_path};
use crate::tee;
use crate::verdict::{self, GateFlags};

#[derive(clap::Args)]
pub struct Args {
    /// The file, folder or glob where the command writes its reports (repeatable)
    #[arg(long = "report", required_unless_present = "tee", value_name = "GLOB", num_args = 1..)]
    reports: Vec<PathBuf>,
    /// Keep the command's standard output in this file and read it as a report, as `go test` needs
    #[arg(long, value_name = "FILE")]
    tee: Option<PathBuf>,
    /// The command that runs the tests
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    read: ReadFlags,
    #[command(flatten)]
    run: RunFlags,
}

pub fn run(mut args: Args, app: &App) -> anyhow::Result<Exit> {
    args.reports.extend(args.tee.clone());
    // Before the tests, which may change tracked files.
    let checkout = Checkout::find(&app.env);
    let mut context = Context::discover(&args.run, &app.env, &checkout);
    context.id.get_or_insert_with(|| format!("local-{}", Time::from(SystemTime::now()).0));

    let earlier = job::find_each(&args.reports, |_| true)?.files;
    let earlier: HashMap<_, _> = earlier.iter().map(|file| (real_path(file), file.modified)).collect();
    let ended = execute(&args.command, args.tee.as_deref(), app)?;

    // A file is compared with itself and not with a clock, which a mounted volume may not share.
    let is_fresh =
        |file: &ReportFile| earlier.is_empty() || earlier.get(&real_path(file)) != Some(&file.modified);
    let found = job::find_each(&args.reports, is_fresh)?;
    let mut reading = job::read(&found.files, &args.read, Some(ended.exit_code), &checkout, &app.env);
    reading.errors.extend(ended.interrupted);
    let job = Job::new(reading, &found.files, context, &args.run, &checkout);
    verdict::judge(job, Some(ended.exit_code), found.not_found, &args.gate, app)
}

/// With `--json`, standard output is kept for the verdict, and the command's goes to standard error.
fn execute(command: &[OsString], tee: Option<&Path>, app: &App) -> anyhow::Result<Ended> {
    let (program, arguments) = command.split_first().context("give a command after --")?;
    let run = |output: Option<&File>| {
        let ended = child::run(program, arguments, |command| match output.map(File::try_clone) {
            Some(Ok(file)) => _ = command.stdout(file),
            _ if app.json => _ = command.stdout(io::stderr()),
            _ => {}
        });
        ended.with_context(|| format!("cannot run {}", program.display()))
    };
    let Some(path) = tee else { return run(None) };
    let onward: Box<dyn Write + Send> =
        if app.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
    tee::through(path, onward, |file| run(Some(file)))
        .with_context(|| format!("cannot write {}", path.display()))?
}
