//! `run --retries` and `verify` with real runners. Neither needs a server.

use std::fs;

use flakeline_tests::runners::{Runner, Sample};
use flakeline_tests::{Output, client_binary, command, run};
use serde_json::json;

use crate::runners::blocking;

async fn client(sample: &Sample, line: &str, failures: u32, regression: bool) -> Output {
    let mut client = command(client_binary());
    fs::write(sample.dir().join("ran"), "").unwrap();
    sample.enter(&mut client, failures).envs(regression.then_some(("REGRESSION", "1")));
    client.env("RAN_FILE", sample.dir().join("ran")).env("FLAKELINE_URL", "none");
    run(client.args(line.split_whitespace())).await
}

/// The tests that the last command ran, each as often as it ran.
fn ran(sample: &Sample) -> String {
    let text = fs::read_to_string(sample.dir().join("ran")).unwrap();
    let mut names: Vec<_> = text.split_whitespace().collect();
    names.sort_unstable();
    names.join(" ")
}

async fn only_failed_tests_run_again(
    runner: Runner,
    [flaky, total]: [&str; 2],
    fail_fast: &str,
    broken: [&str; 3],
) {
    let sample = Sample::new(runner).await;
    let line = |flags: &str| format!("run --json --retries 2 {} {flags}", runner.arguments());
    let green = client(&sample, &line(""), 1, false).await.exits(0);
    assert_eq!((blocking(&green), ran(&sample)), (json!({flaky: false}), "flaky flaky steady total".into()));
    let report = runner.arguments().split(' ').nth(1).unwrap();
    let kept = client(&sample, &format!("inspect --json {report}"), 0, false).await.json();
    assert_eq!((&kept["summary"]["tests"], &kept["summary"]["failed"]), (&json!(3), &json!(1)));

    let red = client(&sample, &line(fail_fast), 1, true).await.exits(1);
    assert_eq!(blocking(&red), json!({flaky: false, total: true}));
    assert_eq!(ran(&sample), "flaky flaky steady total total total");

    let [file, code, keep_going] = broken;
    sample.write(file, code);
    assert_ne!(client(&sample, &line(keep_going), 1, false).await.exits(1).json()["obstacles"], json!([]));
}

#[tokio::test]
async fn pytest() {
    let broken = ["tests/test_pay.py", "import no_such_module\n", "--continue-on-collection-errors"];
    only_failed_tests_run_again(
        Runner::Pytest,
        ["test_flaky", "test_total"],
        "-x tests -p no:cacheprovider",
        broken,
    )
    .await;
}

#[tokio::test]
async fn playwright() {
    let broken = ["e2e/pay.spec.js", "import './no-such-module.js';\n", ""];
    only_failed_tests_run_again(Runner::Playwright, ["flaky", "total"], "--shard 1/1", broken).await;
}

#[tokio::test]
async fn go_test() {
    let broken = ["pay/pay_test.go", "package pay\n\nvar fee int = \"free\"\n", ""];
    only_failed_tests_run_again(Runner::Go, ["TestFlaky", "TestTotal"], "-failfast", broken).await;
}

#[tokio::test]
async fn a_failure_that_other_tests_cause_is_not_cleared_by_leaving_them_out() {
    let (go, pytest) = tokio::join!(Sample::new(Runner::Go), Sample::new(Runner::Pytest));
    let line = |runner: Runner| format!("run --json --retries 1 {}", runner.arguments());
    let head = "package cart\nimport \"testing\"\nvar leaked bool\n";
    let parent = r#"func TestPool(t *testing.T) {
        t.Run("use", func(*testing.T) { leaked = true }); if leaked { t.Fatal("a leak") } }"#;
    go.write("cart/pool_test.go", &format!("{head}{parent}"));
    assert_eq!(blocking(&client(&go, &line(Runner::Go), 0, false).await.exits(1)), json!({"TestPool": true}));
    let main = r#"func TestPool(*testing.T) { leaked = true }
        func TestMain(m *testing.M) { if m.Run() == 0 && leaked { panic("a leak") } }"#;
    go.write("cart/pool_test.go", &format!("{head}{main}"));
    client(&go, &line(Runner::Go), 1, false).await.exits(1);

    let fixture = "import pytest\nOPEN = []\n@pytest.fixture(scope='session', autouse=True)\ndef pool():\n    yield\n    assert not OPEN\n";
    pytest.write(
        "tests/test_pool.py",
        &format!("{fixture}def test_leaks(): OPEN.append(1)\ndef test_last(): pass\n"),
    );
    client(&pytest, &line(Runner::Pytest), 0, false).await.exits(1).says("the whole command");
}

#[tokio::test]
async fn maven_surefire() {
    let sample = Sample::new(Runner::Maven).await;
    let line = format!("run --json --retries 1 {}", Runner::Maven.arguments());
    let output = client(&sample, &line, 1, true).await.exits(1);
    assert_eq!(blocking(&output), json!({"flaky": false, "total": true}));
    assert!(!output.stderr.contains("the whole command"), "{}", output.stderr);
}

#[tokio::test]
async fn a_template_or_the_whole_command_serves_any_runner_and_a_retry_that_ran_nothing_clears_nothing() {
    let sample = Sample::new(Runner::Pytest).await;
    sample.write("suite.sh", "pytest -q -x --junitxml=report.xml \"$@\"\n");
    let wrapped = "run --json --retries 1 --report report.xml -- sh suite.sh";
    let hidden = client(&sample, wrapped, 1, true).await.exits(1);
    assert_eq!(blocking(&hidden), json!({"test_flaky": false, "test_total": true}));

    for (template, code) in [("sh suite.sh -k {names}", 0), ("sh suite.sh -k steady", 1), ("true", 1)] {
        let mut client = command(client_binary());
        sample.enter(&mut client, 1).env("FLAKELINE_URL", "none");
        client.args(["run", "--ran-all", "--retries", "1", "--retry-command", template]);
        run(client.args(Runner::Pytest.arguments().split(' '))).await.exits(code);
    }
}

#[tokio::test]
async fn verify_counts_only_runs_in_which_the_test_passed() {
    let sample = Sample::new(Runner::Go).await;
    let line = |test: &str| {
        format!(
            "verify TestFlaky --json --failure-rate 50% --tee report.json -- go test -json -run {test} ./..."
        )
    };
    let trusted = client(&sample, &line("TestFlaky"), 0, false).await.exits(0).json();
    assert_eq!((&trusted["passes"], ran(&sample).split(' ').count()), (&json!(10), 10));
    assert!(trusted["confidence"].as_f64() > Some(0.99));
    client(&sample, &line("TestFlaky"), 1, false).await.exits(1).says("it failed");
    client(&sample, &line("TestSteady"), 0, false).await.exits(1).says("do not show that it ran");
}
