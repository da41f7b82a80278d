//! Results in columns. Nearly every result is a plain pass, and here one costs five bytes beside its name.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::lineup::{Lineup, Opened, damaged};
use crate::suite::Suite;
use crate::upload::{Outcome, TestResult};
use crate::wire::Malformed;

/// Results of one shard, few enough for a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Section {
    pub lineup: Lineup,
    /// A byte a case: 0 passed, 1 flaky, 2 failed, 3 skipped, 4 replayed from a cache.
    #[serde(with = "serde_bytes")]
    pub outcomes: Vec<u8>,
    /// Milliseconds, four little-endian bytes a case.
    #[serde(with = "serde_bytes")]
    pub durations: Vec<u8>,
}

/// A byte of [`Section::outcomes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub u8);

impl Code {
    pub const PASSED: Code = Code(0);
    pub const FLAKY: Code = Code(1);
    pub const FAILED: Code = Code(2);
    pub const SKIPPED: Code = Code(3);
    pub const CACHED: Code = Code(4);

    pub fn of(result: &TestResult) -> Code {
        match result.outcome() {
            Outcome::Skipped => Code::SKIPPED,
            _ if result.cached => Code::CACHED,
            Outcome::Passed => Code::PASSED,
            Outcome::Flaky => Code::FLAKY,
            Outcome::Failed => Code::FAILED,
        }
    }

    pub fn is_execution(self) -> bool {
        self.0 <= Code::FAILED.0
    }

    pub fn has_failure(self) -> bool {
        self == Code::FLAKY || self == Code::FAILED
    }
}

impl Section {
    /// Its lineup, if the columns agree with it.
    pub fn open(&self) -> Result<Arc<Opened>, Malformed> {
        let opened = self.lineup.open()?;
        let is_whole = self.outcomes.len() == opened.cases
            && self.durations.len() == opened.cases * 4
            && self.outcomes.iter().copied().max() <= Some(Code::CACHED.0);
        if is_whole { Ok(opened) } else { Err(damaged()) }
    }

    pub fn codes(&self) -> impl Iterator<Item = Code> {
        self.codes_in(0..self.outcomes.len())
    }

    pub fn codes_in(&self, cases: Range<usize>) -> impl Iterator<Item = Code> {
        self.outcomes[cases].iter().map(|&code| Code(code))
    }

    pub fn durations_ms(&self) -> impl Iterator<Item = u32> {
        self.durations.as_chunks().0.iter().map(|&number| u32::from_le_bytes(number))
    }

    /// About how many bytes it encodes to.
    pub fn weight(&self) -> usize {
        self.lineup.as_bytes().len() + self.outcomes.len() + self.durations.len()
    }
}

impl Opened {
    /// Each suite, with the places of its cases in the section's columns.
    pub fn spans(&self) -> impl Iterator<Item = (&Suite, Range<usize>)> {
        self.suites.iter().scan(0, |end, suite| {
            let start = std::mem::replace(end, *end + suite.lines.len());
            Some((suite, start..*end))
        })
    }
}
