//! What ClickHouse manages by itself, only storing one JSON event for each result.

use std::time::Duration;

use flakeline_core::upload::Upload;
use flakeline_tests::kafka::Kafka;
use flakeline_tests::{Stack, eventually};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use secrecy::ExposeSecret;
use serde_json::json;

use crate::report::{rate, timed};
use crate::workload;

const EVENTS: u64 = 2_000_000;
const COLUMNS: &str = "repo LowCardinality(String), branch LowCardinality(String), commit String, run String,
    job LowCardinality(String), at Int64, suite String, name String, outcome LowCardinality(String),
    duration_ms UInt32, message String, trace String";

/// A line for each result. A pass leaves out the fields that only a failure has.
pub fn json_lines(upload: &Upload) -> Vec<u8> {
    let (run, mut lines) = (&upload.run, Vec::new());
    for result in &upload.results {
        let mut event = json!({
            "repo": run.repo, "branch": run.branch, "commit": run.commit, "run": run.id, "job": run.job, "at": run.at.0,
            "suite": result.suite, "name": result.name, "outcome": result.outcome(), "duration_ms": result.duration_ms(),
        });
        if let Some(evidence) = &result.attempts[0].evidence {
            (event["message"], event["trace"]) = (json!(evidence.message), json!(evidence.trace));
        }
        serde_json::to_writer(&mut lines, &event).expect("valid JSON");
        lines.push(b'\n');
    }
    lines
}

/// Ordered as the events arrive, which is the cheapest order to store.
pub async fn create_table(stack: &Stack, name: &str) {
    stack.sql(&format!("CREATE TABLE {name} ({COLUMNS}) ENGINE = MergeTree ORDER BY (repo, at)")).await;
}

pub async fn insert(stack: &Stack, table: &str, lines: bytes::Bytes) {
    let database = stack.database();
    let query = format!("INSERT INTO {table} FORMAT JSONEachRow");
    let request = (flakeline_tests::http_client().post(database.url.as_deref().expect("a URL")))
        .query(&[("database", database.database.as_str()), ("async_insert", "0"), ("query", &query)])
        .header("X-ClickHouse-User", &database.user)
        .header("X-ClickHouse-Key", database.password.as_ref().map_or("", ExposeSecret::expose_secret));
    let (status, body) = flakeline_tests::send(request.body(lines)).await;
    assert_eq!(status, 200, "{body}");
}

/// Millions of results a second: from the first event produced, and again when the topic is full beforehand.
pub async fn kafka_engine(stack: &Stack, kafka: &Kafka, seed: u64) -> (f64, f64) {
    let uploads: Vec<_> =
        workload::uploads(seed, 100_000, EVENTS).map(|upload| json_lines(&upload)).collect();
    let events = uploads.iter().flatten().filter(|&&byte| byte == b'\n').count() as u64;
    let mut config = ClientConfig::new();
    let brokers = kafka.brokers().join(",");
    config.set("bootstrap.servers", &brokers);
    let admin: AdminClient<_> = config.create().expect("a client");
    let topic = NewTopic::new("events", 2, TopicReplication::Fixed(1));
    admin.create_topics([&topic], &AdminOptions::new()).await.expect("a topic");

    // As ClickHouse's guide to the engine advises: a consumer and a thread for each core, and large blocks.
    let consume = async |name: &str| {
        create_table(stack, name).await;
        stack.sql(&format!(
            "CREATE TABLE {name}_queue ({COLUMNS}) ENGINE = Kafka('{brokers}', 'events', '{name}', 'JSONEachRow')
            SETTINGS kafka_num_consumers = 2, kafka_thread_per_consumer = 1, kafka_max_block_size = 1048576,
                kafka_flush_interval_ms = 1000"
        ))
        .await;
        stack
            .sql(&format!("CREATE MATERIALIZED VIEW {name}_view TO {name} AS SELECT * FROM {name}_queue"))
            .await;
    };
    let stored = async |name: &str, least: u64| {
        let count = format!("SELECT count() FROM {name}");
        let enough = async || {
            // Asking more often would take time from the engine.
            tokio::time::sleep(Duration::from_millis(200)).await;
            stack.sql(&count).await.parse().ok().filter(|&stored: &u64| stored >= least)
        };
        eventually("the Kafka engine to store the events", enough).await
    };
    config.set("compression.type", "lz4").set("linger.ms", "50").set("batch.num.messages", "100000");
    let producer: ThreadedProducer<DefaultProducerContext> =
        config.set("enable.idempotence", "true").create().expect("a producer");
    let produce = |uploads: &[Vec<u8>]| {
        for line in uploads.iter().flat_map(|lines| lines.split_inclusive(|&byte| byte == b'\n')) {
            while producer.send(BaseRecord::<(), _>::to("events").payload(line)).is_err() {
                std::thread::sleep(Duration::from_millis(5));
            }
        }
        producer.flush(Duration::from_secs(60)).expect("the broker takes them");
    };

    // Both clocks start once the engine has joined its group and stored something.
    consume("live").await;
    tokio::task::block_in_place(|| produce(&uploads[..1]));
    let early = stored("live", 1).await;
    let (took, _) = timed(async {
        tokio::task::block_in_place(|| produce(&uploads[1..]));
        assert_eq!(stored("live", events).await, events);
    })
    .await;
    let whole = rate("ClickHouse's Kafka engine, producing included", events - early, took);
    consume("again").await;
    let early = stored("again", 1).await;
    let (took, _) = timed(stored("again", events)).await;
    (whole, rate("ClickHouse's Kafka engine, reading a full topic", events - early, took))
}
