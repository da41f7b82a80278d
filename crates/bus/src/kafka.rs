//! The log of a cluster: Apache Kafka.

mod groups;
mod inbox;
mod member;
mod options;
mod topics;

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use rdkafka::ClientContext;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use rdkafka::producer::{FutureProducer, FutureRecord, Producer};

pub use self::options::KafkaOptions;
use crate::metrics::Publishing;
use crate::worker::lock;
use crate::{Log, PublishError, Record, Subscription, Topic};

/// For a request that somebody is waiting on.
const PATIENCE: Duration = Duration::from_secs(10);
const PING_PATIENCE: Duration = Duration::from_secs(2);

pub struct KafkaLog {
    options: KafkaOptions,
    producer: Mutex<FutureProducer<Complaints>>,
    complaints: Complaints,
}

/// Keeps the client's last complaint, which says why a request timed out: a refused password, say.
#[derive(Clone, Default)]
struct Complaints(Arc<Mutex<Option<String>>>);

impl ClientContext for Complaints {
    fn error(&self, error: KafkaError, reason: &str) {
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            *lock(&self.0) = Some(reason.to_owned());
        }
    }

    fn log(&self, level: rdkafka::config::RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!(?level, facility, "{message}");
    }
}

impl ConsumerContext for Complaints {}

impl KafkaLog {
    /// Creates any topic that is missing, and checks those that are not.
    pub async fn connect(options: KafkaOptions) -> anyhow::Result<KafkaLog> {
        let log = KafkaLog::unprepared(options)?;
        topics::prepare(&log).await?;
        Ok(log)
    }

    /// Checks the topics that exist, and returns the names of those that do not. Changes nothing.
    pub async fn missing_topics(options: KafkaOptions) -> anyhow::Result<Vec<String>> {
        topics::missing(&KafkaLog::unprepared(options)?).await
    }

    /// Makes every worker start again at the oldest message. Fails while any runs.
    pub async fn rewind(options: KafkaOptions) -> anyhow::Result<()> {
        groups::delete(&KafkaLog::connect(options).await?).await
    }

    fn unprepared(options: KafkaOptions) -> anyhow::Result<KafkaLog> {
        let complaints = Complaints::default();
        let producer = Mutex::new(options::client(&options.for_producer(), complaints.clone())?);
        Ok(KafkaLog { options, producer, complaints })
    }

    /// An idempotent producer that loses track of its sequence fails for good, and only a new one recovers.
    fn producer(&self) -> anyhow::Result<FutureProducer<Complaints>> {
        let mut producer = lock(&self.producer);
        if let Some((_, reason)) = producer.client().fatal_error() {
            tracing::warn!(reason, "replacing the Kafka producer");
            *producer = options::client(&self.options.for_producer(), self.complaints.clone())?;
        }
        Ok(producer.clone())
    }

    async fn metadata(&self, topic: Option<Topic>, patience: Duration) -> anyhow::Result<Metadata> {
        let (producer, name) = (self.producer()?, topic.map(|topic| self.options.name(topic.name())));
        let fetch = move || producer.client().fetch_metadata(name.as_deref(), patience);
        tokio::task::spawn_blocking(fetch).await?.map_err(|error| {
            let reason = lock(&self.complaints.0).clone().unwrap_or_else(|| error.to_string());
            let brokers = self.options.brokers.join(",");
            anyhow!("cannot reach Kafka at {brokers}; check that it runs, and the kafka settings: {reason}")
        })
    }

    async fn send(&self, topic: Topic, records: Vec<Record>) -> Result<Vec<i64>, PublishError> {
        topic.admit(&records)?;
        let producer = self.producer().map_err(|error| PublishError::Unavailable(error.to_string()))?;
        let name = self.options.name(topic.name());
        let enqueue = |Record { partition, payload }| {
            let record = FutureRecord::<(), _>::to(&name).partition(partition as i32).payload(&payload);
            producer.send_result(record).map_err(|(error, _)| refusal(&error))
        };
        let deliveries = records.into_iter().map(enqueue).collect::<Result<Vec<_>, _>>()?;
        let mut offsets = Vec::with_capacity(deliveries.len());
        for delivery in deliveries {
            let delivery = delivery.await.map_err(|_| refusal(&KafkaError::Canceled))?;
            match delivery.map_err(|(error, _)| refusal(&error))?.offset {
                offset @ 0.. => offsets.push(offset),
                // A broker that recognises a resent message may no longer know where it put it.
                _ => return Err(PublishError::Unavailable("Kafka gave no offset".into())),
            }
        }
        Ok(offsets)
    }
}

/// Even a broker's "too large" is an outage: the message is within our limit, so the topic is set up wrongly.
fn refusal(error: &KafkaError) -> PublishError {
    match error.rdkafka_error_code() {
        Some(RDKafkaErrorCode::QueueFull) => PublishError::Full,
        _ => PublishError::Unavailable(error.to_string()),
    }
}

#[async_trait]
impl Log for KafkaLog {
    async fn publish(&self, topic: Topic, records: Vec<Record>) -> Result<Vec<i64>, PublishError> {
        Publishing::start(topic, &records).end(self.send(topic, records).await)
    }

    async fn subscribe(&self, topic: Topic, group: &str) -> anyhow::Result<Box<dyn Subscription>> {
        let config = self.options.for_consumer(group);
        Ok(Box::new(member::join(&config, self.options.name(topic.name()))?))
    }

    async fn unread(&self, topic: Topic, group: &str) -> anyhow::Result<Vec<Range<i64>>> {
        let (config, name) = (self.options.for_consumer(group), self.options.name(topic.name()));
        let unread = tokio::task::spawn_blocking(move || topics::unread(&config, &name)).await?;
        unread.with_context(|| format!("cannot read the offsets of {group}"))
    }

    async fn ping(&self) -> anyhow::Result<()> {
        self.metadata(Some(Topic::Results), PING_PATIENCE).await.map(drop)
    }
}
