//! A courier works through one lane of the outbox, at its destination's pace and through its outages.

use std::ops::Deref;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use backon::{BackoffBuilder, ExponentialBuilder};
use flakeline_core::time::MINUTE;
use flakeline_runtime::Context;
use flakeline_store::{Lane, Letter, Standing};
use futures_util::FutureExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::metrics;
use crate::outside::{Pacer, Turn};
use crate::trouble::Trouble;

/// The least time between rounds, so that a busy lane asks the store for much, seldom.
const GAP: Duration = Duration::from_millis(200);

#[async_trait]
pub trait Courier: Send {
    /// Delivers what is due. Returns how soon to look again even if nothing new is queued.
    async fn round(&mut self, queue: &Queue) -> Result<Option<Duration>, Trouble>;
}

/// A letter, with its payload read.
pub struct Opened<T> {
    pub letter: Letter,
    pub content: T,
}

impl<T> Deref for Opened<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.content
    }
}

pub fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our own types are valid JSON")
}

/// A courier's view of its lane.
pub struct Queue {
    pub context: Context,
    pub lane: Lane,
    /// Cancelled on a shutdown, and when the partition goes to another replica.
    pub stop: CancellationToken,
}

pub fn backoff(first: Duration, longest: Duration) -> impl Iterator<Item = Duration> {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times().build()
}

impl Queue {
    /// A round is never cut short: it checks for a stop before each write, and records what it has written.
    pub async fn serve(self, mut courier: Box<dyn Courier>, wake: Arc<Notify>) {
        let fresh_delays = || backoff(Duration::from_millis(500), MINUTE);
        let mut delays = fresh_delays();
        while !self.stop.is_cancelled() {
            let round = AssertUnwindSafe(courier.round(&self)).catch_unwind().await;
            let (pause, next) =
                match round.unwrap_or(Err(Trouble::Unavailable("the courier panicked".into()))) {
                    Ok(next) => {
                        delays = fresh_delays();
                        (GAP, next.unwrap_or(Duration::MAX))
                    }
                    Err(Trouble::Stopped) => return,
                    Err(trouble) => {
                        report(&self.lane.destination, &self.lane.name, &trouble);
                        let delay = delays.next().unwrap_or(MINUTE);
                        (
                            if let Trouble::Limited(asked) = trouble { asked.max(delay) } else { delay },
                            Duration::ZERO,
                        )
                    }
                };
            let woken = tokio::time::timeout(next, wake.notified());
            self.stop.run_until_cancelled(async { tokio::join!(tokio::time::sleep(pause), woken) }).await;
        }
    }

    pub async fn turn<'a>(&self, pacer: &'a Pacer) -> Result<Turn<'a>, Trouble> {
        self.stop.run_until_cancelled(pacer.turn()).await.ok_or(Trouble::Stopped)
    }

    pub async fn waiting<T: DeserializeOwned>(&self, limit: usize) -> Result<Vec<Opened<T>>, Trouble> {
        let mut opened = Vec::new();
        for letter in self.context.store.waiting_letters(&self.lane, limit).await? {
            match serde_json::from_str(&letter.payload) {
                Ok(content) => opened.push(Opened { letter, content }),
                Err(error) => self.refused(vec![&letter], format!("it cannot be read: {error}")).await?,
            }
        }
        Ok(opened)
    }

    pub async fn delivered(&self, letters: Vec<&Letter>) -> Result<(), Trouble> {
        self.file(&letters, Standing::Delivered).await?;
        metrics::DELIVERED.with_label_values(&[&self.lane.destination]).inc_by(letters.len() as u64);
        Ok(())
    }

    /// Sets letters aside, so that those behind them can go.
    pub async fn refused(&self, letters: Vec<&Letter>, why: String) -> Result<(), Trouble> {
        let why = format!("{why}; it is set aside until `flakeline-server notify retry`");
        report(&self.lane.destination, &self.lane.name, &Trouble::Refused(why));
        self.file(&letters, Standing::Refused).await
    }

    /// This lane's notes with these keys, or all.
    pub async fn notes<T: DeserializeOwned + 'static>(
        &self,
        keys: Option<&[String]>,
    ) -> Result<Vec<(String, T)>, Trouble> {
        Ok(self.context.store.notes(&self.lane.destination, &self.lane.name, keys).await?)
    }

    pub async fn write_note(&self, key: &str, note: &(impl Serialize + Sync)) -> Result<(), Trouble> {
        self.write_notes(&[(key.to_owned(), to_json(note))]).await
    }

    pub async fn write_notes(&self, notes: &[(String, String)]) -> Result<(), Trouble> {
        let Lane { destination, name, .. } = &self.lane;
        self.insist(|| self.context.store.write_notes(destination, name, notes)).await
    }

    async fn file(&self, letters: &[&Letter], standing: Standing) -> Result<(), Trouble> {
        let in_lane: Vec<_> = letters.iter().map(|&letter| (&self.lane, letter)).collect();
        self.insist(|| self.context.store.file_letters(in_lane.clone(), standing)).await
    }

    /// Waits out an outage of the store, since starting the round again would send the same again.
    async fn insist<F>(&self, write: impl Fn() -> F) -> Result<(), Trouble>
    where
        F: Future<Output = flakeline_store::Result<()>>,
    {
        let mut delays = backoff(GAP, Duration::from_secs(3));
        while let Err(error) = write().await {
            report(&self.lane.destination, &self.lane.name, &error.into());
            let pause = tokio::time::sleep(delays.next().unwrap_or(GAP));
            self.stop.run_until_cancelled(pause).await.ok_or(Trouble::Stopped)?;
        }
        Ok(())
    }
}

/// Trouble that passes by itself is a warning, and trouble that needs an operator is an error.
pub fn report(destination: &str, lane: &str, trouble: &Trouble) {
    metrics::FAILURES.with_label_values(&[destination, trouble.label()]).inc();
    match trouble {
        Trouble::Unauthorized(_) | Trouble::Misconfigured(_) | Trouble::Refused(_) => {
            tracing::error!(destination, lane, "cannot deliver: {trouble}");
        }
        _ => tracing::warn!(destination, lane, "delivery is delayed: {trouble}"),
    }
}
