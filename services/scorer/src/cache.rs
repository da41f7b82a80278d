//! The shards in memory. Any of them can be dropped between batches, and is then rebuilt from the store.

use flakeline_core::id::partition_of;
use flakeline_core::shard::Shard;
use flakeline_store::{Horizon, ShardKey, Store};
use foldhash::HashMap;

use crate::metrics;

pub struct Cache {
    shards: HashMap<ShardKey, Held>,
    limit: usize,
    weight: usize,
    /// Counts batches, to tell which shard was used longest ago.
    turn: u64,
}

struct Held {
    shard: Shard,
    weight: usize,
    used: u64,
}

impl Cache {
    pub fn new(limit: usize) -> Self {
        Cache { shards: HashMap::default(), limit, weight: 0, turn: 0 }
    }

    pub async fn load(
        &mut self,
        store: &Store,
        keys: &[ShardKey],
        horizon: &Horizon,
    ) -> flakeline_store::Result<()> {
        let missing: Vec<_> = keys.iter().filter(|key| !self.shards.contains_key(key)).cloned().collect();
        let loaded = store.load_shards(&missing, horizon).await?;
        metrics::SHARDS_LOADED.inc_by(missing.len() as u64);
        self.shards.extend(missing.into_iter().zip(loaded.into_iter().map(|shard| Held {
            shard,
            weight: 0,
            used: 0,
        })));
        Ok(())
    }

    pub fn get(&mut self, key: &ShardKey) -> &mut Shard {
        &mut self.shards.get_mut(key).expect("the shard was loaded").shard
    }

    /// Weighs the shards that a batch used, and drops those unused for longest until all fit.
    pub fn trim(&mut self, used: &[ShardKey]) {
        self.turn += 1;
        for key in used {
            let Some(held) = self.shards.get_mut(key) else { continue };
            self.weight -= held.weight;
            (held.weight, held.used) = (held.shard.weight(), self.turn);
            self.weight += held.weight;
        }
        if self.weight > self.limit {
            let mut by_age: Vec<_> = self.shards.iter().map(|(key, held)| (held.used, key.clone())).collect();
            by_age.sort_unstable_by(|a, b| b.cmp(a));
            while let Some((_, key)) = by_age.pop().filter(|_| self.weight > self.limit) {
                self.weight -= self.shards.remove(&key).map_or(0, |held| held.weight);
            }
        }
        metrics::CACHE_BYTES.set(self.weight as i64);
    }

    pub fn forget(&mut self, partitions: &[u32]) {
        self.shards.retain(|(repo, shard), _| !partitions.contains(&partition_of(repo, *shard)));
        self.weight = self.shards.values().map(|held| held.weight).sum();
    }
}
