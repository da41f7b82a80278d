//! A seeded monorepo's CI history, with the true cause of every failure.
//!
//! ```
//! let plan = flakeline_synth::Plan { tests: 200, changes: 10, ..Default::default() };
//! for job in plan.history() {
//!     assert!(job.failures.iter().all(|failure| failure.result < job.upload.results.len()));
//! }
//! ```

mod catalogue;
mod errors;
mod history;
mod schedule;

use std::time::Duration;

use flakeline_core::Text;
use flakeline_core::time::{DAY, Time};
use flakeline_core::upload::Upload;

pub use crate::history::History;

/// What to generate. The same plan always gives the same history.
#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub repo: Text,
    /// Each variant counts as a test.
    pub tests: usize,
    /// From 1 to 7: Java, Playwright in two browsers, Python, Go, Jest, Rust, .NET. Every run has them all.
    pub jobs: usize,
    pub start: Time,
    /// No run is later than `start` plus this.
    pub span: Duration,
    /// Each change is a pull request of one to three pushes, then a commit on `main`.
    pub changes: usize,
    /// Without them, each change is only its commit on `main`.
    pub pull_requests: bool,
    pub flaky_share: f64,
    /// Each flaky test takes one of these chances of failing. Empty means 0.5% to 30%, log-uniform.
    pub flake_rates: Vec<f64>,
    /// The share of flaky tests that are fixed at some time.
    pub fixed_share: f64,
    /// How many times the runner retries a failed test, in the jobs that retry.
    pub retries: u8,
    /// The first this many jobs retry.
    pub retrying_jobs: usize,
    /// The chance that a red job is run again, at most twice.
    pub rerun_share: f64,
    /// The share of changes that break a test on their pull request.
    pub regression_share: f64,
    /// The share of changes that break a test on `main`, for two to eight commits.
    pub trunk_regression_share: f64,
    /// Whether one of the last changes breaks a test on `main` for good.
    pub ends_broken: bool,
    /// The share of regressions that land in a flaky test.
    pub in_flaky_share: f64,
    /// The share of those that fail exactly as the test's flake does.
    pub usual_way_share: f64,
    /// How many times the database dies, failing a third of one job's suites.
    pub outages: usize,
    /// Stack traces are padded with library frames to about this size.
    pub trace_bytes: usize,
}

impl Default for Plan {
    /// A month of a few thousand tests.
    fn default() -> Self {
        Plan {
            seed: 1,
            repo: "acme/shop".into(),
            tests: 3000,
            jobs: 7,
            start: Time(1_767_225_600_000),
            span: 30 * DAY,
            changes: 150,
            pull_requests: true,
            flaky_share: 0.01,
            flake_rates: Vec::new(),
            fixed_share: 0.25,
            retries: 1,
            retrying_jobs: 2,
            rerun_share: 0.8,
            regression_share: 0.1,
            trunk_regression_share: 0.02,
            ends_broken: false,
            in_flaky_share: 1.0 / 3.0,
            usual_way_share: 0.06,
            outages: 2,
            trace_bytes: 2000,
        }
    }
}

impl Plan {
    /// `runs` commits on `main`, each one job of all the tests: exactly `runs` uploads.
    pub fn trunk_only(tests: usize, runs: usize) -> Self {
        Plan {
            tests,
            jobs: 1,
            changes: runs,
            pull_requests: false,
            rerun_share: 0.0,
            trunk_regression_share: 0.0,
            outages: 0,
            ..Plan::default()
        }
    }

    /// The jobs in order of event time, each made when it is asked for.
    pub fn history(&self) -> History {
        History::new(self.clone())
    }

    pub fn uploads(&self) -> impl Iterator<Item = Upload> + use<> {
        self.history().map(|job| job.upload)
    }
}

/// One job of one run attempt.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub upload: Upload,
    /// One for each result with a failed attempt, including those that passed on a retry.
    pub failures: Vec<Failure>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    /// An index into the upload's results.
    pub result: usize,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    /// `rate` is the test's chance of failing.
    Flake {
        rate: f64,
    },
    Outage,
    Regression(Regression),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Regression {
    pub id: usize,
    pub on_trunk: bool,
    pub in_flaky_test: bool,
    /// It fails with the same error as the test's flake.
    pub usual_way: bool,
}
