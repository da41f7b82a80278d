//! What an operator does with the messages that workers have set aside.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use flakeline_core::event::{Findings, Input, TriageEvent};
use flakeline_schemas::{DeadLetter, Event};

use crate::{Log, Message, Polled, Record, Subscription, Topic};

/// Its offsets mark the letters that have been dealt with.
pub(crate) const GROUP: &str = "dead-letters";
const BATCH_BYTES: usize = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Default, PartialEq)]
pub struct Replayed {
    pub sent: usize,
    /// This version cannot decode them either, so they go on waiting.
    pub kept: usize,
}

/// Shows each letter that is waiting, and changes nothing.
pub async fn list(
    log: &dyn Log,
    mut show: impl FnMut(DeadLetter) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    each_batch(log, async |waiting, _, _| waiting.iter().try_for_each(|message| show(open(message)?))).await
}

/// Sends each waiting letter's message back to the topic that it came from.
pub async fn replay(log: &dyn Log) -> anyhow::Result<Replayed> {
    let mut replayed = Replayed::default();
    let replay_batch = async |waiting: Vec<Message>, mut kept: Vec<Record>, reader: &mut dyn Subscription| {
        let mut sent = vec![Vec::new(); Topic::ALL.len()];
        for message in waiting {
            if let Some((topic, record)) = original(&message) {
                sent[topic as usize].push(record);
                replayed.sent += 1;
            } else {
                kept.push(message.into());
                replayed.kept += 1;
            }
        }
        sent[Topic::DeadLetters as usize] = kept;
        for (&topic, records) in Topic::ALL.iter().zip(sent) {
            log.publish(topic, records).await?;
        }
        reader.finish();
        Ok(())
    };
    each_batch(log, replay_batch).await.map(|()| replayed)
}

/// Gives up on every waiting letter, and returns how many there were.
pub async fn discard(log: &dyn Log) -> anyhow::Result<usize> {
    let mut count = 0;
    let discard_batch = async |waiting: Vec<Message>, newer, reader: &mut dyn Subscription| {
        count += waiting.len();
        log.publish(Topic::DeadLetters, newer).await?;
        reader.finish();
        Ok(())
    };
    each_batch(log, discard_batch).await.map(|()| count)
}

fn open(message: &Message) -> anyhow::Result<DeadLetter> {
    let Message { partition, offset, payload } = message;
    DeadLetter::decode(payload).with_context(|| format!("dead letter {partition}/{offset}"))
}

fn original(message: &Message) -> Option<(Topic, Record)> {
    let DeadLetter { topic, payload, .. } = open(message).ok()?;
    let topic = topic.parse().ok()?;
    let partition = match topic {
        Topic::Results => Input::decode(&payload).ok()?.partition(),
        Topic::Findings => Findings::decode(&payload).ok().map(|_| message.partition)?,
        Topic::Triage => TriageEvent::decode(&payload).ok().map(|_| message.partition)?,
        Topic::DeadLetters => return None,
    };
    Some((topic, Record { partition, payload }))
}

/// Hands over the letters that were waiting at the start, and apart from them any newer ones that came along.
async fn each_batch(
    log: &dyn Log,
    mut handle: impl AsyncFnMut(Vec<Message>, Vec<Record>, &mut dyn Subscription) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let mut unread = log.unread(Topic::DeadLetters, GROUP).await?;
    if unread.iter().all(|range| range.is_empty()) {
        return Ok(());
    }
    let mut reader = log.subscribe(Topic::DeadLetters, GROUP).await?;
    let reading = async {
        let mut heard_at = Instant::now();
        while unread.iter().any(|range| !range.is_empty()) {
            ensure!(heard_at.elapsed() < PATIENCE, "no dead letters came; is another such command running?");
            let Polled::Messages(messages) = reader.poll(BATCH_BYTES, PATIENCE).await? else { continue };
            let (mut waiting, mut newer) = (Vec::new(), Vec::new());
            for message in messages {
                let Some(range) = unread.get_mut(message.partition as usize) else { continue };
                (range.start, heard_at) = (message.offset + 1, Instant::now());
                if message.offset < range.end { waiting.push(message) } else { newer.push(message.into()) }
            }
            handle(waiting, newer, &mut *reader).await?;
        }
        Ok(())
    };
    let outcome = reading.await;
    reader.close().await;
    outcome
}
