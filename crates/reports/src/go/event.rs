//! One line of `go test -json`.

use std::borrow::Cow;

use flakeline_core::upload::AttemptOutcome;
use serde::Deserialize;

use crate::json::Number;
use crate::text::millis;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Event<'a> {
    #[serde(borrow)]
    pub time: Cow<'a, str>,
    #[serde(borrow)]
    pub action: Cow<'a, str>,
    #[serde(borrow)]
    pub package: Cow<'a, str>,
    #[serde(borrow)]
    pub test: Cow<'a, str>,
    #[serde(borrow)]
    pub output: Cow<'a, str>,
    /// Of a build event: the package, and perhaps in brackets the test that needs it.
    pub import_path: String,
    pub failed_build: String,
    elapsed: Number,
}

impl<'a> Event<'a> {
    /// Nothing for a line that is not JSON, or is someone else's.
    pub fn parse(line: &'a str) -> Result<Option<Event<'a>>, serde_json::Error> {
        // What another process wrote without ending its line may stand before an event.
        let start = if line.starts_with('{') { Some(0) } else { line.find("{\"Time\":\"") };
        let Some(start) = start else { return Ok(None) };
        let event: Event<'a> = serde_json::from_str(&line[start..])?;
        let is_known = event.outcome().is_some()
            || matches!(
                &*event.action,
                "output"
                    | "run"
                    | "start"
                    | "pause"
                    | "cont"
                    | "bench"
                    | "build-output"
                    | "build-fail"
                    | "attr"
            );
        Ok(is_known.then_some(event))
    }

    pub fn outcome(&self) -> Option<AttemptOutcome> {
        match &*self.action {
            "pass" => Some(AttemptOutcome::Passed),
            "fail" => Some(AttemptOutcome::Failed),
            "skip" => Some(AttemptOutcome::Skipped),
            _ => None,
        }
    }

    pub fn elapsed_ms(&self) -> u32 {
        millis(self.elapsed.0 * 1000.0)
    }
}

/// Whether a line that does not parse was meant as an event.
pub fn is_meant(line: &str) -> bool {
    line.starts_with("{\"Time\":") || line.starts_with("{\"Action\":") || line.starts_with("{\"ImportPath\":")
}
