//! What a service gives the consume loop, and what the loop tells of itself.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use flakeline_schemas::Event;

use crate::Topic;

#[derive(Clone, Debug, PartialEq)]
pub struct Delivery<E> {
    pub partition: u32,
    pub offset: i64,
    pub event: E,
}

/// The loop calls one method at a time.
#[async_trait]
pub trait Worker: Send {
    type Event: Event;
    const GROUP: &'static str;
    const TOPIC: Topic;
    /// The least time between batches under load. Quick ones wait down to a quarter of it, a few may come sooner
    /// after a lull, and full ones never wait.
    const GAP: Duration = Duration::ZERO;
    /// A batch is closed once its messages reach this size.
    const BATCH_BYTES: usize = 16 << 20;

    /// For a worker that runs as several groups, each at its own pace.
    fn group(&self) -> String {
        Self::GROUP.to_owned()
    }

    /// An error sends the message to the dead letters, with that reason.
    fn check(_event: &Self::Event) -> Result<(), String> {
        Ok(())
    }

    /// Takes messages in each partition's order. Success stores their offsets. After an error they come again,
    /// without any whose partition was revoked meanwhile or that the error names as [`Unusable`].
    async fn process(&mut self, deliveries: &[Delivery<Self::Event>]) -> anyhow::Result<()>;

    fn assigned(&mut self, _partitions: &[u32]) {}

    /// Forget all about these partitions: another replica may now change them.
    fn revoked(&mut self, _partitions: &[u32]) {}

    /// For timers. Called a few times a second between batches, though not while one is being retried.
    async fn tick(&mut self) -> anyhow::Result<()> {
        Ok(())
    }
}

/// The error with which [`Worker::process`] sends one message to the dead letters, since no retry would help.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
pub struct Unusable {
    pub partition: u32,
    pub offset: i64,
    pub reason: String,
}

/// How a consume loop is doing, for liveness and readiness probes.
#[derive(Clone)]
pub struct Pulse(Arc<Mutex<(Instant, Option<String>)>>);

impl Default for Pulse {
    fn default() -> Self {
        Pulse(Arc::new(Mutex::new((Instant::now(), Some("starting".into())))))
    }
}

impl Pulse {
    /// How long ago the loop last came round. It does so through outages, so a long silence is a hang.
    pub fn silence(&self) -> Duration {
        lock(&self.0).0.elapsed()
    }

    /// Why it is making no progress, if it is not.
    pub fn trouble(&self) -> Option<String> {
        lock(&self.0).1.clone()
    }

    pub(crate) fn beat(&self) {
        lock(&self.0).0 = Instant::now();
    }

    pub(crate) fn report(&self, trouble: Option<String>) {
        *lock(&self.0) = (Instant::now(), trouble);
    }
}

/// Nothing in this crate leaves its data half changed, so a poisoned lock is still good.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
