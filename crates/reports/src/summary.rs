//! The view of a reading by test, in which cases that share a name merge and the failure wins.

use std::collections::hash_map::Entry;

use flakeline_core::upload::{Outcome, TestResult};
use foldhash::{HashMap, HashMapExt};
use serde::Serialize;

use crate::Reading;
use crate::repeats::identity;

#[derive(Clone, Copy, Debug)]
pub struct MergedTest<'a> {
    /// The first of the test's records that has its outcome.
    pub result: &'a TestResult,
    pub outcome: Outcome,
    /// Over all of its records.
    pub attempts: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Summary {
    pub tests: usize,
    pub passed: usize,
    pub failed: usize,
    pub flaky: usize,
    pub skipped: usize,
    pub attempts: usize,
}

impl Reading {
    /// Each test once, in the order of first appearance.
    pub fn tests(&self) -> Vec<MergedTest<'_>> {
        let mut tests: Vec<MergedTest<'_>> = Vec::with_capacity(self.results.len());
        let mut places = HashMap::with_capacity(self.results.len());
        for result in &self.results {
            let record = MergedTest { result, outcome: result.outcome(), attempts: result.attempts.len() };
            match places.entry(identity(result)) {
                Entry::Vacant(place) => {
                    place.insert(tests.len());
                    tests.push(record);
                }
                Entry::Occupied(place) => {
                    let test = &mut tests[*place.get()];
                    let worse = if record.outcome > test.outcome { record } else { *test };
                    *test = MergedTest { attempts: test.attempts + record.attempts, ..worse };
                }
            }
        }
        tests
    }
}

impl Summary {
    pub fn of(tests: &[MergedTest<'_>]) -> Summary {
        let mut summary = Summary { tests: tests.len(), ..Summary::default() };
        for test in tests {
            summary.attempts += test.attempts;
            *match test.outcome {
                Outcome::Passed => &mut summary.passed,
                Outcome::Failed => &mut summary.failed,
                Outcome::Flaky => &mut summary.flaky,
                Outcome::Skipped => &mut summary.skipped,
            } += 1;
        }
        summary
    }
}
