use std::sync::Arc;

use flakeline_bus::{KafkaLog, KafkaOptions, Log, PublishError, Record, Topic};
use flakeline_schemas::DeadLetter;
use flakeline_tests::kafka::{Kafka, PASSWORD, USER};
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;

use super::contract;
use super::probe::{Running, backlog, note, send};

async fn connect(options: KafkaOptions) -> Arc<dyn Log> {
    Arc::new(KafkaLog::connect(options).await.unwrap())
}

fn with(mut options: KafkaOptions, properties: &[(&str, &str)]) -> KafkaOptions {
    options.properties.extend(properties.iter().map(|&(name, value)| (name.into(), value.into())));
    options
}

async fn refusal(options: KafkaOptions) -> String {
    format!("{:#}", KafkaLog::connect(options).await.err().expect("a refusal"))
}

/// One test, because a broker takes seconds to start.
#[tokio::test(flavor = "multi_thread")]
async fn keeps_the_contract() {
    let mut kafka = Kafka::secured().await;
    tokio::join!(
        contract::holds(async |name| connect(kafka.options(name)).await),
        works_with_sasl_over_tls(&kafka),
        checks_topics_that_others_made(&kafka),
        a_replica_in_an_outage_hands_over(&kafka),
        a_full_queue_says_so(&kafka),
    );
    fails_and_stops_in_time_without_a_broker(&mut kafka).await;
}

#[tokio::test]
async fn a_bad_property_is_named_and_its_value_is_not() {
    let options = KafkaOptions { brokers: vec!["127.0.0.1:1".into()], ..KafkaOptions::default() };
    for name in ["sasl.pasword", "compression.type"] {
        let error = refusal(with(options.clone(), &[(name, "hunter2")])).await;
        assert!(error.contains(name) && !error.contains("hunter2"), "{error}");
    }
}

async fn works_with_sasl_over_tls(kafka: &Kafka) {
    let options = KafkaOptions { brokers: kafka.secure_brokers(), ..kafka.options("secure") };
    let properties = [
        ("security.protocol", "sasl_ssl"),
        ("ssl.ca.pem", &kafka.certificate()),
        ("sasl.mechanism", "SCRAM-SHA-512"),
        ("sasl.username", USER),
        ("sasl.password", PASSWORD),
        ("group.protocol", "consumer"),
    ];
    let options = with(options, &properties);
    let works = async {
        let log = connect(options.clone()).await;
        send(&*log, 0, &["secret"]).await;
        let mut worker = Running::start(&log, "probe");
        worker.hears("secret").await;
        worker.stop().await;
    };
    let ((), error) = tokio::join!(works, refusal(with(options.clone(), &[("sasl.password", "hunter2")])));
    assert!(error.contains("Authentication failed") && !error.contains("hunter2"), "{error}");
}

async fn checks_topics_that_others_made(kafka: &Kafka) {
    let mut config = ClientConfig::new();
    let admin: AdminClient<DefaultClientContext> =
        config.set("bootstrap.servers", kafka.brokers().join(",")).create().unwrap();
    let topic = |name, partitions, limit| {
        NewTopic::new(name, partitions, TopicReplication::Fixed(1)).set("max.message.bytes", limit)
    };
    let topics = [
        topic("narrow.results", 3, "9000000"),
        topic("small.results", 16, "1000000"),
        topic("wide.results", 20, "9000000"),
    ];
    admin.create_topics(&topics, &AdminOptions::new()).await.unwrap();

    let log = connect(kafka.options("wide")).await;
    let mut worker = Running::start(&log, "probe");
    send(&*log, 15, &["routed"]).await;
    worker.hears("routed").await;
    assert_eq!(worker.until(|_| true).await.held.len(), 16);
    worker.stop().await;
    assert!(refusal(kafka.options("narrow")).await.contains("has 3 partitions; give it 16"));
    assert!(refusal(kafka.options("small")).await.contains("max.message.bytes"));
}

/// Its inbox overflows, so it pauses; it must still answer the group, and later lose and repeat nothing.
async fn a_replica_in_an_outage_hands_over(kafka: &Kafka) {
    let log = connect(kafka.options("handover")).await;
    let mut stuck = Running::start(&log, "probe");
    stuck.set_outage(true);
    for index in 0..64 {
        let (topic, group, reason) = (String::new(), String::new(), index.to_string());
        let bulky = DeadLetter { topic, partition: 0, offset: 0, group, reason, payload: vec![0; 800_000] };
        log.publish(Topic::Results, vec![Record::of(index % 16, &bulky)]).await.unwrap();
    }
    stuck.until(|seen| seen.failures >= 6).await;

    let mut healthy = Running::start(&log, "probe");
    let taken = healthy.until(|seen| seen.words.len() >= 32).await;
    stuck.set_outage(false);
    let kept = stuck.until(|seen| seen.words.len() >= 32).await;
    let mut words: Vec<u32> =
        taken.words.iter().chain(&kept.words).map(|word| word.parse().unwrap()).collect();
    words.sort_unstable();
    assert_eq!(words, (0..64).collect::<Vec<_>>());
    tokio::join!(stuck.stop(), healthy.stop());
    assert_eq!(backlog(&*log, Topic::Results, "probe").await, 0);
}

async fn a_full_queue_says_so(kafka: &Kafka) {
    let properties = [("queue.buffering.max.kbytes", "1")];
    let log = connect(with(kafka.options("full"), &properties)).await;
    let bulky = Record { partition: 0, payload: vec![0; 2000] };
    assert_eq!(log.publish(Topic::Results, vec![bulky]).await, Err(PublishError::Full));
}

async fn fails_and_stops_in_time_without_a_broker(kafka: &mut Kafka) {
    let log = connect(with(kafka.options("full"), &[("message.timeout.ms", "3000")])).await;
    let mut worker = Running::start(&log, "probe");
    worker.until(|seen| !seen.held.is_empty()).await;
    kafka.kill(0);
    let (published, pinged, ()) =
        tokio::join!(log.publish(Topic::Results, vec![note(0, "lost")]), log.ping(), worker.stop());
    assert!(matches!(published, Err(PublishError::Unavailable(_))), "{published:?}");
    assert!(pinged.unwrap_err().to_string().contains("cannot reach Kafka"));
}
