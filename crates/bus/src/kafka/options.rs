//! How the Kafka clients are set up.

use std::collections::BTreeMap;

use anyhow::anyhow;
use rdkafka::config::FromClientConfigAndContext;
use rdkafka::error::KafkaError;
use rdkafka::{ClientConfig, ClientContext};
use secrecy::{ExposeSecret, SecretString};

use crate::Topic;

/// The largest message, with room for Kafka's framing and for what lz4 adds to bytes that it cannot shrink.
pub const MAX_BATCH_BYTES: usize = Topic::DeadLetters.max_bytes() + (64 << 10);

#[derive(Clone, Debug, Default)]
pub struct KafkaOptions {
    pub brokers: Vec<String>,
    /// Starts the name of every topic and group.
    pub topic_prefix: String,
    /// Of new topics. Unset, it is 3 where there are that many brokers, and otherwise their default.
    pub replication: Option<u16>,
    /// For librdkafka, TLS and SASL among them. They override everything but what the guarantees rest on.
    pub properties: BTreeMap<String, SecretString>,
}

type Properties<'a> = &'a [(&'a str, &'a str)];

impl KafkaOptions {
    pub(super) fn name(&self, own: &str) -> String {
        format!("{}.{own}", self.topic_prefix)
    }

    pub(super) fn for_admin(&self) -> ClientConfig {
        self.config(&[], &[])
    }

    pub(super) fn for_producer(&self) -> ClientConfig {
        let usual = [
            ("compression.type", "lz4"),
            ("linger.ms", "1"),
            // Below the client's deadline, so that it hears of the failure.
            ("message.timeout.ms", "8000"),
            ("queue.buffering.max.kbytes", "262144"),
        ];
        self.config(&usual, &[("enable.idempotence", "true")])
    }

    pub(super) fn for_consumer(&self, group: &str) -> ClientConfig {
        let mut usual = vec![
            ("auto.commit.interval.ms", "500"),
            ("fetch.queue.backoff.ms", "10"),
            // A partition that is newly assigned waits for the fetch that is under way.
            ("fetch.wait.max.ms", "100"),
            ("fetch.max.bytes", "16777216"),
            ("queued.max.messages.kbytes", "16384"),
            ("statistics.interval.ms", "2000"),
        ];
        // Under the newer protocol these belong to the broker, and the client refuses them.
        if self.properties.get("group.protocol").is_none_or(|name| name.expose_secret() != "consumer") {
            usual.extend([
                ("partition.assignment.strategy", "cooperative-sticky"),
                ("session.timeout.ms", "10000"),
                ("heartbeat.interval.ms", "500"),
            ]);
        }
        let fixed = [
            ("group.id", &*self.name(group)),
            ("enable.auto.commit", "true"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", "earliest"),
        ];
        self.config(&usual, &fixed)
    }

    fn config(&self, usual: Properties<'_>, fixed: Properties<'_>) -> ClientConfig {
        let (brokers, max_bytes) = (self.brokers.join(","), MAX_BATCH_BYTES.to_string());
        let common = [
            ("bootstrap.servers", brokers.as_str()),
            ("client.id", "flakeline"),
            ("message.max.bytes", &max_bytes),
            ("reconnect.backoff.max.ms", "2000"),
            ("socket.keepalive.enable", "true"),
            // A broker would give the topic one partition.
            ("allow.auto.create.topics", "false"),
        ];
        let given = self.properties.iter().map(|(name, value)| (name.as_str(), value.expose_secret()));
        let all = common.iter().chain(usual).copied().chain(given).chain(fixed.iter().copied());
        // librdkafka knows these by two names, and would take whichever it happened to meet last.
        let one_name = |name| match name {
            "queue.buffering.max.ms" => "linger.ms",
            "compression.codec" => "compression.type",
            "delivery.timeout.ms" => "message.timeout.ms",
            name => name,
        };
        all.map(|(name, value)| (one_name(name).to_owned(), value.to_owned())).collect()
    }
}

/// The library's own error for a bad property repeats its value, which may be a secret.
pub fn client<T: FromClientConfigAndContext<C>, C: ClientContext>(
    config: &ClientConfig,
    context: C,
) -> anyhow::Result<T> {
    config.create_with_context(context).map_err(|error| match error {
        KafkaError::ClientConfig(_, problem, name, value) => {
            anyhow!("kafka.properties: {name}: {}", problem.replace(&format!("\"{value}\""), "(hidden)"))
        }
        error => anyhow!("the kafka settings do not work: {error}"),
    })
}
