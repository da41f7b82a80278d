//! What a Playwright error says: which call failed, and what its locator found.

use crate::locator::{self, Locator};
use crate::pattern;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Complaint {
    /// The error's first line.
    pub headline: String,
    /// The action, such as `click`, or `expect` for an assertion.
    pub action: String,
    pub locator: Option<Locator>,
    pub found: Found,
}

/// What a call's locator matched while Playwright waited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Found {
    #[default]
    Nothing,
    Something,
    /// Several, where one was needed.
    TooMany,
}

impl Complaint {
    pub fn of(message: &str) -> Complaint {
        let message = pattern!(r"\x1b\[[0-9;]*m").replace_all(message, "");
        // A timed-out test has two errors, and the second names the call.
        let call = pattern!(r"(?m)^.*?(?:\b(?:locator|page|frame)\.([A-Za-z]+): |\bexpect\(\w+\)).*$")
            .captures(&message);
        let headline =
            call.as_ref().map_or_else(|| message.trim().lines().next().unwrap_or_default(), |call| &call[0]);
        let action = call.as_ref().and_then(|call| call.get(1)).map_or("expect", |action| action.as_str());
        let found = if message.contains("strict mode violation") {
            Found::TooMany
        } else if message.lines().any(says_found) {
            Found::Something
        } else {
            Found::Nothing
        };
        Complaint {
            headline: headline.trim().to_owned(),
            action: action.to_owned(),
            locator: message.lines().find_map(waited_for),
            found,
        }
    }
}

/// The locator in a line of a call log.
pub fn waited_for(line: &str) -> Option<Locator> {
    locator::parse(line.trim_start_matches([' ', '-']).strip_prefix("waiting for ")?)
}

pub fn says_found(line: &str) -> bool {
    line.contains("locator resolved to") && !line.contains("resolved to 0 elements")
}
