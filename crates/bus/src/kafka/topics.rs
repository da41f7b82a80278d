//! Creates and inspects the topics.

use std::ops::Range;
use std::time::Duration;

use anyhow::{bail, ensure};
use backon::{ConstantBuilder, Retryable};
use futures_util::future::try_join_all;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer, ConsumerContext};
use rdkafka::error::{KafkaResult, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

use super::options::{self, MAX_BATCH_BYTES};
use super::{Complaints, KafkaLog, KafkaOptions, PATIENCE};
use crate::{PARTITIONS, Topic};

#[derive(Debug, thiserror::Error)]
#[error("Kafka does not list the topic {0}; check that this user may describe it")]
struct NoTopic(String);

/// Asks to create only what is missing, so that topics made by an administrator need no such right.
pub async fn prepare(log: &KafkaLog) -> anyhow::Result<()> {
    let metadata = log.metadata(None, PATIENCE).await?;
    let admin = options::client(&log.options.for_admin(), log.complaints.clone())?;
    let prepare_one = async |&topic: &Topic| {
        let name = log.options.name(topic.name());
        match partitions_of(&metadata, &name) {
            Some(_) => check_message_limit(&admin, &name).await,
            None => create(&admin, &log.options, topic, metadata.brokers().len()).await,
        }
    };
    try_join_all(Topic::ALL.iter().map(prepare_one).collect::<Vec<_>>()).await?;
    for &topic in Topic::ALL {
        let name = log.options.name(topic.name());
        let count = || async {
            let metadata = log.metadata(Some(topic), PATIENCE).await?;
            Ok(partitions_of(&metadata, &name).ok_or_else(|| NoTopic(name.clone()))?)
        };
        // Brokers learn of a new topic a moment after the controller has made it.
        let shortly = ConstantBuilder::new().with_delay(Duration::from_millis(100)).with_max_times(600);
        check_partitions(&name, count.retry(shortly).when(anyhow::Error::is::<NoTopic>).await?)?;
    }
    Ok(())
}

pub async fn missing(log: &KafkaLog) -> anyhow::Result<Vec<String>> {
    let metadata = log.metadata(None, PATIENCE).await?;
    let admin = options::client(&log.options.for_admin(), log.complaints.clone())?;
    let mut missing = Vec::new();
    for name in Topic::ALL.iter().map(|topic| log.options.name(topic.name())) {
        match partitions_of(&metadata, &name) {
            Some(count) => check_partitions(&name, count).and(check_message_limit(&admin, &name).await)?,
            None => missing.push(name),
        }
    }
    Ok(missing)
}

fn check_partitions(name: &str, count: usize) -> anyhow::Result<()> {
    ensure!(
        count >= PARTITIONS as usize,
        "the Kafka topic {name} has {count} partitions; give it {PARTITIONS}"
    );
    Ok(())
}

fn partitions_of(metadata: &Metadata, name: &str) -> Option<usize> {
    let topic = metadata.topics().iter().find(|topic| topic.name() == name && topic.error().is_none())?;
    Some(topic.partitions().len())
}

fn patiently() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(PATIENCE * 3)).operation_timeout(Some(PATIENCE * 2))
}

async fn create(
    admin: &AdminClient<Complaints>,
    options: &KafkaOptions,
    topic: Topic,
    brokers: usize,
) -> anyhow::Result<()> {
    let (name, max_bytes) = (options.name(topic.name()), MAX_BATCH_BYTES.to_string());
    let copies = options.replication.map_or(if brokers >= 3 { 3 } else { -1 }, i32::from);
    let mut new = NewTopic::new(&name, PARTITIONS as i32, TopicReplication::Fixed(copies))
        .set("max.message.bytes", &max_bytes)
        .set("cleanup.policy", "delete");
    if copies >= 3 {
        new = new.set("min.insync.replicas", "2");
    }
    if topic == Topic::DeadLetters {
        new = new.set("retention.ms", "-1");
    }
    match admin.create_topics([&new], &patiently()).await?.pop() {
        Some(Err((_, code))) if code != RDKafkaErrorCode::TopicAlreadyExists => bail!(
            "cannot create the Kafka topic {name}: {code}; create it with {PARTITIONS} partitions and \
             max.message.bytes={max_bytes}"
        ),
        _ => Ok(()),
    }
}

/// Reading a topic's settings takes a right of its own; without it they are taken on trust.
async fn check_message_limit(admin: &AdminClient<Complaints>, name: &str) -> anyhow::Result<()> {
    let described = admin.describe_configs([&ResourceSpecifier::Topic(name)], &patiently()).await;
    let settings = described.ok().and_then(|mut all| all.pop()?.ok());
    let limit = settings.and_then(|it| it.get("max.message.bytes")?.value.as_ref()?.parse::<usize>().ok());
    ensure!(
        limit.is_none_or(|limit| limit >= flakeline_schemas::MAX_EVENT_BYTES),
        "the Kafka topic {name} takes too small messages; set its max.message.bytes to {MAX_BATCH_BYTES}"
    );
    Ok(())
}

pub fn unread(config: &ClientConfig, topic: &str) -> anyhow::Result<Vec<Range<i64>>> {
    let consumer: BaseConsumer<_> = options::client(config, Complaints::default())?;
    let committed = numbers(consumer.committed_offsets(every_partition(topic, Offset::Invalid)?, PATIENCE)?)?;
    let oldest = offsets_at(&consumer, topic, Offset::Beginning, PATIENCE)?;
    let ends = offsets_at(&consumer, topic, Offset::End, PATIENCE)?;
    Ok((0..ends.len()).map(|index| committed[index].max(oldest[index])..ends[index]).collect())
}

/// Where each partition begins or ends.
pub fn offsets_at<C: ConsumerContext>(
    consumer: &BaseConsumer<C>,
    topic: &str,
    place: Offset,
    patience: Duration,
) -> KafkaResult<Vec<i64>> {
    numbers(consumer.offsets_for_times(every_partition(topic, place)?, patience)?)
}

fn every_partition(topic: &str, offset: Offset) -> KafkaResult<TopicPartitionList> {
    let mut list = TopicPartitionList::new();
    (0..PARTITIONS as i32).try_for_each(|partition| list.add_partition_offset(topic, partition, offset))?;
    Ok(list)
}

fn numbers(list: TopicPartitionList) -> KafkaResult<Vec<i64>> {
    let mut numbers = vec![0; PARTITIONS as usize];
    for element in list.elements() {
        element.error()?;
        numbers[element.partition() as usize] = element.offset().to_raw().unwrap_or(0).max(0);
    }
    Ok(numbers)
}
