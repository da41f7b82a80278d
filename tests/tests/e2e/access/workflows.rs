use flakeline_core::time::MINUTE;
use flakeline_tests::fakes::Issuer;
use flakeline_tests::{Stack, run};
use serde_json::{Value, json};

use super::{send_upload, upload};

const AUDIENCE: &str = "https://flakeline.example";

fn claims(event: &str, git_ref: &str, head_ref: &str) -> Value {
    json!({
        "repository": "acme/shop", "repository_id": "20", "repository_owner_id": "10",
        "event_name": event, "ref": git_ref, "head_ref": head_ref, "sha": "proven",
    })
}

async fn trusting(issuer: &Issuer) -> Stack {
    let issuer = issuer.url();
    Stack::embedded(&format!(
        "[auth.github_actions]\nowner_ids = [10]\naudiences = ['{AUDIENCE}']\nissuer = '{issuer}'"
    ))
    .await
}

#[tokio::test]
async fn a_pull_request_gates_with_no_secret_and_cannot_pose_as_trunk() {
    let issuer = Issuer::start();
    let stack = trusting(&issuer).await;
    issuer.change(|it| it.claims = claims("pull_request", "refs/pull/7/merge", "fix"));
    let case = r#"<testcase classname="cart" name="test_total"><failure message="no"/></testcase>"#;
    stack.write("report.xml", format!("<testsuite>{case}</testsuite>"));
    let mut client = stack.client();
    client.env_remove("FLAKELINE_TOKEN").envs(issuer.job_variables());
    let arguments = "gate report.xml --repo acme/shop --branch main --commit of-trunk --run-id 1 --json";
    let verdict = run(client.args(arguments.split(' '))).await.exits(1).json();

    let stored =
        "SELECT origin.place, origin.branch, origin.pr, origin.commit, lower(leftPad(hex(job_run), 16, '0'))";
    let job_run = verdict["job_run"].as_str().unwrap();
    assert_eq!(
        stack.sql(&format!("{stored} FROM uploads")).await,
        format!("change\tfix\t7\tproven\t{job_run}")
    );
}

#[tokio::test]
async fn only_a_current_token_of_a_trusted_repository_for_this_server_is_good() {
    let issuer = Issuer::start();
    let stack = trusting(&issuer).await;
    issuer.change(|it| it.claims = claims("push", "refs/heads/main", ""));
    let token = |mut more: Value| {
        more.as_object_mut().unwrap().entry("aud").or_insert(json!(AUDIENCE));
        issuer.read(|it| it.sign(&more))
    };
    let status = async |token: &str| send_upload(&stack, token, &upload(&stack, "acme/shop")).await.0;
    let (good, now) = (token(json!({})), stack.now().0 / 1000);
    assert_eq!(status(&good).await, 200);
    for (change, expected) in [
        (json!({"aud": ["other", AUDIENCE]}), 200),
        (json!({"aud": "https://github.com/acme"}), 401),
        (json!({"iss": format!("{}/other", issuer.url())}), 401),
        (json!({"exp": now - 120}), 401),
        (json!({"exp": null}), 401),
        (json!({"nbf": now + 3600}), 401),
        (json!({"repository_owner_id": "11"}), 403),
        (json!({"repository": "acme/bank"}), 403),
    ] {
        assert_eq!(status(&token(change.clone())).await, expected, "{change}");
    }
    let (other, part) =
        (token(json!({"sha": "other"})), |it: &str, n| it.split('.').nth(n).unwrap().to_owned());
    let altered = [part(&good, 0), part(&other, 1), part(&good, 2)].join(".");
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", part(&good, 1));
    assert_eq!([status(&altered).await, status(&unsigned).await, status("a.b.c").await], [401; 3]);
    assert_eq!(issuer.read(|it| it.fetches), 1);

    issuer.change(|it| it.rotate_key());
    stack.advance(MINUTE);
    assert_eq!([status(&token(json!({}))).await, status(&good).await], [200, 401]);
}
