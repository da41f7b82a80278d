//! What one file says, before repeats across files are judged.

use flakeline_core::Text;
use flakeline_core::upload::{Attempt, MAX_MESSAGE_BYTES, TestResult, keep_both_ends};
use smallvec::SmallVec;

use crate::Runner;
use crate::text::clean;

#[derive(Debug, Default)]
pub struct Report {
    pub results: Vec<TestResult>,
    pub errors: Vec<String>,
    pub stopped_early: Option<String>,
    pub runner: Runner,
    /// When the run began, by the report's own clock.
    pub started: Option<jiff::Timestamp>,
}

impl Report {
    /// Records a failure outside any test. `place` is the suite, file or package, if there is one.
    pub fn error(&mut self, place: &str, what: &str) {
        let what = clean(what);
        let mut error = if place.is_empty() { what } else { format!("{}: {what}", clean(place)) };
        keep_both_ends(&mut error, MAX_MESSAGE_BYTES);
        self.errors.push(error);
    }

    /// Adds a further report that the same file holds.
    pub fn absorb(&mut self, mut other: Report) {
        if self.results.is_empty() {
            (self.results, self.runner) = (other.results, other.runner);
        } else {
            self.results.append(&mut other.results);
        }
        self.errors.append(&mut other.errors);
        self.stopped_early = self.stopped_early.take().or(other.stopped_early);
        self.started = self.started.or(other.started);
    }

    pub fn stop(&mut self, sign: impl FnOnce() -> String) {
        self.stopped_early.get_or_insert_with(|| {
            let mut sign = clean(&sign());
            keep_both_ends(&mut sign, MAX_MESSAGE_BYTES);
            sign
        });
    }

    /// A summary that counts failures which the file does not show has lost some.
    pub fn check_header(&mut self, place: &str, claimed: usize, shown: usize) {
        if claimed > shown {
            self.error(place, &format!("the header counts {claimed} failed, but the report shows {shown}"));
        }
    }

    /// Keeps the first start time. One without a zone is read as UTC, which still orders one runner's files.
    pub fn started_at(&mut self, time: &str) {
        let zoneless = || jiff::tz::Offset::UTC.to_timestamp(time.parse().ok()?).ok();
        // Runners write the epoch for a suite that never started.
        let real = |time: &jiff::Timestamp| time.as_second() > 0;
        self.started = self.started.or_else(|| time.parse().ok().or_else(zoneless).filter(real));
    }
}

/// A case that ran once.
pub fn case(suite: Text, name: Text, attempt: Attempt) -> TestResult {
    TestResult { suite, name, attempts: SmallVec::from_buf([attempt]), ..TestResult::default() }
}
