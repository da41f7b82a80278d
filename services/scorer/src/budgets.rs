//! Each repository's quarantine budget, which spans shards and so is read from the store now and then.

use std::time::{Duration, Instant};

use flakeline_core::Text;
use flakeline_core::lease::automatic::Budget;
use flakeline_core::policy::Mode;
use flakeline_runtime::Context;
use flakeline_store::ShardKey;
use foldhash::HashMap;

/// Leases that other replicas grant, and those that run out, are noticed within this time.
const LONGEST_AGE: Duration = Duration::from_secs(10);
/// Counting a repository's tests is not free, so it waits this long even when they are known to have changed.
const SHORTEST_AGE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Budgets(HashMap<Text, Known>);

#[derive(Default)]
pub struct Known {
    pub budget: Budget,
    /// Tests were added, or a person changed a lease, since it was read.
    pub is_outdated: bool,
    read_at: Option<Instant>,
}

impl Known {
    fn is_usable(&self) -> bool {
        self.read_at
            .is_some_and(|at| at.elapsed() < if self.is_outdated { SHORTEST_AGE } else { LONGEST_AGE })
    }
}

impl Budgets {
    pub fn of(&mut self, repo: &Text) -> &mut Known {
        self.0.entry(repo.clone()).or_default()
    }

    /// `keys` are sorted. Only automatic leases are budgeted.
    pub async fn refresh(&mut self, context: &Context, keys: &[ShardKey]) -> flakeline_store::Result<()> {
        self.0.retain(|_, known| known.is_usable());
        let is_auto = |repo: &Text| context.settings.policies.of(repo).quarantine.mode == Mode::Auto;
        let mut repos: Vec<_> = keys.iter().map(|key| key.0.clone()).collect();
        repos.dedup();
        repos.retain(|repo| is_auto(repo) && !self.0.contains_key(repo));
        let stored = context.store.budgets(&repos, context.clock.now()).await?;
        for repo in repos {
            let budget = stored.get(&repo).copied().unwrap_or_default();
            self.0.insert(repo, Known { budget, is_outdated: false, read_at: Some(Instant::now()) });
        }
        Ok(())
    }
}
