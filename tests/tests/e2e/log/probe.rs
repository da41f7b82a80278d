//! A worker that reports all that happens to it, and misbehaves on request.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use flakeline_bus::{Delivery, Log, Polled, Pulse, Record, Topic, Unusable, Worker, consume};
use flakeline_schemas::{DeadLetter, decode};
use flakeline_tests::PATIENCE;
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

/// Any event serves to carry a word, and this is the smallest.
pub fn note(partition: u32, word: &str) -> Record {
    let (topic, group, payload) = Default::default();
    Record::of(partition, &DeadLetter { topic, partition, offset: 0, group, reason: word.into(), payload })
}

pub async fn send(log: &dyn Log, partition: u32, words: &[&str]) -> Vec<i64> {
    log.publish(Topic::Results, words.iter().map(|word| note(partition, word)).collect()).await.unwrap()
}

#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub held: Vec<u32>,
    /// What it processed with success.
    pub words: Vec<String>,
    pub failures: usize,
    pub ticks: usize,
    /// Deliveries of a partition that it had not been given.
    pub strays: usize,
}

struct Probe {
    group: &'static str,
    seen: watch::Sender<Seen>,
    outage: Arc<AtomicBool>,
}

#[async_trait]
impl Worker for Probe {
    type Event = DeadLetter;
    const GROUP: &'static str = "probe";
    const TOPIC: Topic = Topic::Results;

    fn group(&self) -> String {
        self.group.into()
    }

    fn check(event: &DeadLetter) -> Result<(), String> {
        if event.reason == "invalid" { Err("it failed the check".into()) } else { Ok(()) }
    }

    async fn process(&mut self, deliveries: &[Delivery<DeadLetter>]) -> anyhow::Result<()> {
        self.seen.send_modify(|seen| {
            seen.strays += deliveries.iter().filter(|it| !seen.held.contains(&it.partition)).count();
        });
        if self.outage.load(Ordering::SeqCst) {
            self.seen.send_modify(|seen| seen.failures += 1);
            anyhow::bail!("the store is down");
        }
        for &Delivery { partition, offset, ref event } in deliveries {
            assert_ne!(event.reason, "panic", "as the test asks");
            if event.reason == "unusable" {
                return Err(Unusable { partition, offset, reason: "the worker refused it".into() }.into());
            }
        }
        self.seen.send_modify(|seen| seen.words.extend(deliveries.iter().map(|it| it.event.reason.clone())));
        Ok(())
    }

    fn assigned(&mut self, partitions: &[u32]) {
        self.seen.send_modify(|seen| seen.held.extend(partitions));
    }

    fn revoked(&mut self, partitions: &[u32]) {
        self.seen.send_modify(|seen| seen.held.retain(|it| !partitions.contains(it)));
    }

    async fn tick(&mut self) -> anyhow::Result<()> {
        self.seen.send_modify(|seen| seen.ticks += 1);
        Ok(())
    }
}

pub struct Running {
    pub pulse: Pulse,
    seen: watch::Receiver<Seen>,
    outage: Arc<AtomicBool>,
    shutdown: CancellationToken,
    task: JoinHandle<anyhow::Result<()>>,
}

impl Running {
    pub fn start(log: &Arc<dyn Log>, group: &'static str) -> Running {
        let (sender, seen) = watch::channel(Seen::default());
        let (outage, shutdown, pulse) =
            (Arc::<AtomicBool>::default(), CancellationToken::new(), Pulse::default());
        let probe = Probe { group, seen: sender, outage: outage.clone() };
        let shared = (log.clone(), shutdown.clone(), pulse.clone());
        let task = tokio::spawn(async move { consume(&*shared.0, probe, &shared.1, &shared.2).await });
        Running { pulse, seen, outage, shutdown, task }
    }

    pub fn set_outage(&self, outage: bool) {
        self.outage.store(outage, Ordering::SeqCst);
    }

    pub async fn until(&mut self, condition: impl Fn(&Seen) -> bool) -> Seen {
        let met = matches!(tokio::time::timeout(PATIENCE, self.seen.wait_for(condition)).await, Ok(Ok(_)));
        let seen = self.seen.borrow().clone();
        assert!(met && seen.strays == 0, "{seen:?}");
        seen
    }

    /// Returns every word up to and including `last`.
    pub async fn hears(&mut self, last: &str) -> Vec<String> {
        self.until(|seen| seen.words.iter().any(|word| word == last)).await.words
    }

    pub async fn stop(self) {
        self.shutdown.cancel();
        self.ended().await.unwrap();
    }

    pub async fn ended(self) -> anyhow::Result<()> {
        tokio::time::timeout(PATIENCE, self.task).await.expect("the loop ends").unwrap()
    }
}

pub async fn backlog(log: &dyn Log, topic: Topic, group: &str) -> i64 {
    log.unread(topic, group).await.unwrap().iter().map(|range| range.end - range.start).sum()
}

/// The first messages of a topic, in the batches in which they came.
pub async fn read(log: &dyn Log, topic: Topic, count: usize, max_bytes: usize) -> Vec<Vec<Vec<u8>>> {
    let mut subscription = log.subscribe(topic, "reader").await.unwrap();
    let mut batches = Vec::<Vec<_>>::new();
    let reading = async {
        while batches.iter().map(Vec::len).sum::<usize>() < count {
            if let Polled::Messages(messages) = subscription.poll(max_bytes, PATIENCE).await.unwrap() {
                batches.push(messages.into_iter().map(|message| message.payload).collect());
            }
        }
    };
    tokio::time::timeout(PATIENCE, reading).await.expect("the messages come");
    subscription.close().await;
    batches
}

pub async fn dead_letters(log: &dyn Log, count: usize) -> Vec<DeadLetter> {
    let payloads = read(log, Topic::DeadLetters, count, usize::MAX).await.concat();
    payloads.iter().map(|payload| decode(payload).unwrap()).collect()
}
