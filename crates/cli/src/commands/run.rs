//! `flakeline run`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use anyhow::Context as _;
use flakeline_core::time::Time;
use flakeline_reports::ReportFile;
use foldhash::HashMap;

use crate::app::{App, Exit};
use crate::checkout::Checkout;
use crate::child;
use crate::context::{Context, RunFlags};
use crate::job::{self, Job, ReadFlags, real_path};
use crate::verdict::{self, GateFlags};

#[derive(clap::Args)]
pub struct Args {
    /// The file, folder or glob where the command writes its reports (repeatable)
    #[arg(long = "report", required = true, value_name = "GLOB", num_args = 1..)]
    reports: Vec<PathBuf>,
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

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    // Before the tests, which may change tracked files.
    let checkout = Checkout::find(&app.env);
    let mut context = Context::discover(&args.run, &app.env, &checkout);
    context.id.get_or_insert_with(|| format!("local-{}", Time::from(SystemTime::now()).0));

    let earlier = job::find_each(&args.reports, |_| true)?.files;
    let earlier: HashMap<_, _> = earlier.iter().map(|file| (real_path(file), file.modified)).collect();
    let (program, arguments) = args.command.split_first().context("give a command after --")?;
    let ended = child::run(program, arguments, |command| {
        if app.json {
            command.stdout(std::io::stderr());
        }
    });
    let ended = ended.with_context(|| format!("cannot run {}", program.display()))?;

    // A file is compared with itself and not with a clock, which a mounted volume may not share.
    let is_fresh =
        |file: &ReportFile| earlier.is_empty() || earlier.get(&real_path(file)) != Some(&file.modified);
    let found = job::find_each(&args.reports, is_fresh)?;
    let mut reading = job::read(&found.files, &args.read, Some(ended.exit_code), &checkout, &app.env);
    reading.errors.extend(ended.interrupted);
    let job = Job::new(reading, &found.files, context, &args.run, &checkout);
    verdict::judge(job, Some(ended.exit_code), found.not_found, &args.gate, app)
}
