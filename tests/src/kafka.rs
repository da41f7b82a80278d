//! Real Apache Kafka brokers in KRaft mode, on loopback. They need Java 25, and Maven for the first start.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use flakeline_bus::{KafkaOptions, Topic};
use futures_util::future::join_all;
use rdkafka::ClientConfig;
use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions};
use rdkafka::client::DefaultClientContext;
use tempfile::TempDir;

use crate::{Process, eventually, scratch};

/// The one account of [`Kafka::secured`], under SCRAM-SHA-512 and PLAIN.
pub const USER: &str = "flakeline";
pub const PASSWORD: &str = "only-for-tests";

const POM: &str = include_str!("kafka/pom.xml");
const CLUSTER_ID: &str = "Zmxha2VsaW5lLXRlc3RzAA";
const JAVA_FLAGS: [&str; 4] = ["-Xmx512m", "-XX:+UseSerialGC", JAVA_COMPILERS, "-XX:-UsePerfData"];
/// Tests want a quick start. The benchmark wants Java's default, as a real broker has.
const JAVA_COMPILERS: &str =
    if cfg!(debug_assertions) { "-XX:TieredStopAtLevel=1" } else { "-XX:TieredStopAtLevel=4" };

static CLASS_PATH: LazyLock<PathBuf> = LazyLock::new(|| fetch().join("*"));

pub struct Kafka {
    nodes: Vec<Node>,
    folder: TempDir,
}

struct Node {
    folder: PathBuf,
    port: u16,
    secure_port: u16,
    controller_port: u16,
    process: Option<Process>,
}

impl Kafka {
    pub async fn start() -> Kafka {
        Kafka::cluster(1).await
    }

    /// Each node is both a broker and a controller.
    pub async fn cluster(nodes: usize) -> Kafka {
        Kafka::launch(nodes, false).await
    }

    /// One broker that also listens at [`Kafka::secure_brokers`], for SASL over TLS.
    pub async fn secured() -> Kafka {
        Kafka::launch(1, true).await
    }

    pub fn brokers(&self) -> Vec<String> {
        self.nodes.iter().map(|node| format!("127.0.0.1:{}", node.port)).collect()
    }

    pub fn secure_brokers(&self) -> Vec<String> {
        self.nodes.iter().map(|node| format!("127.0.0.1:{}", node.secure_port)).collect()
    }

    /// The secured broker's own certificate, as PEM.
    pub fn certificate(&self) -> String {
        fs::read_to_string(self.folder.path().join("broker.pem")).unwrap()
    }

    pub fn options(&self, topic_prefix: &str) -> KafkaOptions {
        KafkaOptions { brokers: self.brokers(), topic_prefix: topic_prefix.into(), ..KafkaOptions::default() }
    }

    /// As `kill -9` does.
    pub fn kill(&mut self, node: usize) {
        self.nodes[node].process = None;
    }

    pub async fn restart(&mut self, node: usize) {
        self.nodes[node].run().await;
    }

    async fn launch(count: usize, secured: bool) -> Kafka {
        let folder = scratch();
        let reserved: Vec<_> = (0..count * 3).map(|_| TcpListener::bind("127.0.0.1:0").unwrap()).collect();
        let port = |index: usize| reserved[index].local_addr().unwrap().port();
        let node = |id: usize| Node {
            folder: folder.path().join(id.to_string()),
            port: port(id * 3),
            secure_port: port(id * 3 + 1),
            controller_port: port(id * 3 + 2),
            process: None,
        };
        let mut kafka = Kafka { nodes: (0..count).map(node).collect(), folder };
        if secured {
            make_certificate(kafka.folder.path()).await;
        }
        join_all((0..count).map(|id| kafka.format(id, secured))).await;
        drop(reserved);
        join_all(kafka.nodes.iter_mut().map(Node::run)).await;
        kafka
    }

    async fn format(&self, id: usize, secured: bool) {
        let folder = &self.nodes[id].folder;
        fs::create_dir(folder).unwrap();
        fs::write(folder.join("server.properties"), self.properties(id, secured)).unwrap();
        let arguments = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", "server.properties"];
        let mut format = java(folder, &arguments);
        if secured {
            format.arg("--add-scram").arg(format!("SCRAM-SHA-512=[name={USER},password={PASSWORD}]"));
        }
        succeeded("java", format.output().await);
    }

    fn properties(&self, id: usize, secured: bool) -> String {
        let Node { port, secure_port, controller_port, .. } = self.nodes[id];
        let voter = |(id, node): (usize, &Node)| format!("{id}@127.0.0.1:{}", node.controller_port);
        let voters = self.nodes.iter().enumerate().map(voter).collect::<Vec<_>>().join(",");
        let copies = self.nodes.len().min(3);
        let mut listeners = format!("PLAINTEXT://127.0.0.1:{port}");
        let mut security = "";
        if secured {
            listeners += &format!(",SASL_SSL://127.0.0.1:{secure_port}");
            security = "sasl.enabled.mechanisms=SCRAM-SHA-512,PLAIN
                listener.name.sasl_ssl.plain.sasl.jaas.config=\
                org.apache.kafka.common.security.plain.PlainLoginModule required user_flakeline=\"only-for-tests\";
                listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\
                org.apache.kafka.common.security.scram.ScramLoginModule required;
                ssl.keystore.type=PKCS12
                ssl.keystore.location=../broker.p12
                ssl.keystore.password=only-for-tests";
        }
        format!(
            "process.roles=broker,controller
            node.id={id}
            controller.quorum.voters={voters}
            controller.listener.names=CONTROLLER
            listeners={listeners},CONTROLLER://127.0.0.1:{controller_port}
            advertised.listeners={listeners}
            listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL
            log.dirs=data
            offsets.topic.replication.factor={copies}
            offsets.topic.num.partitions=1
            group.initial.rebalance.delay.ms=0
            group.min.session.timeout.ms=2000
            broker.heartbeat.interval.ms=300
            broker.session.timeout.ms=6000
            log.index.size.max.bytes=262144
            log.cleaner.dedupe.buffer.size=2097152
            {security}
            "
        )
    }
}

impl Node {
    async fn run(&mut self) {
        self.process = None;
        let mut java = java(&self.folder, &["kafka.Kafka", "server.properties"]);
        let process = Process::spawn(java.as_std_mut(), &self.folder.join("server.log"));
        self.process.insert(process).logs("Kafka Server started").await;
    }
}

/// Gives every topic of ours so many partitions.
pub async fn add_partitions(brokers: &[String], prefix: &str, count: usize) {
    let admin: AdminClient<DefaultClientContext> =
        ClientConfig::new().set("bootstrap.servers", brokers.join(",")).create().unwrap();
    for topic in Topic::ALL {
        let name = format!("{prefix}.{topic}");
        let grow = async || {
            admin.create_partitions(&[NewPartitions::new(&name, count)], &AdminOptions::new()).await.ok()
        };
        eventually("an answer", grow).await.remove(0).expect("more partitions");
    }
}

fn java(folder: &Path, arguments: &[&str]) -> tokio::process::Command {
    let mut java = tokio::process::Command::new("java");
    java.args(JAVA_FLAGS).arg("-cp").arg(&*CLASS_PATH).args(arguments).current_dir(folder);
    java
}

fn succeeded(program: &str, output: std::io::Result<std::process::Output>) {
    let output =
        output.unwrap_or_else(|error| panic!("the Kafka tests need `{program}` on the PATH: {error}"));
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{program} failed:\n{}", String::from_utf8_lossy(&said));
}

async fn make_certificate(folder: &Path) {
    let generate = "-genkeypair -keyalg EC -dname CN=localhost -ext san=ip:127.0.0.1,dns:localhost";
    for step in [generate, "-exportcert -rfc -file broker.pem"] {
        let mut keytool = tokio::process::Command::new("keytool");
        keytool.args(step.split(' ')).args(["-alias", "broker", "-keystore", "broker.p12"]);
        succeeded("keytool", keytool.args(["-storepass", PASSWORD]).current_dir(folder).output().await);
    }
}

/// Returns the folder of jars, in the user's cache.
fn fetch() -> PathBuf {
    let cache = flakeline_store::embedded::cache_dir().unwrap();
    let jars = cache.join(format!("kafka-{:016x}", xxhash_rust::xxh3::xxh3_64(POM.as_bytes())));
    if !jars.exists() {
        fs::create_dir_all(&cache).unwrap();
        let scratch = tempfile::tempdir_in(&cache).unwrap();
        fs::write(scratch.path().join("pom.xml"), POM).unwrap();
        let copy = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies";
        let arguments = ["--batch-mode", "--quiet", copy, "-DoutputDirectory=jars"];
        succeeded("mvn", Command::new("mvn").args(arguments).current_dir(&scratch).output());
        // Another process may have got there first.
        let moved = fs::rename(scratch.path().join("jars"), &jars);
        assert!(jars.exists(), "cannot fill {}: {moved:?}", jars.display());
    }
    jars
}
