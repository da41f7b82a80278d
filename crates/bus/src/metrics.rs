//! What the log tells Prometheus.

use std::sync::LazyLock;
use std::time::Instant;

use prometheus::{
    HistogramVec, IntCounterVec, IntGaugeVec, register_histogram_vec, register_int_counter_vec,
    register_int_gauge_vec,
};

use crate::{PublishError, Record, Topic};

macro_rules! metric {
    ($static:ident: $type:ty = $register:ident!($($argument:tt)+)) => {
        pub static $static: LazyLock<$type> =
            LazyLock::new(|| $register!($($argument)+).expect("a metric's name is its own"));
    };
}

metric!(PUBLISHED: IntCounterVec = register_int_counter_vec!(
    "flakeline_log_published_messages_total", "Messages that the log has kept", &["topic"]));
metric!(PUBLISHED_BYTES: IntCounterVec = register_int_counter_vec!(
    "flakeline_log_published_bytes_total", "Bytes that the log has kept, before compression", &["topic"]));
metric!(PUBLISH_ERRORS: IntCounterVec = register_int_counter_vec!(
    "flakeline_log_publish_errors_total", "Publishes that failed", &["topic", "reason"]));
metric!(PUBLISH_SECONDS: HistogramVec = register_histogram_vec!(
    "flakeline_log_publish_seconds", "Time until the log has kept a publish", &["topic"]));
metric!(CONSUMED: IntCounterVec = register_int_counter_vec!(
    "flakeline_consumer_messages_total", "Messages that a worker has finished", &["group"]));
metric!(BATCH_SECONDS: HistogramVec = register_histogram_vec!(
    "flakeline_consumer_batch_seconds", "Time that a worker takes over a batch", &["group"]));
metric!(RETRIES: IntCounterVec = register_int_counter_vec!(
    "flakeline_consumer_retries_total", "Failures of a worker, each followed by another try", &["group"]));
metric!(DEAD_LETTERS: IntCounterVec = register_int_counter_vec!(
    "flakeline_consumer_dead_letters_total", "Messages set aside as unusable", &["group"]));
metric!(LAG: IntGaugeVec = register_int_gauge_vec!(
    "flakeline_consumer_lag_messages", "Unfinished messages on this replica's partitions", &["group"]));
metric!(PARTITIONS_HELD: IntGaugeVec = register_int_gauge_vec!(
    "flakeline_consumer_partitions", "Partitions that this replica holds", &["group"]));

/// A publish that is under way.
pub struct Publishing {
    topic: Topic,
    pub bytes: usize,
    started: Instant,
}

impl Publishing {
    pub fn start(topic: Topic, records: &[Record]) -> Publishing {
        let bytes = records.iter().map(|record| record.payload.len()).sum();
        Publishing { topic, bytes, started: Instant::now() }
    }

    pub fn end(self, outcome: Result<Vec<i64>, PublishError>) -> Result<Vec<i64>, PublishError> {
        let topic = self.topic.name();
        let reason = match &outcome {
            Ok(offsets) => {
                PUBLISHED.with_label_values(&[topic]).inc_by(offsets.len() as u64);
                PUBLISHED_BYTES.with_label_values(&[topic]).inc_by(self.bytes as u64);
                PUBLISH_SECONDS.with_label_values(&[topic]).observe(self.started.elapsed().as_secs_f64());
                return outcome;
            }
            Err(PublishError::Full) => "full",
            Err(PublishError::Unavailable(_)) => "unavailable",
            Err(PublishError::TooLarge(_)) => "too_large",
        };
        PUBLISH_ERRORS.with_label_values(&[topic, reason]).inc();
        outcome
    }
}
