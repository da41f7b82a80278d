//! Reads what Playwright leaves behind, and proposes replacements for locators that no longer match.
//!
//! [`Trace::read`] is the only function that does I/O. A [`Scene`] is one failure as its artifacts show it,
//! [`Scene::diagnose`] says what became of the element, and [`patch`] finds the locator in source code.

mod complaint;
mod heal;
mod locator;
mod page;
pub mod patch;
mod redact;
mod scene;
mod trace;

pub use crate::heal::{Diagnosis, Repair};
pub use crate::scene::Scene;
pub use crate::trace::{Trace, TraceError};

/// A regular expression that is compiled once.
macro_rules! pattern {
    ($source:expr) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($source).expect("the pattern is constant"));
        &*PATTERN
    }};
}
use pattern;

/// Text with each run of white space as one space, as Playwright compares it.
fn squeeze(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
