use flakeline_core::signature::{Signature, Strength};

use crate::{assert_error, assert_stopped, assert_whole, edited, evidence, fixture, outcomes, read, refusal};

const PANIC: &str = "panic: boom [recovered]\n\ngoroutine 7 [running]:\nshop.Add()\n\t/ci/cart.go:9 +0x1d\n";

/// Events from lines of `package action [test]`.
fn events(lines: &[&str]) -> String {
    let event = |line: &&str| {
        let words: Vec<_> = line.split(' ').collect();
        let test = words.get(2).unwrap_or(&"");
        format!("{{\"Action\":\"{}\",\"Package\":\"{}\",\"Test\":\"{test}\"}}\n", words[1], words[0])
    };
    lines.iter().map(event).collect()
}

#[test]
fn a_repeat_is_a_retry_only_after_the_package_ended() {
    let (failing, passing) = (["p run A", "p fail A"], ["p run A", "p pass A"]);
    let of = |parts: &[&[&str]]| outcomes(&read(&events(&parts.concat())));
    assert_eq!(of(&[&failing, &["p fail"], &passing, &["p pass"]]), ["A flaky"]);
    assert_eq!(of(&[&failing, &passing, &["p fail"]]), ["A failed"]);
    assert_eq!(of(&[&failing, &["p fail"], &failing, &passing, &["p fail"]]), ["A failed"]);
}

#[test]
fn a_package_that_runs_twice_in_a_text_log_was_not_retried_unless_gotestsum_says_so() {
    let log = "=== RUN   A\n--- FAIL: A (0.00s)\nFAIL\nFAIL\tp\t0.1s\n=== RUN   A\n--- PASS: A (0.00s)\nPASS\nok  \tp\t0.1s\n";
    assert_eq!(outcomes(&read(log)), ["A failed"]);
    let summary =
        "\n=== Failed\n=== FAIL: p A (0.00s)\n--- FAIL: A (0.00s)\n\nDONE 2 runs, 2 tests, 1 failure in 1s\n";
    let reading = read(&format!("{log}{summary}"));
    assert_eq!(outcomes(&reading), ["A flaky"]);
    assert_whole(&reading);
}

#[test]
fn packages_may_interleave() {
    let reading = read(&events(&["p run A", "q run A", "q pass A", "p fail A", "q pass", "p fail"]));
    assert_eq!(outcomes(&reading), ["A passed", "A failed"]);
}

#[test]
fn what_ci_adds_to_each_line_changes_nothing() {
    let prefixes = [
        "2027-01-04T10:00:00.1234567Z ",
        "unit\tRun tests\t2027-01-04T10:00:00.1234567Z ",
        "2027-01-04T10:00:00.123456Z 01O ",
        "[2027-01-04T10:00:00.123Z] ",
        "\x1b_bk;t=1799085966368\x07",
        "2027-01-04T10:00:00.1234567Z ##[error]\x1b[31m",
    ];
    for (text, prefix) in
        [fixture::GO_TEXT, fixture::GO_JSON].into_iter().flat_map(|text| prefixes.map(|it| (text, it)))
    {
        let lines = ["Set up job", "go: downloading example.com/x v1.0.0"].into_iter().chain(text.lines());
        let reading = read(&lines.map(|line| format!("{prefix}{line}\n")).collect::<String>());
        assert_eq!(reading.results, read(text).results, "{prefix}");
        assert_whole(&reading);
    }
}

#[test]
fn another_jobs_pass_clears_nothing() {
    let job = |name: &str, lines: &[&str]| {
        events(lines)
            .lines()
            .map(|line| format!("{name}\tTest\t2027-01-04T10:00:00.1Z {line}\n"))
            .collect::<String>()
    };
    let log = job("windows", &["p run A", "p fail A", "p fail"])
        + &job("linux", &["p run A", "p pass A", "p pass"]);
    assert_eq!(outcomes(&read(&log)), ["A failed"]);
}

#[test]
fn results_that_a_test_prints_are_only_output() {
    let log = "=== RUN   A\n    a_test.go:3: got:\n        --- FAIL: B (0.00s)\n{\"Action\":\"fail\"}\nhalf a line--- PASS: A (0.00s)\nPASS\nok  \tp\t(cached)\n";
    let reading = read(log);
    assert_eq!((outcomes(&reading), reading.results[0].cached), (vec!["A passed".to_owned()], true));
    assert_whole(&reading);
}

#[test]
fn cached_events_are_marked() {
    let cached = r#"{"Action":"output","Package":"p","Output":"ok  \tp\t(cached)\n"}"#;
    assert!(
        read(&format!("{}{cached}\n{}", events(&["p run A", "p pass A"]), events(&["p pass"]))).results[0]
            .cached
    );
    assert!(!read(fixture::GO_JSON).results[0].cached);
}

#[test]
fn a_panic_fails_its_test_and_stops_the_run() {
    for result in ["--- FAIL: A (0.00s)\n", ""] {
        let reading = read(&format!("=== RUN   A\n{result}{PANIC}FAIL\tp\t0.1s\n"));
        assert_eq!(outcomes(&reading), ["A failed"]);
        let kept = evidence(&reading.results[0]);
        assert_eq!(
            (&*kept.error_type, &*kept.message, kept.trace.contains("cart.go:9")),
            ("panic", "boom", true)
        );
        assert_stopped(&reading, "p crashed");
    }
}

#[test]
fn a_failed_test_does_not_explain_a_later_crash_or_build_failure() {
    let with = |more: &str| read(&edited(fixture::GO_TEXT, "FAIL\texample", &format!("{more}FAIL\texample")));
    assert_error(&with(PANIC), "panic: boom");
    assert_error(&with("testing: race detected outside of test execution\n"), "race detected");
    let unbuilt = "# q [q.test]\nq/a.go:3:1: undefined: x\nFAIL\tq [build failed]\n";
    for text in [fixture::GO_TEXT, fixture::GO_JSON] {
        assert_error(&read(&format!("{unbuilt}{text}")), "q: did not build\nq/a.go:3:1: undefined: x");
    }
    let built = r#"{"ImportPath":"q [q.test]","Action":"build-output","Output":"undefined: x\n"}
{"ImportPath":"q [q.test]","Action":"build-fail"}
{"Action":"fail","Package":"q","FailedBuild":"q [q.test]"}
"#;
    assert_eq!(read(&format!("{built}{}", fixture::GO_JSON)).errors, ["q: did not build\nundefined: x"]);
}

#[test]
fn a_failure_with_no_failed_test_is_an_error() {
    assert_error(&read("=== RUN   A\n--- PASS: A (0.00s)\nPASS\nleak found\nFAIL\tp\t0.1s\n"), "leak found");
    assert_error(&read("ok  \tp\t0.1s\n##[error]Process completed with exit code 1.\n"), "exit code 1");
    assert_error(&read(&events(&["p run A", "p pass A"])), "cut off");
}

#[test]
fn a_damaged_event_is_refused() {
    let damaged = edited(fixture::GO_JSON, r#""Test":"TestTotals","Elapsed":0.031}"#, "");
    assert!(refusal(damaged.as_bytes()).contains("malformed go test event at line"));
}

#[test]
fn without_v_failures_are_read_and_the_gap_is_named() {
    let reading = read(
        "noise--- FAIL: A (0.00s)\n    --- FAIL: A/b (0.00s)\n        a_test.go:3: late\nFAIL\nFAIL\tp\t0.1s\n",
    );
    assert_eq!(outcomes(&reading), ["A failed", "A/b failed"]);
    assert_eq!(evidence(&reading.results[1]).message, "a_test.go:3: late");
    assert!(reading.warnings[0].contains("-json or -v"));
    assert_whole(&reading);
    // Otherwise no lease could cover the parent of a flaky subtest.
    assert_ne!(Signature::of(evidence(&reading.results[0]), "p").strength, Strength::Blank);
}

#[test]
fn a_benchmark_needs_no_result() {
    let verdict = "{\"Action\":\"output\",\"Package\":\"p\",\"Output\":\"PASS\\n\"}\n";
    let reading =
        read(&(events(&["p run A", "p pass A", "p run BenchmarkA"]) + verdict + &events(&["p pass"])));
    assert_eq!(outcomes(&reading), ["A passed"]);
    assert_whole(&reading);
}
