//! A test's last executions on trunk, and the rates that follow from them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::upload::Outcome;

/// The rolling pass rate covers so many executions.
pub const WINDOW: usize = 50;

/// A letter for each execution, oldest first: `p` passed, `r` passed on retry, `f` failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Recent(pub String);

impl FromIterator<Outcome> for Recent {
    fn from_iter<I: IntoIterator<Item = Outcome>>(outcomes: I) -> Self {
        let letter = |outcome| match outcome {
            Outcome::Skipped => None,
            Outcome::Passed => Some('p'),
            Outcome::Flaky => Some('r'),
            Outcome::Failed => Some('f'),
        };
        Recent(outcomes.into_iter().filter_map(letter).collect())
    }
}

impl Recent {
    /// Of a test that has passed `executions` times and not failed lately.
    pub fn clean(executions: u64) -> Recent {
        Recent("p".repeat(executions.min(WINDOW as u64) as usize))
    }

    pub fn push_pass(&mut self) {
        if self.0.len() >= WINDOW {
            self.0.remove(0);
        }
        self.0.push('p');
    }

    pub fn outcomes(&self) -> impl DoubleEndedIterator<Item = Outcome> + Clone {
        self.0.bytes().map(|letter| match letter {
            b'p' => Outcome::Passed,
            b'r' => Outcome::Flaky,
            _ => Outcome::Failed,
        })
    }

    pub fn has_failures(&self) -> bool {
        self.outcomes().any(|outcome| outcome != Outcome::Passed)
    }

    /// The share that passed on the first try; 1 when there are none.
    pub fn pass_rate(&self) -> f64 {
        let passes = self.outcomes().filter(|&outcome| outcome == Outcome::Passed).count();
        if self.0.is_empty() { 1.0 } else { passes as f64 / self.0.len() as f64 }
    }

    /// Wilson's 95% interval for the pass rate.
    pub fn interval(&self) -> [f64; 2] {
        const Z: f64 = 1.96;
        if self.0.is_empty() {
            return [0.0, 1.0];
        }
        let (n, rate) = (self.0.len() as f64, self.pass_rate());
        let margin = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
        [-margin, margin]
            .map(|margin| ((rate + Z * Z / (2.0 * n) + margin) / (1.0 + Z * Z / n)).clamp(0.0, 1.0))
    }

    /// How often an execution's first try ended otherwise than the one before.
    pub fn flip_rate(&self) -> f64 {
        let pairs = self.0.as_bytes().windows(2);
        let flips = pairs.clone().filter(|pair| (pair[0] == b'p') != (pair[1] == b'p')).count();
        flips as f64 / pairs.len().max(1) as f64
    }
}
