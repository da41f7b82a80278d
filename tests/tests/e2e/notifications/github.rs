use flakeline_tests::fakes::GitHub;
use flakeline_tests::fakes::github::{APP_ID, Comment, Fault, Issue, TOKEN};
use flakeline_tests::{Stack, eventually};
use serde_json::json;

use crate::ci::{self, FAILED, FLAKY, PASSED, REPO, result};

fn config(hub: &GitHub, more: &str) -> String {
    format!("[github]\napi_url = '{}'\n{more}", hub.api_url())
}

fn titles(hub: &GitHub) -> Vec<String> {
    hub.read(|it| {
        it.issues.iter().filter(|it| it.body.starts_with("<!--")).map(|it| it.title.clone()).collect()
    })
}

#[tokio::test]
async fn an_app_files_the_worst_groups_within_the_cap_through_limits_and_never_beside_an_open_issue() {
    let hub = GitHub::start(REPO);
    let key = hub.install_app();
    hub.change(|it| {
        let issue =
            |title: &str, is_pull_request| Issue { title: title.into(), is_pull_request, ..Issue::default() };
        it.issues.extend((0..230).map(|_| issue("[flaky-test] tests.cart::test_sum", true)));
        it.issues.push(issue("[flaky-test] tests.cart::test_known", false));
        it.faults.extend([Fault::SecondaryLimit(1), Fault::Exhausted(1), Fault::Status(502)]);
        it.drops_labels = true;
        let commit = |sha: &str, file: &str| (sha.to_owned(), vec![file.to_owned()]);
        it.commits = vec![commit("bad", "a"), commit("aside", "b"), commit("mend", "tests/test_cart.py")];
    });
    let more = format!(
        "app_id = '{APP_ID}'\nmax_open_issues = 2\nremediation_workflow = 'fix.yml'\nprivate_key = '''{key}'''"
    );
    let stack = Stack::embedded(&config(&hub, &more)).await;
    let hostile = "test_sum[@all ``` [a](https://example.com)]";
    let results = |sum, mild| {
        [
            result("test_sum[1]", sum),
            result(hostile, sum),
            result("test_known", sum),
            result("test_mild", mild),
        ]
    };
    let run = |commit| ci::run(&stack, json!({"commit": commit, "tags": {"python": "3.13"}}));
    let old = |commit| {
        ci::run(&stack, json!({"commit": commit, "at": stack.now() - flakeline_core::time::DAY * 2}))
    };
    ci::upload_all(
        &stack,
        &[("x", PASSED), ("y", PASSED), ("a", FLAKY), ("b", PASSED)]
            .map(|(commit, sum)| (old(commit), results(sum, PASSED).into())),
    )
    .await;
    ci::upload(&stack, &run("bad"), &results(FLAKY, PASSED)).await;

    let inputs = hub.until("a dispatch", |it| it.dispatches.first().cloned()).await.1;
    assert!(inputs["issue"] == "232" && inputs["bundle"].as_str().unwrap().contains("/bundle"), "{inputs}");
    let body = hub.read(|it| it.issues[231].body.clone());
    for words in [
        "## Broken Tests",
        "test_sum[1]`: failed 2/5 runs",
        "addressed in mend",
        "lost the basket",
        "`python`: `3.13`",
    ] {
        assert!(body.contains(words), "no {words} in {body}");
    }
    assert!(body.contains(&format!("```` tests.cart::{hostile} ````")) && !body.contains("aside"), "{body}");

    ci::upload(&stack, &run("c"), &results(PASSED, FLAKY)).await;
    ci::upload(&stack, &run("e"), &results(PASSED, FLAKY)).await;
    // After the first of them, the reason is the noise floor.
    eventually("the cap to be the reason", async || {
        ci::explain(&stack, "test_mild").await["issue"]["why_not"].as_str()?.contains("the cap").then_some(())
    })
    .await;
    assert_eq!(titles(&hub), ["[flaky-test] tests.cart::test_sum"]);
    assert_eq!(hub.read(|it| (it.impatient, it.dispatches.len())), (0, 1));

    hub.change(|it| it.token_revoked = true);
    ci::upload(&stack, &run("d"), &results(FLAKY, FLAKY)).await;
    eventually("the metric", async || {
        stack.metrics("all").await.contains(r#"reason="unauthorized""#).then_some(())
    })
    .await;
    assert!(stack.logs().contains("may have been revoked") && !stack.logs().contains("PRIVATE KEY"));
}

#[tokio::test]
async fn a_notifier_killed_in_mid_delivery_loses_nothing_and_opens_no_second_issue() {
    let hub = GitHub::start(REPO);
    hub.change(|it| it.faults.push_back(Fault::Unanswered));
    let mut stack = Stack::cluster(&config(&hub, &format!("token = '{TOKEN}'"))).await;
    ci::flake(&stack, &["test_a", "test_b"]).await;
    hub.issue("the first write", |_| true).await;
    stack.kill("notifier");
    stack.start("notifier").await;
    for name in ["test_a", "test_b"] {
        eventually("its issue to be recorded", async || {
            ci::explain(&stack, name).await["issue"]["number"].as_u64()
        })
        .await;
    }
    let mut titles = titles(&hub);
    titles.sort();
    assert_eq!(titles, ["[flaky-test] tests.cart::test_a", "[flaky-test] tests.cart::test_b"]);
}

#[tokio::test]
async fn a_pull_request_has_one_comment_across_shards_and_reruns() {
    let hub = GitHub::start("acme/store");
    hub.change(|it| {
        it.old_name = Some(REPO.into());
        it.issues.push(Issue { is_pull_request: true, ..Issue::default() });
        it.comments.extend((0..150).map(|_| Comment { issue: 1, body: "Looks good".into(), edits: 0 }));
    });
    let stack = Stack::embedded(&config(&hub, &format!("token = '{TOKEN}'"))).await;
    let send = async |shard, attempt, name, outcome| {
        let run = ci::run(
            &stack,
            json!({"pr": 1, "branch": "fix", "commit": "p1", "id": 7, "shard": shard, "attempt": attempt}),
        );
        ci::upload(&stack, &run, &[result(name, outcome)]).await;
    };
    let says = async |holds: fn(&str) -> bool| {
        hub.until("the comment", |it| it.comments.get(150).filter(|it| holds(&it.body)).map(drop)).await
    };
    send(1, 1, "test_a", FAILED).await;
    says(|body| body.contains("test_a lost the basket")).await;
    send(2, 1, "test_b", FAILED).await;
    says(|body| body.contains("test_a") && body.contains("test_b")).await;
    send(2, 2, "test_b", PASSED).await;
    says(|body| body.contains("test_a") && !body.contains("test_b")).await;
    send(1, 3, "test_a", PASSED).await;
    says(|body| body.contains("No test has failed")).await;
    assert_eq!(hub.read(|it| it.comments.len()), 151);
}
