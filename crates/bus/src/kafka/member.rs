//! The thread that keeps a place in a Kafka group, however long the worker takes, and fills the inbox.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext, Rebalance};
use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{ClientConfig, ClientContext, Message as _, Offset, Statistics, TopicPartitionList};
use tokio::sync::oneshot;

use super::inbox::{Contents, Inbox, Membership};
use super::{options, topics};
use crate::worker::lock;
use crate::{Message, Polled};

const INBOX_BYTES: usize = 24 << 20;
const POLL: Duration = Duration::from_millis(100);
/// Pausing throws away what was fetched ahead, so a worker that is merely busy is waited for this long first.
const STALL: Duration = Duration::from_secs(1);
/// How long a revocation waits for the batch in hand, so that the next owner need not repeat it.
const HANDOVER: Duration = Duration::from_secs(10);
const ASK_FOR_ENDS: Duration = Duration::from_secs(5);

pub fn join(config: &ClientConfig, topic: String) -> anyhow::Result<Membership> {
    let inbox = Arc::<Inbox>::default();
    let member = Member { topic, inbox: inbox.clone(), holding: Mutex::default() };
    let consumer: BaseConsumer<Member> = options::client(config, member)?;
    consumer.subscribe(&[&consumer.context().topic])?;
    let (leaving, left) = oneshot::channel();
    std::thread::Builder::new().name("kafka-member".into()).spawn(move || {
        let member = consumer.context().clone();
        if let Err(error) = member.fill_inbox(&consumer) {
            member.contents().failure = Some(error.to_string());
            member.inbox.filled.notify_one();
        }
        member.store_offsets(&consumer);
        drop(consumer);
        let _ = leaving.send(());
    })?;
    Ok(Membership::new(inbox, left))
}

struct Member {
    topic: String,
    inbox: Arc<Inbox>,
    holding: Mutex<Holding>,
}

#[derive(Default)]
struct Holding {
    partitions: BTreeSet<u32>,
    /// None after an assignment: a partition that comes back is as it was left, and a new one is running.
    paused: Option<bool>,
    /// Asked for while paused, since the statistics learn of them only by fetching.
    ends: Vec<i64>,
}

impl Member {
    fn contents(&self) -> MutexGuard<'_, Contents> {
        lock(&self.inbox.contents)
    }

    /// Returns whether the condition still holds after the wait.
    fn wait_while(&self, limit: Duration, condition: impl Fn(&Contents) -> bool) -> bool {
        let waiting = |contents: &mut Contents| !contents.closing && condition(contents);
        let waited = self.inbox.taken.wait_timeout_while(self.contents(), limit, waiting);
        waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }

    fn fill_inbox(&self, consumer: &BaseConsumer<Member>) -> KafkaResult<()> {
        let (mut stalled, mut asked_at) = (false, Instant::now());
        while !self.contents().closing {
            let patience = if stalled { Duration::ZERO } else { STALL };
            stalled = self.wait_while(patience, |contents| contents.bytes >= INBOX_BYTES);
            self.store_offsets(consumer);
            if lock(&self.holding).paused.replace(stalled) != Some(stalled) {
                let assignment = consumer.assignment()?;
                if stalled { consumer.pause(&assignment)? } else { consumer.resume(&assignment)? }
            }
            if stalled && asked_at.elapsed() > ASK_FOR_ENDS {
                let ends = topics::offsets_at(consumer, &self.topic, Offset::End, STALL).unwrap_or_default();
                (lock(&self.holding).ends, asked_at) = (ends, Instant::now());
            }
            match consumer.poll(POLL) {
                Some(Ok(message)) => self.receive(&message),
                Some(Err(error)) if is_lasting(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(())
    }

    fn receive(&self, message: &BorrowedMessage<'_>) {
        let payload = message.payload().unwrap_or_default().to_vec();
        self.contents().push(Message {
            partition: message.partition() as u32,
            offset: message.offset(),
            payload,
        });
        self.inbox.filled.notify_one();
    }

    fn store_offsets(&self, consumer: &BaseConsumer<Member>) {
        let finished = std::mem::take(&mut self.contents().finished);
        for (partition, offset) in finished {
            // It fails for a partition that is lost, whose next owner then repeats the messages.
            if let Err(error) = consumer.store_offset(&self.topic, partition as i32, offset) {
                tracing::debug!(partition, offset, "cannot store an offset: {error}");
            }
        }
    }
}

/// The client recovers from the others by itself.
fn is_lasting(error: &KafkaError) -> bool {
    use RDKafkaErrorCode::{GroupAuthorizationFailed, TopicAuthorizationFailed};
    matches!(
        error,
        KafkaError::MessageConsumptionFatal(_)
            | KafkaError::MessageConsumption(GroupAuthorizationFailed | TopicAuthorizationFailed)
    )
}

fn numbers(list: &TopicPartitionList) -> Vec<u32> {
    list.elements().iter().map(|element| element.partition() as u32).collect()
}

impl ConsumerContext for Member {
    fn pre_rebalance(&self, consumer: &BaseConsumer<Member>, rebalance: &Rebalance<'_>) {
        match rebalance {
            Rebalance::Assign(list) if list.count() > 0 => {
                let mut holding = lock(&self.holding);
                holding.partitions.extend(numbers(list));
                holding.paused = None;
                self.contents().changes.push_back(Polled::Assigned(numbers(list)));
                self.inbox.filled.notify_one();
            }
            Rebalance::Revoke(list) => {
                let partitions = numbers(list);
                lock(&self.holding).partitions.retain(|partition| !partitions.contains(partition));
                self.contents().revoke(partitions);
                self.inbox.filled.notify_one();
                self.wait_while(HANDOVER, |contents| !contents.changes.is_empty());
                self.store_offsets(consumer);
            }
            _ => {}
        }
    }
}

impl ClientContext for Member {
    fn stats(&self, statistics: Statistics) {
        let Some(topic) = statistics.topics.get(&self.topic) else { return };
        let holding = lock(&self.holding);
        let lag_of = |&partition: &u32| {
            let known = topic.partitions.get(&(partition as i32))?;
            let end = known.hi_offset.max(holding.ends.get(partition as usize).copied().unwrap_or(0));
            Some((end - known.stored_offset.max(known.committed_offset).max(known.lo_offset).max(0)).max(0))
        };
        self.contents().lag = holding.partitions.iter().filter_map(lag_of).sum();
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            tracing::warn!(topic = self.topic, "Kafka: {reason}");
        }
    }
}
