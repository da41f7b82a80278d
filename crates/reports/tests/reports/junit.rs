use flakeline_reports::Runner;

use crate::{assert_error, assert_stopped, assert_whole, evidence, fixture, outcomes, read};

fn suite(attributes: &str, cases: &str) -> String {
    format!("<testsuites><testsuite {attributes}>{cases}</testsuite></testsuites>")
}

#[test]
fn surefire_keeps_each_attempt_with_its_evidence() {
    let reading = read(fixture::JUNIT);
    assert_eq!(
        outcomes(&reading),
        ["adds é & 🛒 passed", "checks out flaky", "gift cards skipped", "totals failed"]
    );
    assert_eq!(reading.runners, [Runner::Surefire]);
    let (flaky, failed) = (evidence(&reading.results[1]), evidence(&reading.results[3]));
    assert_eq!((&*flaky.error_type, &*flaky.output), ("java.net.SocketTimeoutException", "charging"));
    assert!(flaky.trace.ends_with("Gateway.java:31)"));
    assert_eq!((&*failed.output, &*failed.attachments[0].path), ("summing", "shots/totals.png"));
}

#[test]
fn any_sign_of_failure_wins() {
    for case in [
        "<testcase name='a' status='failed'/>",
        "<testcase name='a'><skipped/><error/></testcase>",
        "<testcase name='a'><failure/><flakyFailure/></testcase>",
        "<testcase name='a'><rerunFailure/></testcase>",
        "<testcase name='a'><details><failure/></details></testcase>",
        "<x:testcase name='a'><x:failure/></x:testcase>",
        "<testcase name='a'><failure/></testcase><testcase name='a'/>",
    ] {
        assert_eq!(outcomes(&read(&suite("", case))), ["a failed"], "{case}");
    }
}

#[test]
fn a_status_can_skip_without_a_child() {
    for attributes in
        ["status='notrun' result='suppressed'", "status='run' result='skipped'", "status='disabled'"]
    {
        assert_eq!(outcomes(&read(&suite("", &format!("<testcase name='a' {attributes}/>")))), ["a skipped"]);
    }
}

#[test]
fn failures_outside_tests_are_errors_of_the_run() {
    for (attributes, cases, error) in [
        ("name='Cart'", "<error message='no such class'/>", "Cart: no such class"),
        ("failures='2'", "<testcase name='a'><failure/></testcase>", "the header counts 2"),
        (
            "name='pytest'",
            "<testcase name='m'><error message='collection failure'>E   ImportError: x</error></testcase>",
            "ImportError",
        ),
        (
            "",
            "<testcase classname='shop.Cart' name='initializationError'><error message='no db'/></testcase>",
            "no db",
        ),
        (
            "name='Root Suite'",
            "<testcase name='\"before all\" hook'><failure message='no db'/></testcase>",
            "no db",
        ),
    ] {
        assert_error(&read(&suite(attributes, cases)), error);
    }
}

#[test]
fn pytest_reruns_are_found_also_between_other_workers_tests() {
    let cases = "<testcase classname='t' name='a'/><testcase classname='t' name='b'/>\
                 <testcase classname='t' name='a'/><testcase classname='t' name='c'/>\
                 <testcase classname='t' name='b'><failure message='assert 1 == 2'/></testcase>";
    let reading =
        read(&suite("name='shop' errors='0' failures='1' skipped='0' tests='3' hostname='w'", cases));
    assert_eq!(outcomes(&reading), ["a flaky", "b failed", "c passed"]);
    assert_eq!(reading.results[1].attempts.len(), 2);
    assert_eq!(evidence(&reading.results[1]).error_type, "AssertionError");
    // The header counts every record, so none is a rerun.
    assert_eq!(
        outcomes(&read(&suite("name='pytest' tests='5'", cases))),
        ["a passed", "b failed", "c passed"]
    );
}

#[test]
fn a_pytest_teardown_error_is_part_of_the_attempt_before_it() {
    let cases = "<testcase classname='t' name='a'><failure message='assert 1 == 2'/></testcase>\
                 <testcase classname='t' name='a'><error message='failed on teardown with \"OSError: busy\"'/></testcase>";
    let reading = read(&suite("name='pytest' tests='2'", cases));
    assert_eq!((reading.results.len(), reading.results[0].attempts.len()), (1, 1));
    assert_eq!(evidence(&reading.results[0]).message, "assert 1 == 2\nOSError: busy");
}

#[test]
fn gotestsum_repeats_are_reruns() {
    let cases = "<properties><property name='go.version' value='go1.26'/></properties>\
        <testcase classname='shop/cart' name='TestA'><failure message='Failed'>=== RUN   TestA\n    a_test.go:3: late\n--- FAIL: TestA (0.10s)</failure></testcase>\
        <testcase classname='shop/cart' name='TestA'/>";
    let reading = read(&suite("name='shop/cart'", cases));
    assert_eq!(outcomes(&reading), ["TestA flaky"]);
    assert_eq!(evidence(&reading.results[0]).message, "a_test.go:3: late");
}

#[test]
fn playwright_projects_are_variants_and_its_attachments_keep_their_names() {
    let project = |name, body| {
        format!(
            "<testsuite name='a.spec.ts' hostname='{name}'><testcase classname='a.spec.ts' name='a'>{body}</testcase></testsuite>"
        )
    };
    let report = |second| {
        let failure = "<failure message='late'/><system-out>[[ATTACHMENT|a/trace.zip]]\n[[ATTACHMENT|a/error-context.md]]</system-out>";
        read(&format!(
            "<testsuites id='' name='' skipped='0' errors='0'>{}{}</testsuites>",
            project("webkit", failure),
            project("firefox", second)
        ))
    };
    let reading = report("");
    assert_eq!(outcomes(&reading), ["a failed", "a passed"]);
    let names: Vec<_> = evidence(&reading.results[0]).attachments.iter().map(|it| &it.name).collect();
    assert_eq!(names, ["trace", "error-context"]);
    assert_whole(&reading);
    assert_stopped(&report("<skipped/>"), "did not run");
}

#[test]
fn a_test_that_ctest_could_not_start_failed() {
    let case = |name, reason| {
        format!(
            "<testcase name='{name}' classname='{name}' status='notrun'><skipped message='{reason}'/></testcase>"
        )
    };
    let cases = case("a", "Unable to find executable") + &case("b", "SKIP_RETURN_CODE=77");
    assert_eq!(outcomes(&read(&format!("<testsuite>{cases}</testsuite>"))), ["a failed", "b skipped"]);
}

#[test]
fn a_node_todo_may_fail() {
    let case = "<testcase classname='test' name='a'><skipped type='todo'/><failure/></testcase>";
    assert_eq!(outcomes(&read(&suite("name='cart'", case))), ["a skipped"]);
}

#[test]
fn one_title_in_two_files_is_two_tests() {
    let cases = "<testcase classname='cart' name='a' file='web/a.test.js'/><testcase classname='cart' name='a' file='web\\b.test.js'/>";
    let reading = read(&suite("name='cart'", cases));
    let suites: Vec<_> = reading.results.iter().map(|result| &*result.suite).collect();
    assert_eq!(suites, ["web/a.test.js › cart", "web/b.test.js › cart"]);
}

#[test]
fn a_shard_number_is_no_part_of_identity() {
    let in_shard =
        |name| read(&suite(&format!("name='{name}'"), "<testcase classname='Cart' name='a'/>")).results;
    assert_eq!(in_shard("shard 1 of 4"), in_shard("shard 3 of 4"));
}

#[test]
fn a_case_without_a_name_is_an_interruption_unless_it_failed() {
    let reading = read(&suite("name='pytest'", "<testcase name='a'/><testcase time='0.000'/>"));
    assert_eq!(outcomes(&reading), ["a passed"]);
    assert!(reading.stopped_early.is_some());
    assert_eq!(outcomes(&read(&suite("", "<testcase><failure/></testcase>"))), ["(unnamed) failed"]);
}

#[test]
fn a_lone_carriage_return_ends_a_line() {
    let reading = read(&suite("", "<testcase name='a'><failure>one\rtwo</failure></testcase>"));
    assert_eq!(evidence(&reading.results[0]).trace, "one\ntwo");
}
