use flakeline_core::time::DAY;
use flakeline_tests::Stack;
use flakeline_tests::fakes::slack::Fault;
use flakeline_tests::fakes::{Slack, Webhook, webhook};
use serde_json::json;

use super::ci::{self, FAILED, FLAKY, PASSED, result};

#[tokio::test]
async fn a_webhook_hears_of_a_quarantine_through_rate_limits_and_outages_and_of_no_old_run() {
    let (slack, hook) = (Slack::start(), Webhook::start());
    slack.change(|it| it.faults.extend([Fault::RateLimited(1), Fault::Status(503)]));
    let (url, hook_url, secret) = (slack.webhook_url(), hook.url(), webhook::SECRET);
    let config = format!(
        "quarantine.mode = 'auto'\nslack.webhook_url = '{url}'\nwebhooks.jira = {{ url = '{hook_url}', secret = '{secret}' }}"
    );
    let stack = Stack::embedded(&config).await;
    let long_ago = ci::run(&stack, json!({"at": stack.now() - DAY * 2}));
    ci::upload(&stack, &long_ago, &[result("test_old", FLAKY), result("test_older", FAILED)]).await;
    ci::on_trunk(&stack, 5, &[result("test_total", PASSED)]).await;
    ci::on_trunk(&stack, 1, &[result("test_total", FLAKY)]).await;

    let page = format!("{}/tests/", stack.url());
    slack
        .hears(&[
            "Quarantined",
            "test_total",
            "known flaky test",
            "passed on retry",
            "@acme/cart",
            "Next:",
            &page,
        ])
        .await;
    assert_eq!(slack.read(|it| (it.messages.len(), it.errors.clone())), (1, vec!["ratelimited".to_owned()]));
    assert!(!stack.logs().contains("/services/"), "the webhook's URL is a secret");
    let events = hook.until("three events", |it| (it.accepted.len() >= 3).then(|| it.accepted.clone())).await;
    let mut kinds: Vec<_> = events.iter().filter_map(|(_, body)| body["type"].as_str()).collect();
    kinds.sort_unstable();
    assert_eq!(kinds, ["failure", "flaky", "quarantined"]);
    assert!(
        events.iter().all(|(id, body)| body["id"] == *id && body["data"]["test"]["name"] == "test_total")
    );
}
