use std::path::Path;
use std::sync::Arc;

use flakeline_bus::{EmbeddedLog, Log, Polled, PublishError, Record, Subscription, Topic};
use flakeline_tests::PATIENCE;

use super::contract;
use super::probe::{Running, backlog, read, send};

fn open(path: &Path) -> Arc<dyn Log> {
    Arc::new(EmbeddedLog::open(path).unwrap())
}

fn mebibyte() -> Vec<Record> {
    vec![Record { partition: 0, payload: vec![1; 1 << 20] }]
}

async fn seated(log: &dyn Log, group: &str) -> Box<dyn Subscription> {
    let mut subscription = log.subscribe(Topic::Results, group).await.unwrap();
    assert!(matches!(subscription.poll(0, PATIENCE).await, Ok(Polled::Assigned(_))));
    subscription
}

async fn finish_some(subscription: &mut dyn Subscription) -> usize {
    let Ok(Polled::Messages(messages)) = subscription.poll(usize::MAX, PATIENCE).await else { panic!() };
    subscription.finish();
    messages.len()
}

#[tokio::test(flavor = "multi_thread")]
async fn keeps_the_contract() {
    let folder = tempfile::tempdir().unwrap();
    contract::holds(async |name| open(&folder.path().join(name))).await;
}

#[tokio::test]
async fn trims_what_every_group_has_finished_and_never_reuses_an_offset() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let log = open(&path);
    let (mut quick, mut slow) = (seated(&*log, "quick").await, seated(&*log, "slow").await);
    log.publish(Topic::Results, vec![Record { partition: 9, payload: vec![9] }]).await.unwrap();
    for _ in 0..24 {
        log.publish(Topic::Results, mebibyte()).await.unwrap();
        finish_some(&mut *quick).await;
    }
    assert_eq!(backlog(&*log, Topic::Results, "new").await, 25);
    assert_eq!(finish_some(&mut *slow).await, 25);
    assert!(backlog(&*log, Topic::Results, "new").await <= 18);

    drop((quick, slow, log));
    let log = open(&path);
    assert_eq!(send(&*log, 9, &["next"]).await, [1]);
    assert_eq!(backlog(&*log, Topic::Results, "slow").await, 1);
}

#[tokio::test]
async fn pushes_back_until_the_consumer_catches_up() {
    let folder = tempfile::tempdir().unwrap();
    let log = EmbeddedLog::with_backlog(&folder.path().join("log"), 2 << 20).unwrap();
    let mut subscription = seated(&log, "scorer").await;
    for expected in [Ok(vec![0]), Ok(vec![1]), Err(PublishError::Full)] {
        assert_eq!(log.publish(Topic::Results, mebibyte()).await, expected);
    }
    assert_eq!(finish_some(&mut *subscription).await, 2);
    assert_eq!(log.publish(Topic::Results, mebibyte()).await, Ok(vec![2]));
}

#[tokio::test]
async fn publishes_at_the_same_time_each_get_their_own_offsets() {
    let folder = tempfile::tempdir().unwrap();
    let log = open(&folder.path().join("log"));
    let publish = |byte| log.publish(Topic::Results, vec![Record { partition: 4, payload: vec![byte] }; 2]);
    let receipts = futures_util::future::try_join_all((0..=255).map(publish)).await.unwrap();
    let stored = read(&*log, Topic::Results, 512, usize::MAX).await.concat();
    for (byte, offsets) in (0..=255).zip(receipts) {
        assert_eq!(offsets.iter().map(|&offset| stored[offset as usize][0]).collect::<Vec<_>>(), [byte; 2]);
    }
}

#[tokio::test]
async fn hears_what_another_process_publishes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("log");
    let (server, command) = (open(&path), open(&path));
    let mut worker = Running::start(&server, "probe");
    send(&*server, 0, &["a"]).await;
    worker.hears("a").await;
    assert_eq!(send(&*command, 0, &["b"]).await, [1]);
    assert_eq!(worker.hears("b").await, ["a", "b"]);
    worker.stop().await;
}

#[test]
fn refuses_a_newer_format_and_a_foreign_file() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |name| format!("{:#}", EmbeddedLog::open(&folder.path().join(name)).err().unwrap());
    let newer = rusqlite::Connection::open(folder.path().join("newer")).unwrap();
    newer.pragma_update(None, "user_version", 99).unwrap();
    assert!(refusal("newer").contains("a newer Flakeline wrote it"));
    std::fs::write(folder.path().join("foreign"), "not a database, but long enough to pass for one").unwrap();
    assert!(refusal("foreign").contains("foreign: file is not a database"));
}
