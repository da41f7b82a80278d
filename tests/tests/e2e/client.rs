//! The client as a process: what it reads from a job, what it prints, and how it ends.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use flakeline_tests::{Output, Stack, client_binary, command, eventually, free_port, run, scratch, signal};
use nix::sys::signal::Signal;
use serde_json::json;
use tokio::process::Command;

const GREEN: &str = r#"<testsuite name="cart"><testcase classname="cart" name="total"/></testsuite>"#;
const RED: &str = r#"<testsuite name="cart"><testcase classname="cart" name="total">
    <failure type="TimeoutError" message="the stock service did not answer"/></testcase></testsuite>"#;

/// The client in `folder`, with no server to reach.
fn offline(folder: &Path, arguments: &str) -> Command {
    let mut client = command(client_binary());
    client.current_dir(folder).env("FLAKELINE_URL", format!("http://127.0.0.1:{}", free_port()));
    client
        .env("FLAKELINE_DATA_DIR", folder)
        .args(["--server-timeout", "100ms"])
        .args(arguments.split_whitespace());
    client
}

fn folder_with_reports() -> tempfile::TempDir {
    let folder = scratch();
    for (name, text) in [("green.xml", GREEN), ("red.xml", RED), ("cut.xml", &RED[..90])] {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

#[tokio::test]
async fn without_a_server_the_tests_own_result_stands() {
    let folder = folder_with_reports();
    for (arguments, code, words) in [
        ("gate green.xml --repo a/b", 0, "nothing is excused"),
        ("gate green.xml", 0, "--repo"),
        ("gate red.xml --repo a/b", 1, "cart::total"),
        ("gate green.xml --exit-code 1", 1, "exited 1"),
        ("gate green.xml cut.xml", 2, "cut.xml"),
        ("gate green.xml none/*.xml --allow-empty", 2, "looked in"),
        ("gate none.xml --exit-code 1", 1, "none.xml"),
        ("gate none.xml --allow-empty", 0, "Passed"),
        ("gate green.xml --markdown none/summary.md", 0, "cannot write"),
        ("upload green.xml --repo a/b", 3, "FLAKELINE_URL"),
        ("upload green.xml cut.xml --repo a/b", 2, "nothing was sent"),
        ("tests", 3, "FLAKELINE_URL"),
        ("doctor green.xml --repo a/b", 3, "1 result"),
        ("run --report out.xml -- no-such-runner", 2, "cannot run no-such-runner"),
        ("completions bash", 0, "quarantine"),
    ] {
        run(&mut offline(folder.path(), arguments)).await.exits(code).says(words);
    }
}

#[tokio::test]
async fn run_passes_output_through_and_ignores_earlier_reports() {
    let folder = folder_with_reports();
    let script = async |flags: &str, script: &str| {
        run(offline(folder.path(), &format!("run {flags} --report out*.xml -- sh -c")).arg(script)).await
    };
    script("", "cp red.xml out1.xml; exit 1").await.exits(1);
    assert!(script("", "echo testing; cp green.xml out2.xml").await.exits(0).stdout.starts_with("testing\n"));
    script("", "true").await.exits(1).says("earlier run");
    let verdict =
        script("--json", "echo testing; cp green.xml out2.xml; exit 137").await.exits(1).says("testing");
    assert_eq!(verdict.json()["passed"], false);
}

#[tokio::test]
async fn a_signal_reaches_the_runner_and_the_run_is_never_green() {
    let folder = folder_with_reports();
    let script = "trap 'cp green.xml out.xml; exit 0' TERM; touch ready; while :; do sleep 0.05; done";
    let mut client = offline(folder.path(), "run --report out.xml -- sh -c");
    let client = client.arg(script).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    eventually("the runner", async || folder.path().join("ready").exists().then_some(())).await;
    signal(client.id().unwrap(), Signal::SIGTERM);
    let output = client.wait_with_output().await.unwrap();
    let said = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(1));
    assert!(said.contains("SIGTERM") && said.contains("1 test ran"), "{said}");
}

#[tokio::test]
async fn an_upload_has_owners_and_links_and_no_secrets() {
    let folder = scratch();
    let root = folder.path().canonicalize().unwrap();
    fs::create_dir_all(root.join("api/tests")).unwrap();
    fs::write(root.join("api/tests/test_cart.py"), "").unwrap();
    fs::write(root.join("CODEOWNERS"), "* @acme/all\r\n/api/ @acme/api\r\n").unwrap();
    let report = format!(
        r#"<testsuite><testcase classname="tests.test_cart" name="test_sign_in[s3cr3t-value]">
        <failure message="s3cr3t-value refused">{0}/api/cart.py:3 postgres://app:hunter2@db</failure>
        <system-out>Authorization: Bearer abc123def456
[[ATTACHMENT|{0}/api/out/a b.png]]</system-out></testcase></testsuite>"#,
        root.display()
    );
    fs::write(root.join("api/report.xml"), report).unwrap();
    let flags = "upload api/report.xml --dry-run --repo a/b --tag db=16 --artifact-url https://ci.example/7";
    let output = run(offline(&root, flags).env("DEPLOY_TOKEN", "s3cr3t-value")).await.exits(0);
    for private in ["s3cr3t-value", "hunter2", "abc123def456", root.to_str().unwrap()] {
        assert!(!output.stdout.contains(private), "{private} in {}", output.stdout);
    }
    let (upload, result) = (output.json(), &output.json()["results"][0]);
    assert_eq!(upload["run"]["tags"], json!({"db": "16"}));
    assert_eq!([&result["file"], &result["owner"]], ["api/tests/test_cart.py", "@acme/api"]);
    assert_eq!(result["attempts"][0]["attachments"][0]["url"], "https://ci.example/7/api/out/a%20b.png");
}

#[tokio::test]
async fn from_a_flake_to_a_lease_and_out_to_a_history_file() {
    let stack = Stack::embedded("").await;
    stack.write("green.xml", GREEN);
    stack.write("red.xml", RED);
    let ask = async |line: &str| -> Output { stack.flakeline(&format!("{line} --repo acme/shop")).await };
    for run in 2..=5 {
        ask(&format!("upload green.xml --branch main --commit b{run} --run-id {run} --job nightly"))
            .await
            .exits(0);
    }
    let trunk = "--wait --branch main --commit a --run-id 6";
    for upload in ["red.xml", "red.xml", "green.xml --attempt 2"] {
        ask(&format!("upload {upload} {trunk}")).await.exits(0);
    }
    assert_eq!(ask("tests --json").await.json()[0]["executions"], 6);
    ask("quarantine list").await.exits(0).says("proposed");
    ask("quarantine approve total").await.exits(3).says("owner");
    ask("quarantine approve tota").await.exits(2).says("cart::total");
    ask("quarantine approve cart::total --owner @acme/cart --for 7d").await.exits(0).says("active");

    let gate = |pr: u32| format!("gate red.xml --branch fix-{pr} --commit c{pr} --pr {pr} --repo acme/shop");
    stack.write("all.txt", "cart.total\n");
    stack.write("more.txt", "cart.total\ncart.tax\n");
    for (pr, (flags, code, words)) in (1..).zip([
        ("--job new", 1, "--ran-all"),
        ("--ran-all", 0, "@acme/cart"),
        ("--expect all.txt", 0, "1 excused"),
        ("--expect more.txt", 1, "cart.tax"),
        ("--ran-all --strict", 1, "--strict"),
        ("--ran-all --exit-code 2", 1, "exited 2"),
        ("--ran-all --exit-code 2 --failure-exit-code 2", 0, "1 excused"),
    ]) {
        stack.flakeline(&format!("{} {flags}", gate(pr))).await.exits(code).says(words);
    }
    let summary = stack.write("summary.md", "An earlier step\n");
    let line = format!("{} --ran-all", gate(20));
    run(stack.client().env("GITHUB_STEP_SUMMARY", &summary).args(line.split(' '))).await.exits(0);
    let summary = fs::read_to_string(summary).unwrap();
    assert!(summary.starts_with("An earlier step") && summary.contains("`cart::total`"), "{summary}");
    run(stack.client().env("FLAKELINE_TOKEN", "wrong").args(line.split(' '))).await.exits(1).says("401");

    ask("explain total").await.exits(0).says("proven flaky").says("quarantined");
    ask("feedback total wrong-label --label likely_test_bug").await.exits(0);
    assert_eq!(ask("feedback --json").await.json()["wrong_label_rate"], 1.0);
    let incident = ask("incident declare Outage --start 2h --json").await.exits(0).json();
    ask(&format!("incident end {}", incident["id"].as_str().unwrap())).await.exits(0);
    assert!(ask("incident list --json").await.json()[0]["end"].is_string());
    ask("doctor red.xml").await.exits(0).says("accepted");

    ask("export --output past.jsonl.gz").await.exits(0);
    let before = ask("tests --json").await.json()[0].clone();
    stack.flakeline("import past.jsonl.gz --wait").await.exits(0).says("14 uploads");
    stack
        .write("copy.jsonl", ask("export").await.stdout.replace("acme/shop", "acme/copy") + "{\"run\": 1}\n");
    stack.flakeline("import copy.jsonl").await.exits(2).says("line 15");
    for repo in ["acme/shop", "acme/copy"] {
        eventually("the same history", async || {
            let after = stack.flakeline(&format!("tests --json --repo {repo}")).await.json()[0].clone();
            (after["executions"] == before["executions"] && after["health"] == "flaky").then_some(())
        })
        .await;
    }
}
