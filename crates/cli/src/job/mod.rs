//! From a job's report files to what it uploads.

mod execute;
mod found;
pub mod greens;
mod prepare;
mod scrub;
pub mod traces;

use std::path::PathBuf;
use std::sync::Arc;

use flakeline_core::id::hash_parts;
use flakeline_core::time::Time;
use flakeline_core::upload::{Outcome, Upload};
use flakeline_reports::{GreenTrace, Mask, Options, Reading, ReportFile, Runner};

pub use self::execute::{Executed, Executor, ReportFlags};
pub use self::found::find_each;
use self::greens::Greens;
use self::scrub::Scrubber;
use crate::checkout::Checkout;
use crate::context::{Context, RunFlags};
use crate::env::Env;
use crate::output;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reports")]
pub struct ReadFlags {
    /// What a name that is repeated in the reports means
    #[arg(long, value_enum, default_value_t)]
    pub repeats: Repeats,
    /// Where CI keeps the checkout's files, to link attachments; {path} stands for the file
    #[arg(long, value_name = "URL")]
    pub artifact_url: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Repeats {
    /// A retry only where the format or a zero exit code says so
    #[default]
    Auto,
    /// Always a retry
    Retries,
}

/// The reports that a command is given.
#[derive(clap::Args)]
pub struct Paths {
    /// Report files, folders or globs; the format is recognised from the content
    #[arg(required = true, value_name = "PATH")]
    pub paths: Vec<PathBuf>,
}

/// Reads reports, and gives their results files and owners. No secret is left in what it returns.
/// With a `run`, failed locators are compared with the snapshots that the server has kept.
pub fn read(
    files: &[ReportFile],
    flags: &ReadFlags,
    exit_code: Option<i32>,
    run: Option<&RunFlags>,
    checkout: &Checkout,
    env: &Env,
) -> Reading {
    let repeats_are_retries = flags.repeats == Repeats::Retries;
    let scrubber = Arc::new(Scrubber::new(checkout, env));
    let for_readers = Arc::clone(&scrubber);
    let mask = Mask::new(move |text| for_readers.text(text));
    let options = Options { repeats_are_retries, exit_code, root: checkout.root.clone(), mask };
    let mut reading = flakeline_reports::read(files, &options);
    prepare::prepare(&mut reading, flags, checkout, env);
    traces::summarise(&mut reading, checkout, &Greens { run, checkout, env }, &scrubber);
    scrubber.names(&mut reading.results);
    reading.warnings.iter_mut().for_each(|warning| scrubber.text(warning));
    reading.warnings.iter().for_each(output::warn);
    reading
}

pub struct Job {
    pub upload: Upload,
    /// Reports that could not be read, each with its cause.
    pub unreadable: Vec<String>,
    /// Those that reported a failure, or all where none did.
    pub runners: Vec<Runner>,
    pub green_traces: Vec<GreenTrace>,
}

impl Job {
    /// Reads the reports while git is asked about the run.
    pub fn gather(
        files: &[ReportFile],
        read: &ReadFlags,
        run: &RunFlags,
        exit_code: Option<i32>,
        env: &Env,
    ) -> Job {
        let checkout = Checkout::find(env);
        let (reading, context) = std::thread::scope(|scope| {
            let context = scope.spawn(|| Context::discover(run, env, &checkout));
            (
                self::read(files, read, exit_code, Some(run), &checkout, env),
                context.join().expect("it does not panic"),
            )
        });
        Job::new(reading, files, context, run, &checkout)
    }

    pub fn new(
        reading: Reading,
        files: &[ReportFile],
        mut context: Context,
        flags: &RunFlags,
        checkout: &Checkout,
    ) -> Job {
        let Reading {
            results, errors, stopped_early, unreadable, sources, mut runners, green_traces, ..
        } = reading;
        let failed = |range: &std::ops::Range<usize>, worst: Outcome| {
            results[range.clone()].iter().any(|result| result.outcome() >= worst)
        };
        if failed(&(0..results.len()), Outcome::Flaky) {
            context.fetch_changed_files(checkout);
            let failing = sources.iter().filter(|source| failed(&source.results, Outcome::Failed));
            runners = failing.map(|source| source.runner).collect();
        }
        let written_at =
            files.iter().map(|file| file.modified).max().unwrap_or_else(std::time::SystemTime::now);
        let content_id = || {
            let hashes = results.iter().map(|result| {
                let course = [result.outcome() as u32, result.duration_ms()].map(u32::to_le_bytes);
                hash_parts(&[result.suite.as_bytes(), result.name.as_bytes(), course.as_flattened()])
            });
            format!("local-{:016x}", hashes.fold(0, u64::wrapping_add))
        };
        let run = context.into_run(flags, Time::from(written_at), content_id);
        Job {
            upload: Upload { run, results, errors, stopped_early, whole: None },
            unreadable: unreadable.iter().map(ToString::to_string).collect(),
            runners,
            green_traces,
        }
    }
}

/// Names each report that could not be read, and then fails.
pub fn refuse_unreadable(unreadable: &[impl std::fmt::Display], consequence: &str) -> anyhow::Result<()> {
    unreadable.iter().for_each(output::note);
    anyhow::ensure!(
        unreadable.is_empty(),
        "{} could not be read{consequence}",
        output::count(unreadable.len(), "report")
    );
    Ok(())
}
