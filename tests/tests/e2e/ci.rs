//! A repository's CI, which uploads runs to a stack.

use std::sync::atomic::{AtomicU32, Ordering};

use flakeline_tests::Stack;
use serde_json::{Value, json};

pub const REPO: &str = "acme/shop";
pub const FLAKY: &[&str] = &["failed", "passed"];
pub const FAILED: &[&str] = &["failed"];
pub const PASSED: &[&str] = &["passed"];

/// A test of the cart's team, which fails in a way of its own.
pub fn result(name: &str, outcomes: &[&str]) -> Value {
    let attempt = |outcome: &&str| match *outcome {
        "failed" => {
            json!({"outcome": outcome, "type": "TimeoutError", "message": format!("{name} lost the basket")})
        }
        _ => json!({"outcome": outcome}),
    };
    let attempts: Vec<_> = outcomes.iter().map(attempt).collect();
    json!({"suite": "tests.cart", "name": name, "file": "tests/test_cart.py", "owner": "@acme/cart", "attempts": attempts})
}

/// A new run of a new commit on trunk, unless `differently` says otherwise.
pub fn run(stack: &Stack, differently: Value) -> Value {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    let id = NEXT.fetch_add(1, Ordering::Relaxed);
    let mut run = json!({"repo": REPO, "branch": "main", "commit": format!("c{id}"), "id": id, "job": "unit", "at": stack.now()});
    for (key, value) in differently.as_object().expect("an object") {
        run[key] = value.clone();
    }
    run
}

/// Returns once the results are scored.
pub async fn upload(stack: &Stack, run: &Value, results: &[Value]) {
    upload_all(stack, &[(run.clone(), results.to_vec())]).await;
}

pub async fn upload_all(stack: &Stack, uploads: &[(Value, Vec<Value>)]) {
    let line =
        |(run, results): &(Value, Vec<Value>)| format!("{}\n", json!({"run": run, "results": results}));
    stack.write("history.jsonl", uploads.iter().map(line).collect::<String>());
    stack.flakeline("import history.jsonl --wait").await.exits(0);
}

/// So many runs on trunk with the same results.
pub async fn on_trunk(stack: &Stack, runs: usize, results: &[Value]) {
    upload_all(stack, &(0..runs).map(|_| (run(stack, json!({})), results.to_vec())).collect::<Vec<_>>())
        .await;
}

/// Passes on trunk until these tests are no longer new, and then one pass on retry, which proves them flaky.
pub async fn flake(stack: &Stack, names: &[&str]) {
    let all = |outcomes| (run(stack, json!({})), names.iter().map(|name| result(name, outcomes)).collect());
    upload_all(stack, &[PASSED, PASSED, PASSED, PASSED, FLAKY].map(all)).await;
}

/// Asks the gate about a pull request of its own on which the test fails as usual. Returns the exit code.
pub async fn gate(stack: &Stack, suite: &str, name: &str) -> i32 {
    let failure = format!(r#"<failure type="TimeoutError" message="{name} lost the basket"/>"#);
    stack.write(
        "gate.xml",
        format!(r#"<testsuite><testcase classname="{suite}" name="{name}">{failure}</testcase></testsuite>"#),
    );
    let (id, at) = (&run(stack, json!({}))["id"], stack.now());
    let change = format!("--repo {REPO} --job unit --branch fix-{id} --commit p{id} --run-id {id} --at {at}");
    stack
        .flakeline(&format!("gate gate.xml --ran-all --server-timeout 90s {change}"))
        .await
        .code
        .expect("an exit")
}

/// The test's explanation.
pub async fn explain(stack: &Stack, name: &str) -> Value {
    stack.flakeline(&format!("explain {name} --repo {REPO} --json")).await.exits(0).json()
}

pub fn kinds(explanation: &Value) -> Vec<&str> {
    explanation["transitions"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}
