//! Which repeated names are retries.

use std::fs;

use flakeline_reports::{Options, find};

use crate::{outcomes, read_with};

const FAILS: &str = "<testcase name='a'><failure/></testcase>";
const PASSES: &str = "<testcase name='a'/>";

fn exited(code: i32) -> Options {
    Options { exit_code: Some(code), ..Options::default() }
}

fn retries() -> Options {
    Options { repeats_are_retries: true, ..Options::default() }
}

fn in_one_file(cases: &[&str], options: &Options) -> Vec<String> {
    outcomes(&read_with(&format!("<testsuite>{}</testsuite>", cases.concat()), options))
}

/// Each file has a name, the minute at which it began, and a case.
fn in_files(files: &[(&str, u32, &str)], options: &Options) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, minute, case) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("<testsuite timestamp='2027-01-04T10:0{minute}:00'>{case}</testsuite>"))
            .unwrap();
    }
    outcomes(&flakeline_reports::read(&find(&[folder.path()]).unwrap(), options))
}

#[test]
fn a_repeat_is_a_retry_only_when_something_says_so() {
    for (options, outcome) in [
        (Options::default(), "a failed"),
        (exited(1), "a failed"),
        (exited(0), "a flaky"),
        (retries(), "a flaky"),
    ] {
        assert_eq!(in_one_file(&[FAILS, PASSES], &options), [outcome]);
        assert_eq!(in_files(&[("a.xml", 2, PASSES), ("b.xml", 1, FAILS)], &options), [outcome]);
        assert_eq!(in_files(&[("a.xml", 2, FAILS), ("b.xml", 1, PASSES)], &options), ["a failed"]);
    }
}

#[test]
fn a_skip_clears_no_failure() {
    assert_eq!(in_one_file(&[FAILS, "<testcase name='a'><skipped/></testcase>"], &retries()), ["a failed"]);
}

#[test]
fn a_forced_zero_exit_code_says_nothing() {
    let cases = [FAILS, PASSES, "<testcase name='b'><failure/></testcase>"];
    assert_eq!(in_one_file(&cases, &exited(0)), ["a failed", "b failed"]);
}

#[test]
fn bazels_earlier_attempts_are_retries() {
    let files = [("t/test.xml", 1, PASSES), ("t/test_attempts/attempt_1.xml", 1, FAILS)];
    assert_eq!(in_files(&files, &Options::default()), ["a flaky"]);
}
