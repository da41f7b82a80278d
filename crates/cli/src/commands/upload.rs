//! `flakeline upload`.

use anyhow::{Context, ensure};
use serde_json::json;

use crate::app::{App, Exit};
use crate::context::{NO_REPO, RunFlags};
use crate::job::{self, Job, Paths, ReadFlags};
use crate::output::count;
use crate::server::Sent;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    paths: Paths,
    /// Return once queries and the gate reflect the upload
    #[arg(long)]
    wait: bool,
    /// The runner's exit code; 0 shows that a failure followed by a pass was retried
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    exit_code: Option<i32>,
    /// Print the upload as a line of a history file, and send nothing
    #[arg(long, conflicts_with = "wait")]
    dry_run: bool,
    #[command(flatten)]
    read: ReadFlags,
    #[command(flatten)]
    run: RunFlags,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let files = flakeline_reports::find(&args.paths.paths)?;
    let Job { upload, unreadable, green_traces, .. } =
        Job::gather(&files, &args.read, &args.run, args.exit_code, &app.env);
    job::refuse_unreadable(&unreadable, ", so nothing was sent")?;
    ensure!(!upload.run.repo.is_empty(), NO_REPO);
    if args.dry_run {
        return crate::output::json(&upload).map(|()| Exit::Passed);
    }
    let server = app.server()?;
    let receipts = server.upload(&upload)?;
    job::greens::keep(&upload.run, &green_traces, &app.env);
    let sent = Sent::of(&receipts);
    if args.wait {
        server.wait(&sent).context("the upload is kept, but is not scored yet")?;
    }
    let run = &upload.run;
    let (id, job_run) = (receipts[0].upload, receipts[0].job_run);
    let document = json!({"upload": id, "job_run": job_run, "results": sent.results, "run": run});
    app.show(&document, |screen| {
        let (results, reports) = (count(sent.results, "result"), count(files.len(), "report"));
        screen.line(format_args!(
            "Uploaded {results} from {reports} to {}, as run {} on {}",
            run.repo, run.id, run.branch
        ));
    })
}
