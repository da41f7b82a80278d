//! What every log does, each case on topics of its own.

use std::sync::Arc;

use flakeline_bus::dead_letters::{Replayed, discard, list, replay};
use flakeline_bus::{Log, PARTITIONS, PublishError, Record, Topic};
use flakeline_core::event::Findings;
use flakeline_core::time::Time;
use flakeline_schemas::{DeadLetter, encode};

use super::probe::{Running, backlog, dead_letters, note, read, send};

/// Runs every case at once, since they mostly wait.
pub async fn holds(new_log: impl AsyncFn(&str) -> Arc<dyn Log>) {
    macro_rules! cases {
        ($($case:ident),+) => { tokio::join!($(async { $case(new_log(stringify!($case)).await).await }),+) };
    }
    cases!(
        order_and_offsets,
        groups_resume_where_they_finished,
        an_outage_loses_nothing,
        bad_messages_become_dead_letters,
        dead_letters_are_listed_replayed_and_discarded,
        a_flood_of_them_halts,
        size_limits,
        replicas_share_and_take_over
    );
}

async fn order_and_offsets(log: Arc<dyn Log>) {
    log.ping().await.unwrap();
    assert_eq!(log.publish(Topic::Results, Vec::new()).await, Ok(Vec::new()));
    let records = vec![note(3, "a"), note(15, "x"), note(3, "b")];
    assert_eq!(log.publish(Topic::Results, records).await, Ok(vec![0, 0, 1]));
    assert_eq!(log.publish(Topic::Triage, vec![note(3, "elsewhere")]).await, Ok(vec![0]));
    let unread = log.unread(Topic::Results, "probe").await.unwrap();
    assert_eq!((unread.len(), &unread[0], &unread[3], &unread[15]), (16, &(0..0), &(0..2), &(0..1)));

    let mut worker = Running::start(&log, "probe");
    worker.hears("x").await;
    assert_eq!(send(&*log, 3, &["c"]).await, [2]);
    let mut words = worker.hears("c").await;
    words.retain(|word| word != "x");
    assert_eq!(words, ["a", "b", "c"]);
    assert_eq!(worker.until(|seen| seen.ticks > 2).await.held.len(), PARTITIONS as usize);
    worker.stop().await;
    assert_eq!(backlog(&*log, Topic::Results, "probe").await, 0);
}

async fn groups_resume_where_they_finished(log: Arc<dyn Log>) {
    send(&*log, 0, &["a", "b"]).await;
    let mut first = Running::start(&log, "one");
    first.hears("b").await;
    first.stop().await;
    send(&*log, 0, &["c"]).await;
    let (mut same, mut other) = (Running::start(&log, "one"), Running::start(&log, "other"));
    assert_eq!(same.hears("c").await, ["c"]);
    assert_eq!(other.hears("c").await, ["a", "b", "c"]);
    tokio::join!(same.stop(), other.stop());
}

async fn an_outage_loses_nothing(log: Arc<dyn Log>) {
    let mut first = Running::start(&log, "probe");
    first.set_outage(true);
    send(&*log, 1, &["a"]).await;
    first.until(|seen| seen.failures >= 3).await;
    assert_eq!(first.pulse.trouble().as_deref(), Some("the store is down"));
    first.stop().await;
    assert_eq!(backlog(&*log, Topic::Results, "probe").await, 1);

    let mut second = Running::start(&log, "probe");
    second.set_outage(true);
    second.until(|seen| seen.failures > 0).await;
    send(&*log, 1, &["b"]).await;
    second.set_outage(false);
    assert_eq!(second.hears("b").await, ["a", "b"]);
    let ticks = second.until(|_| true).await.ticks;
    second.until(|seen| seen.ticks > ticks + 1).await;
    assert_eq!(second.pulse.trouble(), None);
    second.stop().await;
}

async fn bad_messages_become_dead_letters(log: Arc<dyn Log>) {
    let mut newer = note(2, "from a newer version");
    newer.payload[2] ^= 1;
    let garbage = Record { partition: 2, payload: b"garbage".to_vec() };
    let mut records = vec![note(2, "a"), garbage, newer];
    records.extend(["invalid", "b", "unusable", "c", "panic", "d"].map(|word| note(2, word)));
    log.publish(Topic::Results, records.clone()).await.unwrap();

    let mut worker = Running::start(&log, "probe");
    assert_eq!(worker.hears("d").await, ["a", "b", "c", "d"]);
    let mut letters = dead_letters(&*log, 5).await;
    letters.sort_by_key(|letter| letter.offset);
    let expected = [(1, "not an Avro"), (2, "unknown schema"), (3, "check"), (5, "refused"), (7, "panicked")];
    for (letter, (offset, reason)) in letters.iter().zip(expected) {
        assert_eq!((&*letter.topic, letter.partition, letter.offset), ("results", 2, offset));
        assert!(letter.reason.contains(reason), "{letter:?}");
        assert_eq!(letter.payload, records[offset as usize].payload);
    }
    worker.stop().await;
    assert_eq!(backlog(&*log, Topic::Results, "probe").await, 0);
}

async fn dead_letters_are_listed_replayed_and_discarded(log: Arc<dyn Log>) {
    let waiting = async || {
        let mut offsets = Vec::new();
        let note_offset = |letter: DeadLetter| {
            offsets.push(letter.offset);
            Ok(())
        };
        list(&*log, note_offset).await.unwrap();
        offsets
    };
    let usable = encode(&Findings { stamp: Time(1), quiet: false, source: None, findings: Vec::new() });
    let letter = |offset, payload| {
        let (topic, group, reason) = ("findings".into(), "classifier".into(), "unknown schema".into());
        Record::of(6, &DeadLetter { topic, partition: 6, offset, group, reason, payload })
    };
    let letters = vec![letter(40, usable.clone()), letter(41, b"garbage".to_vec())];
    log.publish(Topic::DeadLetters, letters).await.unwrap();
    assert_eq!(waiting().await, [40, 41]);
    assert_eq!(replay(&*log).await.unwrap(), Replayed { sent: 1, kept: 1 });
    assert_eq!(read(&*log, Topic::Findings, 1, usize::MAX).await, [[usable]]);
    assert_eq!(waiting().await, [41]);
    assert_eq!(discard(&*log).await.unwrap(), 1);
    assert!(waiting().await.is_empty());
}

async fn a_flood_of_them_halts(log: Arc<dyn Log>) {
    send(&*log, 0, &["invalid"; 300]).await;
    let error = Running::start(&log, "probe").ended().await.unwrap_err().to_string();
    assert!(error.contains("same version") && error.contains("failed the check"), "{error}");
    let (left, buried) = (backlog(&*log, Topic::Results, "probe"), backlog(&*log, Topic::DeadLetters, "any"));
    let (left, buried) = (left.await, buried.await);
    assert!(buried < 100 && left + buried == 300, "{left} left and {buried} buried");
}

async fn size_limits(log: Arc<dyn Log>) {
    let mut noise = vec![0; Topic::Results.max_bytes()];
    fastrand::Rng::with_seed(1).fill(&mut noise);
    let largest = Record { partition: 5, payload: noise.clone() };
    let too_large = Record { partition: 5, payload: vec![0; noise.len() + 1] };
    let refused = log.publish(Topic::Results, vec![note(5, "beside it"), too_large]).await;
    assert_eq!(refused, Err(PublishError::TooLarge(noise.len() + 1)));
    assert_eq!(log.publish(Topic::Results, vec![largest, note(5, "after")]).await, Ok(vec![0, 1]));

    let worker = Running::start(&log, "probe");
    assert!(
        dead_letters(&*log, 1).await[0].payload == noise,
        "even the largest message fits in a dead letter"
    );
    worker.stop().await;

    log.publish(Topic::Triage, vec![Record { partition: 0, payload: vec![7; 100] }; 10]).await.unwrap();
    let batches = read(&*log, Topic::Triage, 10, 250).await;
    assert!(batches.iter().all(|batch| batch.len() <= 3));
}

async fn replicas_share_and_take_over(log: Arc<dyn Log>) {
    let round = |name: &str| (0..PARTITIONS).map(|it| note(it, &format!("{name}{it}"))).collect::<Vec<_>>();
    let mut first = Running::start(&log, "probe");
    log.publish(Topic::Results, round("early")).await.unwrap();
    first.until(|seen| seen.words.len() == 16).await;
    first.set_outage(true);
    log.publish(Topic::Results, round("late")).await.unwrap();
    first.until(|seen| seen.failures > 0).await;

    let mut second = Running::start(&log, "probe");
    second.until(|seen| seen.ticks > 3).await;
    first.stop().await;
    let seen = second.until(|seen| seen.words.len() >= 16 && seen.held.len() == 16).await;
    assert!(seen.words.len() == 16 && seen.words.iter().all(|word| word.starts_with("late")), "{seen:?}");
    second.stop().await;
}
