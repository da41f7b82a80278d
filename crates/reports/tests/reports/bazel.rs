use std::fs;

use flakeline_reports::{Options, find};
use serde_json::{Value, json};

use crate::{assert_error, assert_stopped, evidence, fixture, outcomes, read};

fn build(events: &[Value], exit_code: i32) -> String {
    let finished = json!({"id": {"buildFinished": {}}, "finished": {"exitCode": {"code": exit_code}}});
    let started = json!({"id": {"started": {}}, "started": {}});
    [&[started], events, &[finished]].concat().iter().map(|event| format!("{event}\n")).collect()
}

fn attempt([run, shard, attempt]: [u32; 3], result: Value) -> Value {
    json!({"id": {"testResult": {"label": "//a:t", "run": run, "shard": shard, "attempt": attempt}}, "testResult": result})
}

fn summary(status: &str) -> Value {
    json!({"id": {"testSummary": {"label": "//a:t"}}, "testSummary": {"overallStatus": status}})
}

#[test]
fn targets_are_tests_with_attempts_and_cache_hits() {
    let reading = read(fixture::BAZEL);
    assert_eq!(outcomes(&reading), ["//cart:adds passed", "//cart:checks_out flaky", "//cart:totals failed"]);
    assert_eq!(reading.results.iter().map(|result| result.cached).collect::<Vec<_>>(), [true, false, false]);
    assert_eq!(evidence(&reading.results[1]).error_type, "TIMEOUT");
}

#[test]
fn another_shard_or_run_is_no_retry() {
    let (failed, passed) = (attempt([1, 1, 1], json!({"status": "FAILED"})), json!({"status": "PASSED"}));
    for place in [[1, 2, 1], [2, 1, 1], [1, 1, 1]] {
        assert_eq!(
            outcomes(&read(&build(&[failed.clone(), attempt(place, passed.clone())], 3))),
            ["//a:t failed"]
        );
    }
    let detected = [failed, attempt([2, 1, 1], passed.clone()), summary("FLAKY")];
    assert_eq!(outcomes(&read(&build(&detected, 0))), ["//a:t flaky"]);
    assert_eq!(
        outcomes(&read(&build(&[attempt([1, 1, 1], passed), summary("FAILED")], 3))),
        ["//a:t failed"]
    );
}

#[test]
fn a_target_that_did_not_build_is_an_error() {
    let id = json!({"targetCompleted": {"label": "//a:t"}});
    for event in [
        json!({"id": id, "completed": {"failureDetail": {"message": "compile failed"}}}),
        json!({"id": id, "aborted": {"reason": "ANALYSIS_FAILURE"}}),
        summary("FAILED_TO_BUILD"),
    ] {
        let reading = read(&build(&[event], 3));
        assert_error(&reading, "//a:t: did not build");
        assert!(reading.results.is_empty());
    }
    assert_error(&read(&build(&[], 8)), "Bazel exited 8");
    assert_error(&read(&build(&[], 3)), "no test failed");
}

#[test]
fn a_test_that_never_ran_is_an_early_stop() {
    let skipped = json!({"id": {"testSummary": {"label": "//a:t"}}, "aborted": {"reason": "SKIPPED"}});
    for event in [skipped, summary("INCOMPLETE")] {
        assert_stopped(&read(&build(&[event], 0)), "did not finish //a:t");
    }
}

#[test]
fn only_a_test_log_is_read_for_evidence() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("testlogs")).unwrap();
    let message_from = |name| {
        let path = folder.path().join(name);
        fs::write(&path, "Executing tests from //a:t\n-----\nno db\n").unwrap();
        let output = json!([{"name": "test.log", "uri": format!("file://{}", path.display())}]);
        let reading =
            read(&build(&[attempt([1, 1, 1], json!({"status": "FAILED", "testActionOutput": output}))], 3));
        evidence(&reading.results[0]).message.clone()
    };
    assert_eq!(["testlogs/test.log", "testlogs/key.pem", "other.log"].map(message_from), ["no db", "", ""]);
}

#[test]
fn the_events_mark_the_cases_of_a_cached_target() {
    let folder = tempfile::tempdir().unwrap();
    for target in ["adds", "totals"] {
        let logs = folder.path().join("bazel-testlogs/cart").join(target);
        fs::create_dir_all(&logs).unwrap();
        fs::write(logs.join("test.xml"), format!("<testsuite><testcase name='{target}'/></testsuite>"))
            .unwrap();
        fs::write(logs.join("test.log"), "=== RUN   TestTwice\n").unwrap();
    }
    fs::write(folder.path().join("events.json"), fixture::BAZEL).unwrap();
    let reading = flakeline_reports::read(&find(&[folder.path()]).unwrap(), &Options::default());
    let cached: Vec<_> = reading.results.iter().filter(|result| result.cached).map(|it| &*it.name).collect();
    assert_eq!((cached, reading.sources.len()), (vec!["adds", "//cart:adds"], 3));
}
