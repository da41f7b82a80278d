//! What people do to leases from the command line, and what time does to them.

use flakeline_core::time::DAY;
use flakeline_tests::{Stack, eventually};
use serde_json::{Value, json};

use crate::ci::{self, FAILED, FLAKY, PASSED, REPO, result};

const AUTO: &str = "quarantine.mode = 'auto'";

async fn quarantine(stack: &Stack, arguments: &str) -> flakeline_tests::Output {
    stack.flakeline(&format!("quarantine {arguments} --repo {REPO}")).await
}

#[tokio::test]
async fn two_expiry_replicas_catch_up_after_downtime_and_act_once() {
    let mut stack = Stack::cluster(AUTO).await;
    ci::flake(&stack, &["test_total"]).await;
    stack.stop("expiry").await;
    stack.advance(DAY * 15);
    assert_eq!(ci::gate(&stack, "tests.cart", "test_total").await, 1, "the gate reads the expiry itself");
    stack.advance(DAY * 3);
    stack.start("expiry").await;
    stack.start("expiry-2").await;
    let told = async || {
        Some(ci::explain(&stack, "test_total").await).filter(|it| ci::kinds(it).contains(&"overdue"))
    };
    eventually("a notice", told).await;
    stack.restart().await;
    quarantine(&stack, "release test_total").await.exits(0);
    assert_eq!(
        ci::kinds(&ci::explain(&stack, "test_total").await),
        ["flaky", "quarantined", "expired", "overdue", "released"]
    );
}

#[tokio::test]
async fn a_team_extends_and_rejects_and_ci_checks_up_on_it() {
    let stack = Stack::embedded(AUTO).await;
    let tests = |outcome| ["test_a", "test_b", "test_b_too"].map(|name| result(name, outcome));
    ci::flake(&stack, &["test_a", "test_b", "test_b_too"]).await;
    quarantine(&stack, "check").await.exits(0);
    quarantine(&stack, "extend --owner @acme/cart").await.exits(3).says("needs a reason");
    let extended =
        quarantine(&stack, "extend --owner @acme/cart --reason freeze --for 2d --json").await.exits(0).json();
    assert_eq!(extended.as_array().unwrap().iter().filter(|it| it["quarantine"]["renewals"] == 1).count(), 3);

    for name in ["test_a", "test_b"] {
        quarantine(&stack, &format!("reject {name} --reason obsolete")).await.exits(0);
    }
    let list = quarantine(&stack, "skip-list pytest").await.exits(0).says("test_b_too would be skipped too");
    assert_eq!(list.stdout, "--deselect=tests/cart.py::test_a\n");
    quarantine(&stack, "check").await.exits(0);
    ci::on_trunk(&stack, 1, &tests(PASSED)).await;
    quarantine(&stack, "check").await.exits(1).says("still runs");
    assert_eq!(ci::gate(&stack, "tests.cart", "test_a").await, 1);

    let id = ci::explain(&stack, "test_b_too").await["test"]["id"].clone();
    let retire =
        stack.request(reqwest::Method::POST, &format!("/v1/tests/{}/quarantine", id.as_str().unwrap()));
    assert_eq!(flakeline_tests::send(retire.json(&json!({"action": "retire"}))).await.0, 400);
}

#[tokio::test]
async fn an_emergency_pin_covers_one_failure_of_a_broken_test_for_a_day() {
    let stack = Stack::embedded("").await;
    ci::on_trunk(&stack, 5, &[result("test_total", PASSED)]).await;
    ci::on_trunk(&stack, 3, &[result("test_total", FAILED)]).await;
    quarantine(&stack, "add test_total").await.exits(3).says("would cover nothing");
    let run = ci::explain(&stack, "test_total").await["history"][0]["origin"]["run"].clone();
    let pin = format!("add test_total --from-run {}", run.as_str().unwrap());
    quarantine(&stack, &format!("{pin} --for 2d")).await.exits(3).says("at most 1day");
    quarantine(&stack, &pin).await.exits(0);
    assert_eq!(ci::gate(&stack, "tests.cart", "test_total").await, 0);
    stack.advance(DAY);
    assert_eq!(ci::gate(&stack, "tests.cart", "test_total").await, 1);
}

#[tokio::test]
async fn a_move_carries_history_signatures_and_the_expiry() {
    let stack = Stack::embedded(AUTO).await;
    let java = |package: &str, name: &str, outcomes| {
        let mut result = result(name, outcomes);
        (result["suite"], result["file"]) = (format!("{package}.CartTest").into(), Value::Null);
        result["attempts"][0]["trace"] =
            format!("TimeoutError\n\tat {package}.Basket.load(Basket.java:7)").into();
        result
    };
    let suite = |package, total| [java(package, "total", total), java(package, "tax", PASSED)];
    ci::on_trunk(&stack, 6, &suite("com.shop.cart", PASSED)).await;
    ci::on_trunk(&stack, 1, &suite("com.shop.cart", FLAKY)).await;
    let before = ci::explain(&stack, "total").await["test"].clone();
    stack.advance(DAY * 3);

    let rename = format!("rename --repo {REPO} --map com.shop.cart=com.shop.basket");
    stack.flakeline(&format!("{rename} --dry-run")).await.exits(0).says("Would move 2 tests");
    assert_eq!(ci::explain(&stack, "total").await["test"]["id"], before["id"]);
    stack.flakeline(&rename).await.exits(0).says("Moved 2 tests");
    stack.flakeline(&rename).await.exits(2);

    let tests = stack.get("/v1/tests").await;
    let [tax, total] = tests.as_array().unwrap().as_slice() else { panic!("{tests}") };
    assert_eq!(
        (&tax["suite"], &tax["state"], &tax["executions"]),
        (&"com.shop.basket.CartTest".into(), &"stable".into(), &7.into())
    );
    for field in ["/state", "/health", "/executions", "/pass_rate", "/quarantine/expires_at"] {
        assert_eq!(total.pointer(field), before.pointer(field), "{field}");
    }
    assert_ne!(total["quarantine"]["signatures"], before["quarantine"]["signatures"]);
    ci::upload(
        &stack,
        &ci::run(&stack, json!({"branch": "fix", "pr": 3})),
        &suite("com.shop.basket", FAILED),
    )
    .await;
    let groups = ci::explain(&stack, "total").await["signatures"].clone();
    assert_eq!(
        (groups.as_array().unwrap().len(), &groups[0]["failures"], &groups[0]["covered"]),
        (1, &2.into(), &true.into())
    );
}
