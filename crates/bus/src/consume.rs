//! The loop that feeds every worker: at least once, in order, and through any outage.

use std::collections::BTreeSet;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::ensure;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use flakeline_core::upload::{MAX_MESSAGE_BYTES, keep_both_ends};
use flakeline_schemas::{DeadLetter, Event};
use futures_util::FutureExt;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    Delivery, Log, Message, PARTITIONS, Polled, Pulse, Record, Subscription, Topic, Unusable, Worker, metrics,
};

const TICK: Duration = Duration::from_millis(200);
/// After a lull, so many batches may ignore the worker's gap.
const BURST: u32 = 10;
const LONGEST_BACKOFF: Duration = Duration::from_secs(3);
/// How long work in hand may go on after a shutdown begins.
const GRACE: Duration = Duration::from_secs(10);
/// So many dead letters, outnumbering the good messages among them, are a bad deploy rather than bad luck.
const FLOOD: usize = 100;

/// Feeds `worker` until `shutdown`. Fails only when the log does so for good, or on a flood of dead letters.
pub async fn consume<W: Worker>(
    log: &dyn Log,
    worker: W,
    shutdown: &CancellationToken,
    pulse: &Pulse,
) -> anyhow::Result<()> {
    let group = worker.group();
    let subscription = log.subscribe(W::TOPIC, &group).await?;
    let held = BTreeSet::new();
    let mut consumer = Consumer { log, worker, group, subscription, shutdown, pulse, held, suspicion: 0 };
    let out_of_time = async {
        shutdown.cancelled().await;
        tokio::time::sleep(GRACE).await;
    };
    let outcome = tokio::select! {
        outcome = consumer.run() => outcome,
        () = out_of_time => Ok(()),
    };
    consumer.subscription.close().await;
    outcome
}

struct Consumer<'a, W> {
    log: &'a dyn Log,
    worker: W,
    group: String,
    subscription: Box<dyn Subscription>,
    shutdown: &'a CancellationToken,
    pulse: &'a Pulse,
    held: BTreeSet<u32>,
    /// Rises with each dead letter and falls with each good message.
    suspicion: usize,
}

/// Messages in hand. Their bytes are kept until the end, since any may yet become a dead letter.
struct Batch<E> {
    messages: Vec<Message>,
    deliveries: Vec<Delivery<E>>,
    unusable: Vec<Unusable>,
}

impl<E> Batch<E> {
    fn set_aside(&mut self, unusable: Unusable) {
        self.deliveries.retain(|it| (it.partition, it.offset) != (unusable.partition, unusable.offset));
        self.unusable.push(unusable);
    }

    fn holds(&self, unusable: &Unusable) -> bool {
        self.deliveries.iter().any(|it| (it.partition, it.offset) == (unusable.partition, unusable.offset))
    }
}

fn backoff() -> ExponentialBackoff {
    let delays = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50));
    delays.with_max_delay(LONGEST_BACKOFF).with_jitter().without_max_times().build()
}

impl<W: Worker> Consumer<'_, W> {
    async fn run(&mut self) -> anyhow::Result<()> {
        self.pulse.report(None);
        for counter in [&metrics::CONSUMED, &metrics::RETRIES, &metrics::DEAD_LETTERS] {
            counter.with_label_values(&[&self.group]);
        }
        let (mut next_tick, mut next_batch, mut tick_delays) = (Instant::now(), Instant::now(), backoff());
        while !self.shutdown.is_cancelled() {
            if next_tick <= Instant::now() {
                let delay = match self.worker.tick().await {
                    Ok(()) => {
                        self.pulse.report(None);
                        tick_delays = backoff();
                        TICK
                    }
                    Err(error) => TICK + self.note_failure(&error, &mut tick_delays),
                };
                next_tick = Instant::now() + delay;
            }
            let messages = match next_batch.checked_duration_since(Instant::now() + W::GAP * BURST) {
                Some(early) if !early.is_zero() => self.poll(0, early.min(TICK)).await?,
                _ => self.poll(W::BATCH_BYTES, next_tick.duration_since(Instant::now()).min(TICK)).await?,
            };
            if !messages.is_empty() {
                let is_full = messages.iter().map(|it| it.payload.len()).sum::<usize>() >= W::BATCH_BYTES;
                let start = Instant::now();
                self.deliver(messages).await?;
                let gap = (start.elapsed() * 3).clamp(W::GAP / 4, W::GAP);
                next_batch = next_batch.max(start) + if is_full { Duration::ZERO } else { gap };
            }
        }
        Ok(())
    }

    /// Passes any change of partitions on to the worker.
    async fn poll(&mut self, max_bytes: usize, wait: Duration) -> anyhow::Result<Vec<Message>> {
        self.pulse.beat();
        metrics::LAG.with_label_values(&[&self.group]).set(self.subscription.lag());
        let polled = self.shutdown.run_until_cancelled(self.subscription.poll(max_bytes, wait)).await;
        match polled.transpose()? {
            None => return Ok(Vec::new()),
            Some(Polled::Messages(messages)) => return Ok(messages),
            Some(Polled::Assigned(partitions)) => {
                tracing::debug!(group = self.group, ?partitions, "assigned");
                self.held.extend(&partitions);
                self.worker.assigned(&in_use(&partitions));
            }
            Some(Polled::Revoked(partitions)) => {
                tracing::debug!(group = self.group, ?partitions, "revoked");
                self.held.retain(|partition| !partitions.contains(partition));
                self.worker.revoked(&in_use(&partitions));
            }
        }
        metrics::PARTITIONS_HELD.with_label_values(&[&self.group]).set(self.held.len() as i64);
        Ok(Vec::new())
    }

    async fn deliver(&mut self, messages: Vec<Message>) -> anyhow::Result<()> {
        let timer = metrics::BATCH_SECONDS.with_label_values(&[&self.group]).start_timer();
        let count = messages.len();
        let mut batch = decode::<W>(messages);
        // After a panic, ever fewer messages go at once, until the cause is alone.
        let (mut at_once, mut good, mut delays) = (usize::MAX, 0, backoff());
        while !batch.deliveries.is_empty() || !batch.unusable.is_empty() {
            self.halt_on_flood(&batch, good)?;
            let taken = batch.deliveries.len().min(at_once);
            let outcome = match &batch.deliveries[..taken] {
                [] => Ok(self.bury(&mut batch).await),
                deliveries => AssertUnwindSafe(self.worker.process(deliveries)).catch_unwind().await,
            };
            match outcome {
                Ok(Ok(())) => good += batch.deliveries.drain(..taken).count(),
                Ok(Err(error)) => match error.downcast::<Unusable>() {
                    Ok(unusable) if batch.holds(&unusable) => batch.set_aside(unusable),
                    other => {
                        let delay = self.note_failure(&other.map_or_else(|it| it, Into::into), &mut delays);
                        self.wait(delay, &mut batch).await?;
                        if self.shutdown.is_cancelled() {
                            return Ok(());
                        }
                    }
                },
                Err(_) => at_once = self.recover_from_panic(&mut batch, taken),
            }
            self.pulse.beat();
        }
        self.suspicion = self.suspicion.saturating_sub(good);
        self.subscription.finish();
        metrics::CONSUMED.with_label_values(&[&self.group]).inc_by(count as u64);
        timer.observe_duration();
        Ok(())
    }

    /// The worker's memory may be half changed, so it is made to forget. Returns how many to try next.
    fn recover_from_panic(&mut self, batch: &mut Batch<W::Event>, taken: usize) -> usize {
        let held = in_use(&self.held);
        self.worker.revoked(&held);
        self.worker.assigned(&held);
        if taken > 1 {
            return taken / 2;
        }
        let Delivery { partition, offset, .. } = batch.deliveries[0];
        batch.set_aside(Unusable { partition, offset, reason: "the worker panicked on it".into() });
        usize::MAX
    }

    fn halt_on_flood(&self, batch: &Batch<W::Event>, good: usize) -> anyhow::Result<()> {
        let Some(last) = batch.unusable.last() else { return Ok(()) };
        let excess = (self.suspicion + batch.unusable.len()).saturating_sub(good + batch.deliveries.len());
        ensure!(
            excess < FLOOD,
            "{} stopped at {FLOOD} or more unusable messages on the {} topic, which it has left there; \
             check that every service runs the same version. The last: {last}",
            self.group,
            W::TOPIC,
        );
        Ok(())
    }

    async fn bury(&mut self, batch: &mut Batch<W::Event>) -> anyhow::Result<()> {
        let letter_of = |&Unusable { partition, offset, ref reason }: &Unusable| {
            let message = batch.messages.iter().find(|it| (it.partition, it.offset) == (partition, offset));
            let (mut payload, mut reason) = (message?.payload.clone(), reason.clone());
            // Only a foreign producer can exceed the limit, and its message must not block the partition.
            payload.truncate(W::TOPIC.max_bytes());
            keep_both_ends(&mut reason, MAX_MESSAGE_BYTES);
            let (topic, group) = (W::TOPIC.to_string(), self.group.clone());
            let letter = DeadLetter { topic, partition, offset, group, reason, payload };
            Some(Record::of(partition % PARTITIONS, &letter))
        };
        self.log.publish(Topic::DeadLetters, batch.unusable.iter().filter_map(letter_of).collect()).await?;
        for Unusable { partition, offset, reason } in batch.unusable.drain(..) {
            tracing::error!(
                group = self.group,
                partition,
                offset,
                reason,
                "set a message aside as a dead letter"
            );
            metrics::DEAD_LETTERS.with_label_values(&[&self.group]).inc();
            self.suspicion += 1;
        }
        Ok(())
    }

    /// Returns how long to wait before the next try.
    fn note_failure(&self, error: &anyhow::Error, delays: &mut ExponentialBackoff) -> Duration {
        tracing::warn!(group = self.group, "will try again: {error:#}");
        metrics::RETRIES.with_label_values(&[&self.group]).inc();
        self.pulse.report(Some(format!("{error:#}")));
        delays.next().unwrap_or(LONGEST_BACKOFF)
    }

    /// Stays in the group meanwhile, and lets go of the messages of any partition that it loses.
    async fn wait(&mut self, delay: Duration, batch: &mut Batch<W::Event>) -> anyhow::Result<()> {
        let until = Instant::now() + delay;
        while Instant::now() < until && !self.shutdown.is_cancelled() {
            self.poll(0, until.duration_since(Instant::now()).min(TICK)).await?;
            batch.deliveries.retain(|delivery| self.held.contains(&delivery.partition));
            batch.unusable.retain(|unusable| self.held.contains(&unusable.partition));
        }
        Ok(())
    }
}

/// Workers never hear of partitions that somebody has added to a topic.
fn in_use<'a>(partitions: impl IntoIterator<Item = &'a u32>) -> Vec<u32> {
    partitions.into_iter().copied().filter(|&partition| partition < PARTITIONS).collect()
}

fn decode<W: Worker>(messages: Vec<Message>) -> Batch<W::Event> {
    let (mut deliveries, mut unusable) = (Vec::with_capacity(messages.len()), Vec::new());
    for &Message { partition, offset, ref payload } in &messages {
        let decoded = W::Event::decode(payload).map_err(|error| error.to_string());
        match decoded.and_then(|event| W::check(&event).map(|()| event)) {
            Ok(_) if partition >= PARTITIONS => {
                unusable.push(Unusable { partition, offset, reason: "it is on an unused partition".into() });
            }
            Ok(event) => deliveries.push(Delivery { partition, offset, event }),
            Err(reason) => unusable.push(Unusable { partition, offset, reason }),
        }
    }
    Batch { messages, deliveries, unusable }
}
