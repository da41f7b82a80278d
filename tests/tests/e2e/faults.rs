//! Crashes, outages and bad input.

mod input;

use std::time::Duration;

use flakeline_tests::faults::proxy::{Moment, Proxy};
use flakeline_tests::faults::{SHORT_SESSIONS, Trial};
use flakeline_tests::{Stack, eventually, shared, signal};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::ci::{self, FAILED, REPO, result};

#[tokio::test(flavor = "multi_thread")]
async fn one_fault_of_each_kind_changes_nothing() {
    let trial =
        Trial { seed: 1, faults: 23, tests: 700, changes: 16, brokers: 1, long_outage: Duration::ZERO };
    let summary = trial.run().await;
    assert!(summary.transitions > 5 && summary.notifications > 20 && summary.blocked > 0, "{summary:?}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_frozen_scorer_does_not_undo_what_a_person_decided_meanwhile() {
    let (kafka, proxy) = (shared::kafka().await, Proxy::start(&shared::database().await).await);
    let mut stack = Stack::cluster_on(&kafka.brokers(), &proxy.database, SHORT_SESSIONS).await;
    stack.stop("scorer-2").await;
    ci::flake(&stack, &["test_total"]).await;

    let caught = proxy.catch("states", Moment::Before);
    stack
        .post(
            "/v1/uploads",
            &json!({"run": ci::run(&stack, json!({})), "results": [result("test_total", FAILED)]}),
        )
        .await;
    let (held, frozen) = (caught.await.unwrap(), stack.process("scorer").pid());
    signal(frozen, Signal::SIGSTOP);
    stack.start("scorer-2").await;
    ci::on_trunk(&stack, 1, &[result("test_total", ci::PASSED)]).await;
    stack.flakeline(&format!("quarantine reject test_total --reason obsolete --repo {REPO}")).await.exits(0);
    let decided = ci::explain(&stack, "test_total").await;

    drop(held);
    signal(frozen, Signal::SIGCONT);
    let has_rejoined =
        async || stack.metrics("scorer").await.contains("partitions{group=\"scorer\"} 8").then_some(());
    eventually("the frozen scorer to finish and join again", has_rejoined).await;
    let after = ci::explain(&stack, "test_total").await;
    assert_eq!((&after["test"], &after["transitions"]), (&decided["test"], &decided["transitions"]));
    assert_eq!((&after["test"]["state"], &after["test"]["executions"]), (&json!("rejected"), &json!(7)));
}

#[tokio::test]
async fn the_embedded_stack_keeps_what_it_acknowledged_an_instant_before_it_was_killed() {
    let mut stack = Stack::embedded("").await;
    for _ in 0..3 {
        let upload =
            json!({"run": ci::run(&stack, json!({})), "results": [result("test_total", ci::PASSED)]});
        stack.post("/v1/uploads", &upload).await;
        stack.kill("all");
        stack.start("all").await;
    }
    ci::on_trunk(&stack, 1, &[result("test_total", ci::PASSED)]).await;
    assert_eq!(ci::explain(&stack, "test_total").await["test"]["executions"], 4);
}
