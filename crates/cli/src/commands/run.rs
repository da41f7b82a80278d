//! `flakeline run`.

use std::ffi::OsString;
use std::time::SystemTime;

use flakeline_core::time::Time;

use crate::app::{App, Exit};
use crate::checkout::Checkout;
use crate::context::{Context, RunFlags};
use crate::job::{Executed, Executor, Job, ReadFlags, ReportFlags};
use crate::retry::{self, RetryFlags};
use crate::verdict::{self, GateFlags};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("source").args(["reports", "tee"]).required(true).multiple(true))]
pub struct Args {
    #[command(flatten)]
    reports: ReportFlags,
    /// The command that runs the tests
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    retry: RetryFlags,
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

    let executor =
        Executor { reports: &args.reports, read: &args.read, run: Some(&args.run), checkout: &checkout, app };
    let Executed { exit_code, found, reading, .. } =
        retry::execute(&executor, &args.command, &args.retry, &args.gate)?;
    let job = Job::new(reading, &found.files, context, &args.run, &checkout);
    verdict::judge(job, Some(exit_code), found.not_found, &args.gate, app)
}
