//! Where a Kafka consumer's thread and the consume loop meet.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use anyhow::bail;
use async_trait::async_trait;
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, timeout, timeout_at};

use crate::worker::lock;
use crate::{Message, Polled, Subscription};

/// Leaving a group has no deadline of its own, and never ends while the brokers are away.
const LEAVING: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Inbox {
    pub contents: Mutex<Contents>,
    /// Wakes the loop.
    pub filled: Notify,
    /// Wakes the thread.
    pub taken: Condvar,
}

#[derive(Default)]
pub struct Contents {
    /// They go before any message, so messages are only ever of partitions that the worker knows it holds.
    pub changes: VecDeque<Polled>,
    pub messages: VecDeque<Message>,
    pub bytes: usize,
    /// The last offset of each partition that is finished, and not yet stored.
    pub finished: HashMap<u32, i64>,
    pub lag: i64,
    pub failure: Option<String>,
    pub closing: bool,
}

/// An empty message takes memory too.
fn weight(message: &Message) -> usize {
    message.payload.len() + size_of::<Message>()
}

impl Contents {
    pub fn push(&mut self, message: Message) {
        self.bytes += weight(&message);
        self.messages.push_back(message);
    }

    pub fn revoke(&mut self, partitions: Vec<u32>) {
        self.messages.retain(|message| !partitions.contains(&message.partition));
        self.bytes = self.messages.iter().map(weight).sum();
        self.changes.push_back(Polled::Revoked(partitions));
    }

    fn take(&mut self, max_bytes: usize) -> Option<Polled> {
        self.changes.pop_front().or_else(|| {
            let (mut messages, mut bytes) = (Vec::new(), 0);
            while bytes < max_bytes
                && let Some(message) = self.messages.pop_front()
            {
                bytes += message.payload.len();
                self.bytes -= weight(&message);
                messages.push(message);
            }
            (!messages.is_empty()).then_some(Polled::Messages(messages))
        })
    }
}

pub struct Membership {
    inbox: Arc<Inbox>,
    /// The last offset of each partition that was returned, and not yet finished.
    returned: HashMap<u32, i64>,
    /// Closes when the thread has left the group.
    left: oneshot::Receiver<()>,
}

impl Membership {
    pub fn new(inbox: Arc<Inbox>, left: oneshot::Receiver<()>) -> Membership {
        Membership { inbox, returned: HashMap::new(), left }
    }

    fn take(&mut self, max_bytes: usize) -> anyhow::Result<Option<Polled>> {
        let mut contents = lock(&self.inbox.contents);
        if let Some(failure) = &contents.failure {
            bail!("cannot consume from Kafka: {failure}");
        }
        let polled = contents.take(max_bytes);
        match &polled {
            Some(Polled::Messages(all)) => {
                self.returned.extend(all.iter().map(|it| (it.partition, it.offset)))
            }
            Some(Polled::Revoked(gone)) => self.returned.retain(|partition, _| !gone.contains(partition)),
            _ => {}
        }
        self.inbox.taken.notify_one();
        Ok(polled)
    }

    fn leave(&self) {
        lock(&self.inbox.contents).closing = true;
        self.inbox.taken.notify_one();
    }
}

#[async_trait]
impl Subscription for Membership {
    async fn poll(&mut self, max_bytes: usize, wait: Duration) -> anyhow::Result<Polled> {
        let deadline = Instant::now() + wait;
        loop {
            if let Some(polled) = self.take(max_bytes)? {
                return Ok(polled);
            }
            if deadline <= Instant::now() || timeout_at(deadline, self.inbox.filled.notified()).await.is_err()
            {
                return Ok(Polled::Messages(Vec::new()));
            }
        }
    }

    fn finish(&mut self) {
        lock(&self.inbox.contents).finished.extend(self.returned.drain());
    }

    fn lag(&self) -> i64 {
        lock(&self.inbox.contents).lag
    }

    async fn close(mut self: Box<Self>) {
        self.leave();
        if timeout(LEAVING, &mut self.left).await.is_err() {
            tracing::warn!("left without Kafka's answer, so the last messages may be delivered again");
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.leave();
    }
}
