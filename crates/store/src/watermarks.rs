//! How far the workers have got, and waiting for them to get further.

use std::time::Duration;

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::id::SHARDS;
use flakeline_core::time::Time;
use flakeline_core::watermark::Watermark;
use serde::{Deserialize, Serialize};
use tokio::sync::{Mutex, watch};
use tokio::time::Instant;

use crate::{Result, Store};

/// However many wait on workers in other processes, ClickHouse is asked once in this time.
const POLL_GAP: Duration = Duration::from_millis(25);
/// A worker in this process says when it has moved, so asking is only a safeguard.
const POLL_GAP_BESIDE_WORKERS: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Scorer,
    Classifier,
}

flakeline_core::named!(Stage { Scorer = "scorer", Classifier = "classifier" });

/// Each stage's watermark in each partition.
#[derive(Clone, Debug, Default)]
pub struct Progress([[Watermark; SHARDS as usize]; 2]);

impl Progress {
    /// A partition that does not exist has got nowhere.
    pub fn of(&self, stage: Stage, partition: u32) -> Watermark {
        self.0[stage as usize].get(partition as usize).copied().unwrap_or_default()
    }

    fn raise(&mut self, stage: Stage, partition: u32, watermark: Watermark) {
        if let Some(known) = self.0[stage as usize].get_mut(partition as usize) {
            *known = std::cmp::max_by_key(*known, watermark, |it| it.position);
        }
    }
}

/// What this process has seen of the watermarks.
#[derive(Default)]
pub(crate) struct Seen {
    progress: watch::Sender<Progress>,
    written_here: std::sync::atomic::AtomicBool,
    polled_at: Mutex<Option<Instant>>,
}

#[derive(Row, Serialize, Deserialize)]
struct WatermarkRow {
    stage: Text,
    log_partition: u8,
    position: u64,
    stamp: Time,
    produced: i64,
}

impl Store {
    pub async fn progress(&self) -> Result<Progress> {
        let query = "SELECT stage, log_partition, position, stamp, produced FROM watermarks FINAL";
        let mut progress = Progress::default();
        for row in self.query(query).fetch_all::<WatermarkRow>().await? {
            let watermark = Watermark { position: row.position, stamp: row.stamp, produced: row.produced };
            if let Ok(stage) = row.stage.parse() {
                progress.raise(stage, row.log_partition.into(), watermark);
                self.seen.progress.send_modify(|seen| seen.raise(stage, row.log_partition.into(), watermark));
            }
        }
        Ok(progress)
    }

    /// Says that all which the messages up to these watermarks caused is stored and published.
    pub(crate) async fn write_watermarks(&self, stage: Stage, watermarks: &[(u32, Watermark)]) -> Result<()> {
        let row = |&(partition, Watermark { position, stamp, produced }): &(u32, Watermark)| WatermarkRow {
            stage: stage.name().into(),
            log_partition: partition as u8,
            position,
            stamp,
            produced,
        };
        self.insert_rows("watermarks", &watermarks.iter().map(row).collect::<Vec<_>>()).await?;
        self.seen.written_here.store(true, std::sync::atomic::Ordering::Relaxed);
        self.seen.progress.send_modify(|seen| {
            watermarks.iter().for_each(|&(partition, watermark)| seen.raise(stage, partition, watermark));
        });
        Ok(())
    }

    /// The progress as soon as it is enough, or else as it stands when `patience` runs out.
    pub async fn await_progress(
        &self,
        patience: Duration,
        is_enough: impl Fn(&Progress) -> bool + Sync,
    ) -> Result<Progress> {
        let mut seen = self.seen.progress.subscribe();
        tokio::select! {
            biased;
            _ = async { seen.wait_for(&is_enough).await.is_ok() } => {}
            () = tokio::time::sleep(patience) => {}
            Err(error) = self.poll_progress() => return Err(error),
        }
        Ok(self.seen.progress.borrow().clone())
    }

    /// One waiter polls for all, and another takes over when it leaves.
    async fn poll_progress(&self) -> Result<std::convert::Infallible> {
        let (mut polled_at, start) = (self.seen.polled_at.lock().await, Instant::now());
        loop {
            let beside_workers = self.seen.written_here.load(std::sync::atomic::Ordering::Relaxed);
            // Workers that are far behind need ClickHouse more than this does.
            let patient = (start.elapsed() / 5).clamp(POLL_GAP, POLL_GAP * 10);
            let gap = if beside_workers { POLL_GAP_BESIDE_WORKERS } else { patient };
            tokio::time::sleep_until(polled_at.map_or_else(Instant::now, |last| last + gap)).await;
            *polled_at = Some(Instant::now());
            self.progress().await?;
        }
    }
}
