//! What the scorer tells Prometheus.

use std::sync::LazyLock;

use flakeline_core::time::Time;
use flakeline_core::transition::Kind;
use prometheus::{
    Histogram, IntCounter, IntCounterVec, IntGauge, register_histogram, register_int_counter,
    register_int_counter_vec, register_int_gauge,
};

static RESULTS: LazyLock<IntCounter> = LazyLock::new(|| {
    register_int_counter!("flakeline_results_scored_total", "Results stored and scored, repeats aside")
        .expect("a valid metric")
});
static TRANSITIONS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("flakeline_transitions_total", "Changes of health or lease", &["kind"])
        .expect("a valid metric")
});
static LATENCY: LazyLock<Histogram> = LazyLock::new(|| {
    let buckets = vec![0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0];
    register_histogram!(
        "flakeline_scoring_latency_seconds",
        "From a message's upload until it is scored",
        buckets
    )
    .expect("a valid metric")
});
pub static CACHE_BYTES: LazyLock<IntGauge> = LazyLock::new(|| {
    register_int_gauge!("flakeline_scorer_cache_bytes", "About how much the cached shards hold")
        .expect("a valid metric")
});
pub static SHARDS_LOADED: LazyLock<IntCounter> = LazyLock::new(|| {
    register_int_counter!("flakeline_scorer_shards_loaded_total", "Shards rebuilt from ClickHouse")
        .expect("a valid metric")
});

/// Counted only once the batch is stored, since a failed one comes again.
#[derive(Default)]
pub struct Tally {
    pub results: u64,
    pub transitions: Vec<Kind>,
}

impl Tally {
    pub fn report(self, stamps: impl Iterator<Item = Time>, now: Time) {
        RESULTS.inc_by(self.results);
        self.transitions.iter().for_each(|kind| TRANSITIONS.with_label_values(&[kind.name()]).inc());
        stamps.for_each(|stamp| LATENCY.observe(now.since(stamp).as_secs_f64()));
    }
}
