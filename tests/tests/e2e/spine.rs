//! The main job from end to end, told once and run on both stacks.

use flakeline_core::time::DAY;
use flakeline_tests::fakes::Slack;
use flakeline_tests::{Output, Stack, eventually};
use serde_json::Value;

const USUAL: &str = r#"<failure type="TimeoutError" message="no answer from the cart after 5000 ms"/>"#;
const DIFFERENT: &str = r#"<failure type="KeyError" message="'currency'"/>"#;
const PASS: &str = "";

fn config(slack: &Slack) -> String {
    format!(
        "quarantine = {{ mode = 'auto', default_owner = '@acme/cart' }}\nslack.webhook_url = '{}'",
        slack.webhook_url()
    )
}

/// Runs the client on a report in which `test_total` and `test_tax` end like this.
async fn job(stack: &Stack, command: &str, [total, tax]: [&str; 2]) -> Output {
    let case =
        |name, end| format!(r#"<testcase classname="tests.cart" name="{name}" time="0.1">{end}</testcase>"#);
    let cases = case("test_total", total) + &case("test_tax", tax) + &case("test_empty", PASS);
    stack.write("junit.xml", format!(r#"<testsuite name="pytest" tests="3">{cases}</testsuite>"#));
    // A busy machine must not be taken for an outage.
    let run = format!("--repo acme/shop --job unit --at {} --server-timeout 90s", stack.now());
    stack.flakeline(&format!("{command} junit.xml {run}")).await
}

async fn gate(stack: &Stack, pr: u32, ends: [&str; 2]) -> Output {
    let change = format!("--branch fix-{pr} --pr {pr} --commit {pr:040} --run-id {pr}");
    job(stack, &format!("gate --exit-code 1 --json {change}"), ends).await
}

async fn tests(stack: &Stack) -> Value {
    stack.flakeline("tests --repo acme/shop --json").await.exits(0).json()
}

fn named<'a>(tests: &'a Value, name: &str) -> &'a Value {
    tests.as_array().unwrap().iter().find(|test| test["name"] == name).unwrap()
}

async fn only_the_usual_failure_is_excused(stack: &Stack, first_pr: u32) {
    let excused = gate(stack, first_pr, [USUAL, PASS]).await.exits(0).json();
    assert_eq!(
        (&excused["failures"][0]["name"], &excused["failures"][0]["blocking"]),
        (&"test_total".into(), &false.into())
    );
    gate(stack, first_pr + 1, [DIFFERENT, PASS]).await.exits(1);
    gate(stack, first_pr + 2, [PASS, USUAL]).await.exits(1);
    gate(stack, first_pr + 3, [USUAL, DIFFERENT]).await.exits(1);
}

async fn a_flake_is_excused_until_its_lease_ends(mut stack: Stack, slack: Slack) {
    let trunk = |run: u32, attempt| {
        format!("upload --wait --branch main --commit {run:040} --run-id {run} --attempt {attempt}")
    };
    for run in 1..=6 {
        job(&stack, &trunk(run, 1), [PASS, PASS]).await.exits(0);
    }
    gate(&stack, 100, [USUAL, PASS]).await.exits(1);
    job(&stack, &trunk(7, 1), [USUAL, PASS]).await.exits(0);
    job(&stack, &trunk(7, 2), [PASS, PASS]).await.exits(0);

    let listed = tests(&stack).await;
    let flaky = named(&listed, "test_total");
    assert_eq!((&flaky["state"], &flaky["health"]), (&"quarantined".into(), &"flaky".into()), "{flaky}");
    assert_eq!((&flaky["executions"], &flaky["quarantine"]["owner"]), (&9.into(), &"@acme/cart".into()));
    assert_eq!(named(&listed, "test_tax")["state"], "stable");
    slack.hears(&["quarantined", "test_total"]).await;
    only_the_usual_failure_is_excused(&stack, 110).await;

    let scored = async || Some(tests(&stack).await).filter(|it| named(it, "test_total")["executions"] == 13);
    let before = eventually("the gates' uploads to be scored", scored).await;
    stack.restart().await;
    assert_eq!(tests(&stack).await, before);
    only_the_usual_failure_is_excused(&stack, 120).await;

    stack.advance(DAY * 15);
    slack.hears(&["expired", "test_total"]).await;
    assert_eq!(named(&tests(&stack).await, "test_total")["quarantine"]["status"], "expired");
    gate(&stack, 130, [USUAL, PASS]).await.exits(1);
}

#[tokio::test]
async fn on_the_embedded_stack() {
    let slack = Slack::start();
    a_flake_is_excused_until_its_lease_ends(Stack::embedded(&config(&slack)).await, slack).await;
}

#[tokio::test]
async fn on_kafka_with_each_service_apart_and_two_scorers() {
    let slack = Slack::start();
    let stack = Stack::cluster(&config(&slack)).await;
    for scorer in ["scorer", "scorer-2"] {
        let has_half =
            |metrics: &String| metrics.contains("flakeline_consumer_partitions{group=\"scorer\"} 8\n");
        eventually("the scorers to share the work", async || {
            Some(stack.metrics(scorer).await).filter(has_half)
        })
        .await;
    }
    a_flake_is_excused_until_its_lease_ends(stack, slack).await;
}
