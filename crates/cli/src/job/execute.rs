//! Runs a test command, and reads the reports that it wrote.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context as _;
use flakeline_reports::{Reading, ReportFile};
use foldhash::HashMap;

use super::found::{Found, find_each, real_path};
use super::{ReadFlags, read};
use crate::app::App;
use crate::checkout::Checkout;
use crate::child::{self, Ended};
use crate::context::RunFlags;
use crate::tee;

#[derive(clap::Args)]
pub struct ReportFlags {
    /// The file, folder or glob where the command writes its reports (repeatable)
    #[arg(long = "report", value_name = "GLOB", num_args = 1..)]
    reports: Vec<PathBuf>,
    /// Keep the command's standard output in this file and read it as a report, as `go test` needs
    #[arg(long, value_name = "FILE")]
    tee: Option<PathBuf>,
}

impl ReportFlags {
    pub fn patterns(&self) -> Vec<PathBuf> {
        self.reports.iter().chain(&self.tee).cloned().collect()
    }
}

pub struct Executor<'a> {
    pub reports: &'a ReportFlags,
    pub read: &'a ReadFlags,
    pub run: Option<&'a RunFlags>,
    pub checkout: &'a Checkout,
    pub app: &'a App,
}

pub struct Executed {
    pub exit_code: i32,
    pub was_interrupted: bool,
    pub found: Found,
    pub reading: Reading,
}

impl Executor<'_> {
    pub fn execute(&self, command: &[OsString]) -> anyhow::Result<Executed> {
        let patterns = self.reports.patterns();
        let earlier = find_each(&patterns, |_| true)?.files;
        let earlier: HashMap<_, _> = earlier.iter().map(|file| (real_path(file), file.modified)).collect();
        let Ended { exit_code, interrupted } = self.spawn(command)?;

        // A file is compared with itself and not with a clock, which a mounted volume may not share.
        let is_fresh =
            |file: &ReportFile| earlier.is_empty() || earlier.get(&real_path(file)) != Some(&file.modified);
        let found = find_each(&patterns, is_fresh)?;
        let mut reading =
            read(&found.files, self.read, Some(exit_code), self.run, self.checkout, &self.app.env);
        let was_interrupted = interrupted.is_some();
        reading.errors.extend(interrupted);
        Ok(Executed { exit_code, was_interrupted, found, reading })
    }

    /// With `--json`, standard output is kept for the verdict, and the command's goes to standard error.
    fn spawn(&self, command: &[OsString]) -> anyhow::Result<Ended> {
        let (program, arguments) = command.split_first().context("give a command after --")?;
        let run = |output: Option<&File>| {
            let ended = child::run(program, arguments, |command| match output.map(File::try_clone) {
                Some(Ok(file)) => _ = command.stdout(file),
                _ if self.app.json => _ = command.stdout(io::stderr()),
                _ => {}
            });
            ended.with_context(|| format!("cannot run {}", program.display()))
        };
        let Some(path) = &self.reports.tee else { return run(None) };
        let onward: Box<dyn Write + Send> =
            if self.app.json { Box::new(io::stderr()) } else { Box::new(io::stdout()) };
        tee::through(path, onward, |file| run(Some(file)))
            .with_context(|| format!("cannot write {}", path.display()))?
    }
}
