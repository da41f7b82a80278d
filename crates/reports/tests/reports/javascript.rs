//! Playwright, Jest, Vitest and CTRF.

use flakeline_reports::Runner;
use serde_json::{Value, json};

use crate::{assert_error, assert_stopped, assert_whole, edited, evidence, fixture, outcomes, read};

const STORY: [&str; 4] = ["adds é & 🛒 passed", "checks out flaky", "gift cards skipped", "totals failed"];

fn playwright(expected: &str, results: &[&str], verdict: &str) -> String {
    let results: Vec<_> = results.iter().map(|status| json!({"status": status})).collect();
    let test = json!({"expectedStatus": expected, "status": verdict, "results": results});
    json!({"config": {}, "suites": [{"title": "a.spec.ts", "specs": [{"title": "a", "tests": [test]}]}]})
        .to_string()
}

fn vitest(failed_suites: u32, message: &str, tests: Value) -> String {
    let file =
        json!({"name": "a.test.ts", "status": "failed", "message": message, "assertionResults": tests});
    json!({"numFailedTestSuites": failed_suites, "testResults": [file]}).to_string()
}

fn ctrf(test: Value) -> String {
    json!({"results": {"tests": [test]}}).to_string()
}

#[test]
fn the_order_of_keys_does_not_matter() {
    for text in [fixture::PLAYWRIGHT, fixture::JEST, fixture::CTRF] {
        let sorted = serde_json::from_str::<Value>(text).unwrap().to_string();
        assert_eq!(read(&sorted).results, read(text).results);
        assert_eq!(outcomes(&read(text)), STORY);
    }
}

#[test]
fn a_package_managers_banner_is_passed_over() {
    for text in [fixture::PLAYWRIGHT, fixture::JEST] {
        let saved = format!("\n> shop@1.0.0 test\n> runner --json\n\n{text}\nerror Command failed.\n");
        assert_eq!(outcomes(&read(&saved)), STORY);
    }
}

#[test]
fn half_a_surrogate_pair_is_no_reason_to_refuse() {
    for text in [fixture::PLAYWRIGHT, fixture::JEST, fixture::CTRF] {
        assert_eq!(outcomes(&read(&edited(text, "was 41", r"was \ud83d"))), STORY);
    }
}

#[test]
fn playwright_keeps_the_evidence() {
    let reading = read(fixture::PLAYWRIGHT);
    let first = &reading.results[0];
    assert_eq!((&*first.suite, first.variant.as_deref()), ("cart.spec.ts › cart", Some("webkit")));
    assert_eq!((first.line, &*first.tags[0]), (Some(5), "smoke"));
    let kept = evidence(&reading.results[1]);
    assert_eq!(
        kept.message,
        "Test timeout of 1500ms exceeded.\nError: locator.click: closed\n- waiting for getByText('Pay')"
    );
    assert_eq!((&*kept.step, &*kept.worker, &*kept.output), ("pay › confirm", "3", "charging"));
    assert_eq!(kept.attachments.iter().map(|it| &it.name).collect::<Vec<_>>(), ["trace"]);
}

#[test]
fn playwright_results_are_judged_against_what_was_expected() {
    for (expected, results, verdict, outcome) in [
        ("failed", &["failed"][..], "expected", "a passed"),
        ("failed", &["passed", "passed"], "unexpected", "a failed"),
        ("failed", &["timedOut"], "unexpected", "a failed"),
        ("passed", &["passed"], "unexpected", "a failed"),
        ("passed", &["failed", "skipped"], "unexpected", "a failed"),
        ("passed", &["passed", "failed"], "flaky", "a flaky"),
        ("passed", &["skipped", "passed"], "expected", "a passed"),
    ] {
        let reading = read(&playwright(expected, results, verdict));
        assert_eq!(outcomes(&reading), [outcome], "{expected} {results:?}");
        assert_whole(&reading);
    }
}

#[test]
fn playwright_tests_that_did_not_run_are_an_early_stop() {
    assert_stopped(&read(&playwright("passed", &[], "skipped")), "did not run");
    assert_stopped(&read(&playwright("passed", &["failed", "interrupted"], "unexpected")), "interrupted");
}

#[test]
fn playwright_errors_of_the_run_are_kept() {
    let with = |from, to| read(&edited(fixture::PLAYWRIGHT, from, to));
    assert_error(&with(r#""errors": [],"#, r#""errors": [{"value": "no server"}],"#), "no server");
    assert_error(&with(r#""unexpected": 1"#, r#""unexpected": 5"#), "the header counts 5");
    assert_error(&with("forbidOnly", "failOnFlakyTests"), "failOnFlakyTests");
}

#[test]
fn jest_invocations_are_attempts() {
    let reading = read(&edited(fixture::JEST, r#""invocations": 2"#, r#""invocations": 4"#));
    assert_eq!(
        (reading.results[1].attempts.len(), &*reading.results[1].suite),
        (4, "src/cart.test.js › cart")
    );
    assert_eq!(evidence(&reading.results[1]).message, "gateway not ready");
    assert_eq!(reading.runners, [Runner::Jest]);
}

#[test]
fn jest_failures_beside_a_failed_test_are_not_lost() {
    let with = |from, to| read(&edited(fixture::JEST, from, to));
    assert_error(&with(r#"    expected 42""#, r#"\n● Test suite failed to run\n\n  no db""#), "no db");
    assert_error(&with(r#"ErrorTestSuites": 0"#, r#"ErrorTestSuites": 1"#), "outside their tests");
    assert_stopped(&with(r#"TotalTestSuites": 1"#, r#"TotalTestSuites": 3"#), "1 of 3 files");
    assert_stopped(&with(r#""wasInterrupted": false"#, r#""wasInterrupted": true"#), "interrupted");
    assert_error(&read(r#"{"success": false, "testResults": []}"#), "no test failed");
}

#[test]
fn vitest_shows_retries_and_failed_hooks_indirectly() {
    let flaky = json!({"title": "a", "status": "passed", "failureMessages": ["Error: late"]});
    let failed =
        json!({"ancestorTitles": ["cart"], "title": "b", "status": "failed", "failureMessages": ["x", "x"]});
    let reading = read(&vitest(2, "", json!([flaky, failed])));
    assert_eq!(outcomes(&reading), ["a flaky", "b failed"]);
    assert_eq!(evidence(&reading.results[1]).message, "x");
    assert_whole(&reading);
    assert_error(&read(&vitest(3, "", json!([failed]))), "1 suite(s) failed");
    assert_error(&read(&vitest(2, "no db", json!([failed]))), "no db");
    assert_error(&read(&vitest(1, "", json!([flaky]))), "in a hook");
    assert_stopped(
        &read(&vitest(2, "", json!([failed, {"title": "c", "status": "pending"}]))),
        "did not finish",
    );
}

#[test]
fn identity_survives_another_checkout_folder_and_system() {
    let suites = |folder| read(&edited(fixture::JEST, "/ci/shop/src/", folder)).results[0].suite.clone();
    assert_eq!(suites("/home/runner/work/shop/shop/src/"), suites(r"D:\\a\\other\\src\\"));
}

#[test]
fn files_that_end_alike_stay_apart() {
    let file = |name| json!({"name": name, "assertionResults": [{"title": "a", "status": "passed"}]});
    let files = [file("/ci/shop/web/tests/a.test.js"), file("/ci/shop/admin/tests/a.test.js")];
    let reading = read(&json!({"testResults": files}).to_string());
    let suites: Vec<_> = reading.results.iter().map(|result| &*result.suite).collect();
    assert_eq!(suites, ["web/tests/a.test.js", "admin/tests/a.test.js"]);
}

#[test]
fn ctrf_keeps_the_evidence_and_drops_a_browsers_version() {
    let reading = read(fixture::CTRF);
    assert!(reading.results.iter().all(|result| result.suite == "e2e/cart.cy.ts › cart"));
    assert_eq!(reading.results[0].variant.as_deref(), Some("chrome"));
    let kept = evidence(&reading.results[3]);
    assert_eq!((&*kept.error_type, &*kept.step, &*kept.worker), ("AssertionError", "sum", "w2"));
}

#[test]
fn ctrf_attempts_count_the_same_with_or_without_the_last() {
    let (failed, passed) = (json!({"status": "failed"}), json!({"status": "passed"}));
    for (status, attempts, outcome) in [
        ("passed", json!([]), "a flaky"),
        ("passed", json!([failed, failed]), "a flaky"),
        ("passed", json!([failed, failed, passed]), "a flaky"),
        ("failed", json!([failed, failed]), "a failed"),
        ("failed", json!([failed, failed, failed]), "a failed"),
        ("failed", json!([failed, passed]), "a failed"),
    ] {
        let reading =
            read(&ctrf(json!({"name": "a", "status": status, "retries": 2, "retryAttempts": attempts})));
        assert_eq!((outcomes(&reading), reading.results[0].attempts.len()), (vec![outcome.to_owned()], 3));
    }
}

#[test]
fn ctrf_other_is_a_failure_when_its_raw_status_is() {
    let with = |raw| outcomes(&read(&ctrf(json!({"name": "a", "status": "other", "rawStatus": raw}))));
    assert_eq!([with("todo"), with("timedOut")], [["a skipped"], ["a failed"]]);
}
