//! How many passes in a row show that a test is fixed, and how sure they make that.

use serde::Serialize;

use crate::api::TestSummary;
use crate::health::passes_needed;
use crate::policy::Rules;

/// What is ruled out for a test that has no failures on record.
const ASSUMED_FAILURE_RATE: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Bar {
    /// How often the test would fail if it were not fixed.
    pub failure_rate: f64,
    pub needed: u32,
}

impl Bar {
    /// A broken test always fails, and may be flaky once repaired, so no rate above the assumed one is used for it.
    pub fn of(test: Option<&TestSummary>, failure_rate: Option<f64>) -> Bar {
        let is_flaky = |test: &&TestSummary| test.recovery.is_some() && test.pass_rate < 1.0;
        let measured = test.filter(is_flaky).map(|test| (1.0 - test.pass_rate).min(ASSUMED_FAILURE_RATE));
        let rate = failure_rate.or(measured).unwrap_or(ASSUMED_FAILURE_RATE);
        let on_trunk = test.and_then(|test| test.recovery).filter(|_| failure_rate.is_none());
        let needed = passes_needed(rate, &Rules::default()).max(on_trunk.map_or(0, |it| it.needed));
        Bar { failure_rate: rate, needed }
    }

    /// The chance that the test, unfixed, would have failed at least once in so many runs.
    pub fn confidence(self, passes: u32) -> f64 {
        1.0 - (1.0 - self.failure_rate).powf(passes.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_passes_needed_make_it_95_percent_sure() {
        for (rate, needed) in [(None, 29), (Some(0.05), 59), (Some(0.9), 10)] {
            let bar = Bar::of(None, rate);
            assert_eq!(bar.needed, needed);
            assert!(bar.confidence(needed) >= 0.95 && bar.confidence(0) == 0.0);
        }
    }
}
