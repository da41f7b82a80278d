use serde::Deserialize;

use crate::{Error, require};

/// The rules look back a month, to tell which tests are gone.
const FEWEST_DAYS: u32 = 35;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// How long results, failures and verdicts are kept after their upload. Zero keeps them for ever.
    pub days: u32,
}

impl Default for Retention {
    fn default() -> Self {
        Retention { days: 400 }
    }
}

impl Retention {
    pub(crate) fn check(&self) -> Result<(), Error> {
        require(
            self.days == 0 || (FEWEST_DAYS..=10_000).contains(&self.days),
            "retention.days",
            "expected 0, or from 35 to 10000",
        )
    }
}
