//! Readers for the reports that test runners write.
//!
//! [`find`] turns paths and globs into files, and [`read`] turns those into one [`Reading`]. Each
//! format's module only says what its file says; `repeats` decides which repeated names are retries.

mod bazel;
mod ctrf;
mod document;
mod error;
mod fault;
mod find;
mod format;
mod go;
mod jest;
mod json;
mod junit;
mod mask;
mod names;
mod nunit;
mod paths;
mod playwright;
mod repeats;
mod report;
mod runner;
mod summary;
mod testng;
mod text;
mod trx;
mod xml;
mod xunit;

use std::path::{Path, PathBuf};

use flakeline_core::upload::TestResult;
use rayon::prelude::*;

pub use crate::error::{Cause, MAX_DEPTH, MAX_FILE_BYTES, ReadError};
pub use crate::find::{FindError, ReportFile, find};
pub use crate::go::SUBTEST_FAILED;
pub use crate::junit::TEARDOWN;
pub use crate::mask::Mask;
use crate::paths::Paths;
use crate::repeats::FileReport;
pub use crate::runner::Runner;
pub use crate::summary::{MergedTest, Summary};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The user says that a repeated name is a retry.
    pub repeats_are_retries: bool,
    /// The runner's exit code, when it is known.
    pub exit_code: Option<i32>,
    /// The checkout folder, absolute. Paths that are part of a suite's name are made relative to it.
    pub root: PathBuf,
    /// Applied to all evidence and errors, but not to names or paths.
    pub mask: Mask,
}

/// What a set of reports says.
#[derive(Debug, Default)]
pub struct Reading {
    /// One record per case, with its true retries as attempts. Cases that only share a name stay apart.
    /// `file` and attachment paths are as the report gave them, with forward slashes.
    pub results: Vec<TestResult>,
    /// What failed outside any test.
    pub errors: Vec<String>,
    /// The first sign that a runner did not run everything.
    pub stopped_early: Option<String>,
    /// The runner may have failed for a further reason that its report leaves out, such as a coverage threshold.
    pub is_inconclusive: bool,
    /// Files that gave nothing. A run that has any must not pass.
    pub unreadable: Vec<ReadError>,
    pub warnings: Vec<String>,
    /// Sorted, each once.
    pub runners: Vec<Runner>,
    /// The files that were read, in the order of `results`.
    pub sources: Vec<Source>,
    pub green_traces: Vec<GreenTrace>,
}

/// The Playwright trace of a test that passed on its first try.
#[derive(Clone, Debug)]
pub struct GreenTrace {
    pub test: TestResult,
    pub path: String,
}

/// The stretch of [`Reading::results`] that one file began.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub path: PathBuf,
    pub runner: Runner,
    pub results: std::ops::Range<usize>,
}

/// Reads the files in parallel, each as a stream.
pub fn read(files: &[ReportFile], options: &Options) -> Reading {
    let read_one = |file: &ReportFile| {
        let report = format::read_file(&file.path, &mut Paths::new(&options.root, &file.path), &options.mask);
        FileReport::new(&file.path, Some(file.modified), report)
    };
    // A single file is not worth starting threads for.
    let reports = match files {
        [only] => vec![read_one(only)],
        _ => files.par_iter().map(read_one).collect(),
    };
    repeats::combine(reports, options)
}

/// Reads one report from memory. `name` stands for it in messages.
pub fn read_bytes(name: &str, bytes: &[u8], options: &Options) -> Reading {
    let path = Path::new(name);
    let report = format::read(bytes, &mut Paths::new(&options.root, path), &options.mask);
    repeats::combine(vec![FileReport::new(path, None, report)], options)
}
