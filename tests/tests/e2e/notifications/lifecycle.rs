//! A lease from beginning to end, as Slack and GitHub see it.

use std::time::SystemTime;

use flakeline_core::time::DAY;
use flakeline_tests::Stack;
use flakeline_tests::fakes::slack::{BOT_TOKEN, Message, SIGNING_SECRET};
use flakeline_tests::fakes::{GitHub, Slack, github};

use crate::ci::{self, FLAKY, PASSED, REPO, result};

async fn start() -> (Stack, Slack, GitHub) {
    let (slack, hub) = (Slack::start(), GitHub::start(REPO));
    slack.change(|it| it.channels = vec!["cart".into(), "leads".into()]);
    let config = format!(
        "quarantine.fallback_owner = '@acme/leads'
        github = {{ token = '{}', api_url = '{}' }}
        [slack]
        bot_token = '{BOT_TOKEN}'
        signing_secret = '{SIGNING_SECRET}'
        api_url = '{}'
        digest = 'off'
        routes = [
            {{ owners = ['@acme/cart'], channel = '#cart', approvers = ['UCART'] }},
            {{ owners = ['@acme/leads'], channel = '#leads' }},
        ]",
        github::TOKEN,
        hub.api_url(),
        slack.api_url()
    );
    let stack = Stack::embedded(&config).await;
    ci::on_trunk(&stack, 9, &[result("test_total", PASSED)]).await;
    ci::on_trunk(&stack, 1, &[result("test_total", FLAKY)]).await;
    (stack, slack, hub)
}

/// Returns the reply.
async fn press(
    stack: &Stack,
    slack: &Slack,
    message: &Message,
    [label, user]: [&str; 2],
    typed: Option<&str>,
) -> String {
    let (url, earlier) = (format!("{}/slack/actions", stack.url()), slack.read(|it| it.replies.len()));
    assert_eq!(
        Slack::request(&url, &slack.press(message, label, user, typed), SIGNING_SECRET, SystemTime::now())
            .await,
        200
    );
    slack.until("a reply", |it| it.replies.get(earlier).cloned()).await
}

#[tokio::test]
async fn a_flake_is_proposed_approved_reminded_extended_and_expires() {
    let (stack, slack, hub) = start().await;
    let gate = async || ci::gate(&stack, "tests.cart", "test_total").await;
    let proposal = slack.hears(&["proposed", "test_total"]).await;
    assert_eq!((proposal.channel.as_str(), gate().await), ("cart", 1));
    let withheld =
        async || ci::explain(&stack, "test_total").await["issue"]["why_not"].as_str().map(str::to_owned);
    assert!(flakeline_tests::eventually("a reason", withheld).await.contains("10% of its runs"));

    assert!(press(&stack, &slack, &proposal, ["Approve", "UOTHER"], None).await.contains("not among"));
    assert!(
        press(&stack, &slack, &proposal, ["Approve", "UCART"], None)
            .await
            .contains("quarantined by <@UCART>")
    );
    assert!(
        press(&stack, &slack, &proposal, ["Decline", "UCART"], None).await.contains("has changed meanwhile")
    );
    assert_eq!(gate().await, 0);
    let issue = hub.issue("the lease", |it| it.body.contains("quarantined until")).await;
    assert_eq!(
        (issue.title.as_str(), issue.labels),
        ("[flaky-test] tests.cart::test_total", vec!["flaky-test".into()])
    );
    assert!(issue.body.contains("1/10 runs"), "{}", issue.body);

    stack.advance(DAY * 12);
    let reminder = slack.hears(&["Quarantine expiring"]).await;
    assert!(press(&stack, &slack, &reminder, ["Extend", "UCART"], None).await.contains("type a reason"));
    assert!(
        press(&stack, &slack, &reminder, ["Extend", "UCART"], Some("a fix is in review"))
            .await
            .contains("extended")
    );
    let end = (stack.now() + DAY * 16).format("%Y-%m-%d");
    hub.issue("the new end", |it| it.body.contains(&end)).await;

    stack.advance(DAY * 14);
    slack
        .until("a second reminder", |it| {
            (it.messages.iter().filter(|it| it.says("Quarantine expiring")).count() == 2).then_some(())
        })
        .await;
    assert_eq!(gate().await, 0);
    stack.advance(DAY);
    assert_eq!(slack.hears(&["Escalated"]).await.channel, "leads");
    stack.advance(DAY);
    slack.hears(&["Quarantine expired"]).await;
    hub.issue("the expiry", |it| it.body.contains("expired") && it.closed.is_none()).await;
    assert_eq!(gate().await, 1);
    stack.advance(DAY * 3);
    slack.hears(&["Overdue"]).await;
    stack.flakeline(&format!("quarantine check --repo {REPO}")).await.exits(1).says("overdue");

    let story = ci::explain(&stack, "test_total").await;
    assert_eq!(
        ci::kinds(&story),
        [
            "flaky",
            "proposed",
            "quarantined",
            "expiring",
            "extended",
            "expiring",
            "escalated",
            "expired",
            "overdue"
        ]
    );
    let extension = &story["transitions"][4];
    assert_eq!(
        (&extension["by"], &extension["reason"]),
        (&"ucart (Slack UCART)".into(), &"a fix is in review".into())
    );
    assert_eq!(hub.read(|it| it.issues.len()), 1);
}

#[tokio::test]
async fn a_fix_releases_the_lease_and_closes_the_issue_until_a_relapse() {
    let (stack, slack, hub) = start().await;
    stack.flakeline(&format!("quarantine approve test_total --repo {REPO}")).await.exits(0);
    hub.issue("an issue", |it| it.closed.is_none()).await;
    ci::on_trunk(&stack, 300, &[result("test_total", PASSED)]).await;
    slack.hears(&["Recovered", "out of quarantine"]).await;
    hub.issue("it to close", |it| it.closed.is_some() && it.body.contains("recovered")).await;
    assert_eq!(ci::gate(&stack, "tests.cart", "test_total").await, 1);

    stack.advance(DAY * 4);
    ci::on_trunk(&stack, 2, &[result("test_total", FLAKY)]).await;
    hub.issue("it to reopen", |it| {
        it.closed.is_none() && it.body.contains("/2 runs") || it.body.contains("/1 runs")
    })
    .await;

    stack.advance(DAY * 31);
    hub.issue("it to close once the test is gone", |it| it.closed.is_some()).await;
    assert_eq!(
        (hub.read(|it| it.issues.len()), &ci::explain(&stack, "test_total").await["test"]["gone"]),
        (1, &true.into())
    );
}
