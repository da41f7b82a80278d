//! The readers, through the crate's public interface.

mod bazel;
mod dotnet;
mod files;
mod go;
mod javascript;
mod junit;
mod properties;
mod repeats;
mod testng;

use flakeline_core::upload::{Evidence, TestResult};
use flakeline_reports::{Options, Reading, read_bytes};

/// The same small suite in each format.
mod fixture {
    pub const BAZEL: &str = include_str!("../fixtures/bazel.jsonl");
    pub const CTRF: &str = include_str!("../fixtures/ctrf.json");
    pub const GO_JSON: &str = include_str!("../fixtures/go.jsonl");
    pub const GO_TEXT: &str = include_str!("../fixtures/go.txt");
    pub const JEST: &str = include_str!("../fixtures/jest.json");
    pub const JUNIT: &str = include_str!("../fixtures/junit.xml");
    pub const NUNIT: &str = include_str!("../fixtures/nunit.xml");
    pub const PLAYWRIGHT: &str = include_str!("../fixtures/playwright.json");
    pub const TESTNG: &str = include_str!("../fixtures/testng.xml");
    pub const TRX: &str = include_str!("../fixtures/dotnet.trx");
    pub const XUNIT: &str = include_str!("../fixtures/xunit.xml");
    pub const ALL: [&str; 11] =
        [BAZEL, CTRF, GO_JSON, GO_TEXT, JEST, JUNIT, NUNIT, PLAYWRIGHT, TESTNG, TRX, XUNIT];
}

#[track_caller]
fn read_with(text: &str, options: &Options) -> Reading {
    let reading = read_bytes("report", text.as_bytes(), options);
    assert!(reading.unreadable.is_empty(), "{:?}", reading.unreadable);
    reading
}

#[track_caller]
fn read(text: &str) -> Reading {
    read_with(text, &Options::default())
}

/// `text` with one piece replaced, which must be there.
#[track_caller]
fn edited(text: &str, from: &str, to: &str) -> String {
    assert!(text.contains(from), "{from} is not in the text");
    text.replace(from, to)
}

#[track_caller]
fn refusal(bytes: &[u8]) -> String {
    let reading = read_bytes("report", bytes, &Options::default());
    assert_eq!((reading.results.len(), reading.unreadable.len()), (0, 1));
    reading.unreadable[0].to_string()
}

/// Each test's name and outcome.
fn outcomes(reading: &Reading) -> Vec<String> {
    reading.tests().iter().map(|test| format!("{} {}", test.result.name, test.outcome)).collect()
}

/// The evidence of the first attempt that has any.
#[track_caller]
fn evidence(result: &TestResult) -> &Evidence {
    result.attempts.iter().find_map(|attempt| attempt.evidence.as_deref()).expect("evidence")
}

#[track_caller]
fn assert_error(reading: &Reading, words: &str) {
    assert!(
        reading.errors.iter().any(|error| error.contains(words)),
        "{words} is not in {:?}",
        reading.errors
    );
}

#[track_caller]
fn assert_stopped(reading: &Reading, words: &str) {
    assert!(
        reading.stopped_early.as_ref().is_some_and(|sign| sign.contains(words)),
        "{:?}",
        reading.stopped_early
    );
}

/// Nothing but its failed tests stands against the run.
#[track_caller]
fn assert_whole(reading: &Reading) {
    assert_eq!((reading.errors.as_slice(), reading.stopped_early.as_deref()), (&[][..], None));
}
