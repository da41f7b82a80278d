use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scorer {
    /// How much recent history each scorer keeps in memory. Beyond it, shards are read from ClickHouse again.
    pub cache_mib: usize,
}

impl Default for Scorer {
    fn default() -> Self {
        Scorer { cache_mib: 512 }
    }
}
