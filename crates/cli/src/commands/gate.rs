//! `flakeline gate`.

use crate::app::{App, Exit};
use crate::context::RunFlags;
use crate::job::{self, Job, Paths, ReadFlags};
use crate::verdict::{self, GateFlags};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// The runner's exit code, which shows failures that reports do not
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    exit_code: Option<i32>,
    #[command(flatten)]
    gate: GateFlags,
    #[command(flatten)]
    read: ReadFlags,
    #[command(flatten)]
    run: RunFlags,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let found = job::find_each(&args.paths.paths, |_| true)?;
    let job = Job::gather(&found.files, &args.read, &args.run, args.exit_code, &app.env);
    // A runner that failed explains a missing report. Otherwise the path is more likely wrong.
    let is_wrong_path = !found.not_found.is_empty() && args.exit_code.is_none_or(|code| code == 0);
    match verdict::judge(job, args.exit_code, found.not_found, &args.gate, app)? {
        Exit::Blocked if is_wrong_path => Ok(Exit::BadInput),
        exit => Ok(exit),
    }
}
