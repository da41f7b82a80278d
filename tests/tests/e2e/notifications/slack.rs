use std::time::SystemTime;

use flakeline_core::time::{DAY, HOUR};
use flakeline_tests::fakes::slack::{APP_TOKEN, BOT_TOKEN, Fault, SIGNING_SECRET};
use flakeline_tests::fakes::{Slack, Webhook, webhook};
use flakeline_tests::{Stack, eventually, run};
use serde_json::json;

use crate::ci::{self, FAILED, FLAKY, PASSED, result};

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

#[tokio::test]
async fn five_hundred_tests_broken_by_one_commit_are_one_alert_that_a_replay_does_not_repeat() {
    let slack = Slack::start();
    slack.change(|it| {
        it.channels = vec!["ci".into()];
        it.dead.insert("dead".into(), "channel_is_archived");
    });
    let (api, dead) = (slack.api_url(), slack.webhook_url_of("dead"));
    let config = format!(
        "[slack]\nbot_token = '{BOT_TOKEN}'\napi_url = '{api}'\nchannel = '#ci'\ndigest = 'off'
        routes = [{{ repos = ['acme/old'], webhook_url = '{dead}' }}]"
    );
    let mut stack = Stack::cluster(&config).await;
    let elsewhere = |_| (ci::run(&stack, json!({"repo": "acme/old"})), vec![result("test_old", FLAKY)]);
    ci::upload_all(&stack, &[(); 5].map(elsewhere)).await;
    let all = |outcome| {
        (0..500).map(|index| result(&format!("<!channel> test_{index}"), outcome)).collect::<Vec<_>>()
    };
    ci::on_trunk(&stack, 5, &all(PASSED)).await;
    ci::on_trunk(&stack, 3, &all(FAILED)).await;
    let alert = slack.hears(&["Broken on trunk", "500 tests"]).await;
    assert!(!alert.text().contains("<!channel>"));

    stack.rewind().await;
    slack.change(|it| it.faults.push_back(Fault::Error("internal_error")));
    ci::flake(&stack, &["test_last"]).await;
    slack.hears(&["proposed", "test_last"]).await;
    // Until the third red run it looks like an incident, which is told if that run is slow to come.
    let (incidents, others): (Vec<_>, Vec<_>) =
        slack.messages().into_iter().partition(|message| message.text().contains("*Incident*"));
    assert!(incidents.len() <= 1 && others.len() == 2, "{incidents:#?} {others:#?}");
    assert!(stack.logs().contains("channel_is_archived"));
}

#[tokio::test]
async fn buttons_work_over_socket_mode_and_by_no_forged_request_and_a_digest_follows() {
    let slack = Slack::start();
    let (url, api) = (slack.webhook_url(), slack.api_url());
    let digest = (flakeline_core::time::Time::from(SystemTime::now()) + HOUR * 2).format("%a %H:%M");
    let config = format!(
        "[slack]\nwebhook_url = '{url}'\napi_url = '{api}'\napp_token = '{APP_TOKEN}'\nsigning_secret = '{SIGNING_SECRET}'
        approvers = ['ULEAD']\ndigest = '{digest}'"
    );
    let mut stack = Stack::embedded(&config).await;
    ci::flake(&stack, &["test_total"]).await;
    let proposal = slack.hears(&["proposed"]).await;
    let (actions, approval) =
        (format!("{}/slack/actions", stack.url()), slack.press(&proposal, "Approve", "ULEAD", None));
    assert_eq!(Slack::request(&actions, &approval, "a guess", SystemTime::now()).await, 401);
    assert_eq!(Slack::request(&actions, &approval, SIGNING_SECRET, SystemTime::now() - HOUR).await, 401);

    slack.push(&slack.press(&proposal, "Wrong label", "ULEAD", None)).await;
    eventually("the feedback", async || {
        (stack.get("/v1/feedback").await["wrong_label_rate"] == 1.0).then_some(())
    })
    .await;
    slack.refresh_socket();
    slack.push(&approval).await;
    slack.hears(&["Quarantined", "ULEAD"]).await;

    stack.advance(HOUR * 3);
    slack.hears(&["Weekly digest", "@acme/cart", "Quarantined: 1", "test_total"]).await;
    stack.restart().await;
    run(stack.server().args(["notify", "test"])).await.exits(0).says("ok");
    ci::flake(&stack, &["test_tax"]).await;
    slack.hears(&["proposed", "test_tax"]).await;
    slack.hears(&["a test message"]).await;
    assert_eq!(slack.messages().iter().filter(|it| it.says("Weekly digest")).count(), 1);
}
