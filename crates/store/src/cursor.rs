//! A worker's own place in its partitions.

use std::collections::{BTreeMap, BTreeSet};

use flakeline_core::shard::Moment;
use flakeline_core::time::Time;
use flakeline_core::watermark::Watermark;

use crate::{Horizon, Result, Stage, Store};

/// Starts from the stored watermarks, moves in memory, and is stored again after each batch.
pub struct Cursor {
    stage: Stage,
    watermarks: BTreeMap<u32, Watermark>,
    moved: BTreeSet<u32>,
}

impl Cursor {
    pub fn new(stage: Stage) -> Self {
        Cursor { stage, watermarks: BTreeMap::new(), moved: BTreeSet::new() }
    }

    /// Loads the watermarks of those partitions that it does not hold yet.
    pub async fn open(&mut self, store: &Store, partitions: BTreeSet<u32>) -> Result<()> {
        if partitions.iter().any(|partition| !self.watermarks.contains_key(partition)) {
            let progress = store.progress().await?;
            for partition in partitions {
                self.watermarks.entry(partition).or_insert(progress.of(self.stage, partition));
            }
        }
        Ok(())
    }

    /// None for a message that was finished before.
    pub fn advance(&mut self, partition: u32, offset: i64, stamp: Time) -> Option<Moment> {
        let watermark = self.watermarks.get_mut(&partition).expect("the partition was opened");
        let moment = watermark.advance(offset, stamp)?;
        self.moved.insert(partition);
        Some(moment)
    }

    /// Notes an offset that the worker's output took in the same partition of the next topic.
    pub fn produced(&mut self, partition: u32, offset: i64) {
        self.watermarks.entry(partition).and_modify(|watermark| watermark.produced = offset + 1);
    }

    pub fn horizon(&self) -> Horizon {
        std::array::from_fn(|partition| self.watermarks.get(&(partition as u32)).map_or(0, |it| it.position))
    }

    /// Call it once all that the messages so far caused is stored and published.
    pub async fn store(&mut self, store: &Store) -> Result<()> {
        let moved = std::mem::take(&mut self.moved).into_iter();
        let moved: Vec<_> = moved.map(|partition| (partition, self.watermarks[&partition])).collect();
        store.write_watermarks(self.stage, &moved).await
    }

    pub fn forget(&mut self, partitions: &[u32]) {
        self.watermarks.retain(|partition, _| !partitions.contains(partition));
        self.moved.retain(|partition| !partitions.contains(partition));
    }
}
