use flakeline_core::time::DAY;
use flakeline_tests::{Stack, eventually, signal};
use futures_util::future::join_all;
use nix::sys::signal::Signal;
use serde_json::json;

use super::{new_token, send_upload, upload};

#[tokio::test]
async fn a_token_works_from_its_creation_until_it_is_revoked_or_expires() {
    let stack = Stack::embedded("").await;
    let create = async |flags: &str| {
        let created = stack.flakeline(&format!("token create {flags} --json")).await.exits(0).json();
        created["secret"].as_str().unwrap().to_owned()
    };
    let ci = create("ci --role upload --repo acme/shop").await;
    let brief = create("brief --role upload --all-repos --for 1h").await;
    let (shop, bank) = (upload(&stack, "acme/shop"), upload(&stack, "acme/bank"));
    assert_eq!(send_upload(&stack, &ci, &shop).await.0, 200);
    assert_eq!(send_upload(&stack, &ci, &bank).await.0, 403);
    assert_eq!(send_upload(&stack, &brief, &bank).await.0, 200);
    assert_eq!(send_upload(&stack, &format!("{ci}0"), &shop).await.0, 401);

    stack.flakeline("token create ci --role read --all-repos").await.says("already named ci");
    stack.flakeline("token create admin --role read --all-repos").await.exits(2);
    stack.flakeline("token create wide --role read").await.exits(2).says("--all-repos");
    stack.flakeline("token list").await.exits(0).says("acme/shop");
    let kept =
        [stack.sql("SELECT * FROM tokens").await, stack.get("/v1/tokens").await.to_string(), stack.logs()];
    assert!(kept.iter().all(|text| text.contains("brief") && !text.contains(&ci[4..])));

    stack.flakeline("token revoke ci").await.exits(0);
    let (status, why) = send_upload(&stack, &ci, &shop).await;
    assert!(status == 401 && why.contains("revoked"), "{why}");
    let successor = create("ci --role upload --repo acme/shop").await;
    assert_eq!(send_upload(&stack, &successor, &shop).await.0, 200);
    assert_eq!(send_upload(&stack, &ci, &shop).await.0, 401);

    stack.advance(DAY);
    let (status, why) = send_upload(&stack, &brief, &shop).await;
    assert!(status == 401 && why.contains("expired"), "{why}");

    // As another replica revokes: in ClickHouse alone.
    let store = stack.store();
    for (hash, mut token) in store.tokens().await.unwrap() {
        token.revoked_at = Some(stack.now());
        store.write_token(&hash, &token).await.unwrap();
    }
    let is_refused = async || (send_upload(&stack, &successor, &shop).await.0 == 401).then_some(());
    eventually("the revocation", is_refused).await;
}

#[tokio::test]
async fn a_known_token_uploads_while_clickhouse_is_down() {
    let stack = Stack::embedded("").await;
    let (ci, shop) = (new_token(&stack, "ci", "upload", json!(null)).await, upload(&stack, "acme/shop"));
    assert_eq!(send_upload(&stack, &ci, &shop).await.0, 200);

    signal(stack.engine_pid(), Signal::SIGSTOP);
    let unknown = send_upload(&stack, "flk_unknown", &shop).await.0;
    let known = send_upload(&stack, &ci, &shop).await.0;
    signal(stack.engine_pid(), Signal::SIGCONT);
    assert_eq!((unknown, known), (503, 200));
}

#[tokio::test]
async fn a_flood_gets_429_while_other_tokens_carry_on() {
    let stack = Stack::embedded("auth.max_rate = 3").await;
    let flooder = new_token(&stack, "flooder", "upload", json!(null)).await;
    let (other, shop) =
        (new_token(&stack, "other", "upload", json!(null)).await, upload(&stack, "acme/shop"));
    let flood = join_all((0..60).map(|_| send_upload(&stack, &flooder, &shop)));
    let (flood, bystander) = tokio::join!(flood, send_upload(&stack, &other, &shop));
    let count = |status| flood.iter().filter(|answer| answer.0 == status).count();
    assert!(count(200) >= 3 && count(429) > 0 && count(200) + count(429) == 60, "{flood:?}");
    assert_eq!(bystander.0, 200);
}
