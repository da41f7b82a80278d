//! What Kafka and the embedded log have in common.

use std::ops::Range;
use std::time::Duration;

use async_trait::async_trait;
use flakeline_schemas::{Event, MAX_EVENT_BYTES};

/// Of each topic. Any that are added later stay unused.
pub const PARTITIONS: u32 = flakeline_core::id::SHARDS;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    Results,
    Findings,
    Triage,
    DeadLetters,
}

flakeline_core::named!(Topic {
    Results = "results",
    Findings = "findings",
    Triage = "triage",
    DeadLetters = "dead-letters",
});

impl Topic {
    /// A dead letter wraps a whole message of another topic.
    pub const fn max_bytes(self) -> usize {
        MAX_EVENT_BYTES + if matches!(self, Topic::DeadLetters) { 64 << 10 } else { 0 }
    }

    /// Refuses the records together, before any of them is sent.
    pub(crate) fn admit(self, records: &[Record]) -> Result<(), PublishError> {
        assert!(records.iter().all(|record| record.partition < PARTITIONS), "no such partition");
        let too_large = records.iter().map(|record| record.payload.len()).find(|&it| it > self.max_bytes());
        too_large.map_or(Ok(()), |bytes| Err(PublishError::TooLarge(bytes)))
    }
}

/// A message to publish.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub partition: u32,
    pub payload: Vec<u8>,
}

impl Record {
    pub fn of(partition: u32, event: &impl Event) -> Record {
        Record { partition, payload: event.encode() }
    }
}

/// A message that was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    pub partition: u32,
    pub offset: i64,
    pub payload: Vec<u8>,
}

impl From<Message> for Record {
    fn from(Message { partition, payload, .. }: Message) -> Record {
        Record { partition, payload }
    }
}

/// Some of the records may have been kept all the same. Consumers count nothing twice, so send all again.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum PublishError {
    #[error("the log is full; try again shortly")]
    Full,
    #[error("the log is unavailable: {0}")]
    Unavailable(String),
    #[error("a message of {0} bytes is more than the log takes")]
    TooLarge(usize),
}

#[async_trait]
pub trait Log: Send + Sync {
    /// Returns each record's offset once all are durable. A partition keeps the order given, and counts from 0.
    async fn publish(&self, topic: Topic, records: Vec<Record>) -> Result<Vec<i64>, PublishError>;

    /// Joins a group, whose members share the partitions. A new group starts at the oldest message.
    async fn subscribe(&self, topic: Topic, group: &str) -> anyhow::Result<Box<dyn Subscription>>;

    /// For each partition, the offsets that the group has yet to finish. Kafka's answer trails by up to a second.
    async fn unread(&self, topic: Topic, group: &str) -> anyhow::Result<Vec<Range<i64>>>;

    async fn ping(&self) -> anyhow::Result<()>;
}

#[derive(Debug, PartialEq)]
pub enum Polled {
    Assigned(Vec<u32>),
    /// Messages of these partitions that are not finished go to their next owner.
    Revoked(Vec<u32>),
    /// None when the wait ran out.
    Messages(Vec<Message>),
}

/// A membership of a group. Workers leave this to [`consume`](crate::consume).
#[async_trait]
pub trait Subscription: Send {
    /// Returns a change of partitions, or else messages until they reach `max_bytes`, as soon as there are any.
    /// With `max_bytes` of 0 it only keeps the membership alive. Cancel it only to close.
    async fn poll(&mut self, max_bytes: usize, wait: Duration) -> anyhow::Result<Polled>;

    /// Stores the offsets of every message that was returned so far, on the partitions still held.
    fn finish(&mut self);

    /// About how many messages of its partitions are not finished.
    fn lag(&self) -> i64;

    /// Makes the stored offsets durable and leaves the group, giving up after a few seconds.
    async fn close(self: Box<Self>);
}
