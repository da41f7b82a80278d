//! A whole Flakeline made of real processes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use flakeline_bus::{EmbeddedLog, KafkaLog, Log};
use flakeline_core::time::Time;
use flakeline_runtime::{TEST_CLOCK_VARIABLE, kafka_options};
use flakeline_settings::{ClickHouse, Settings};
use flakeline_store::Store;
use flakeline_store::embedded::{Engine, random_secret, write_private};
use reqwest::{Method, RequestBuilder};
use secrecy::ExposeSecret;
use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Output, Process, client_binary, command, eventually, run, scratch, server_binary, shared};

/// The processes of a cluster. A name is a service, and after a dash the number of a further replica.
pub const CLUSTER: [&str; 7] = ["api", "collector", "scorer", "scorer-2", "classifier", "notifier", "expiry"];

pub struct Stack {
    /// Before the folder, so that a failed test can still show their logs.
    processes: BTreeMap<String, Process>,
    /// Outlast their processes, which come back on the same address.
    urls: BTreeMap<String, String>,
    front: &'static str,
    variables: BTreeMap<String, String>,
    token: String,
    lead: Mutex<Duration>,
    http: reqwest::Client,
    dir: TempDir,
}

/// The variables that point a server at this database.
pub fn clickhouse_variables(database: &ClickHouse) -> Vec<(&'static str, String)> {
    let password = database.password.as_ref().map(|password| password.expose_secret().to_owned());
    vec![
        ("FLAKELINE_CLICKHOUSE__URL", database.url.clone().unwrap_or_default()),
        ("FLAKELINE_CLICKHOUSE__USER", database.user.clone()),
        ("FLAKELINE_CLICKHOUSE__PASSWORD", password.unwrap_or_default()),
        ("FLAKELINE_CLICKHOUSE__DATABASE", database.database.clone()),
    ]
}

impl Stack {
    /// One process named `all`, with its own log and ClickHouse. `config` is the text of its TOML file.
    pub async fn embedded(config: &str) -> Self {
        let mut stack = Stack::new("all", config);
        stack.start("all").await;
        stack.token = match stack.settings().auth.admin_token {
            Some(token) => token.expose_secret().to_owned(),
            None => fs::read_to_string(stack.data_dir().join("admin-token")).expect("a token").trim().into(),
        };
        stack
    }

    /// The processes of [`CLUSTER`], on the shared Kafka and ClickHouse.
    pub async fn cluster(config: &str) -> Self {
        let (kafka, database) = tokio::join!(shared::kafka(), shared::database());
        Stack::cluster_on(&kafka.brokers(), &database, config).await
    }

    /// For a test that breaks or secures servers of its own.
    pub async fn cluster_on(brokers: &[String], database: &ClickHouse, config: &str) -> Self {
        let mut stack = Stack::new("api", config);
        stack.token = random_secret();
        stack.set_variable("FLAKELINE_AUTH__ADMIN_TOKEN", &stack.token.clone());
        stack.set_variable("FLAKELINE_KAFKA__BROKERS", &brokers.join(","));
        stack.set_variable("FLAKELINE_KAFKA__TOPIC_PREFIX", &shared::unique_name());
        for (name, value) in clickhouse_variables(database) {
            stack.set_variable(name, &value);
        }
        stack.start("api").await;
        if stack.settings().http.public_url.is_none() {
            stack.set_variable("FLAKELINE_HTTP__PUBLIC_URL", &stack.url());
        }
        stack.start_all().await;
        stack
    }

    fn new(front: &'static str, config: &str) -> Self {
        let mut stack = Stack {
            processes: BTreeMap::new(),
            urls: BTreeMap::new(),
            front,
            variables: BTreeMap::new(),
            token: String::new(),
            lead: Mutex::default(),
            http: http_client(),
            dir: scratch(),
        };
        stack.configure(config);
        stack.set_variable("FLAKELINE_DATA_DIR", &stack.data_dir().to_string_lossy());
        stack.set_variable(TEST_CLOCK_VARIABLE, &stack.dir().join("clock").to_string_lossy());
        stack
    }

    /// Replaces the configuration file, for processes started from now on.
    pub fn configure(&self, config: &str) {
        self.write("flakeline.toml", config);
    }

    /// For processes started from now on.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.insert(name.to_owned(), value.to_owned());
    }

    /// As the servers read them.
    pub fn settings(&self) -> Settings {
        let config = fs::read_to_string(self.dir().join("flakeline.toml")).expect("the configuration");
        let variables = self.variables.iter().map(|(name, value)| (name.into(), value.into()));
        Settings::from_sources(&config, variables).unwrap_or_else(|error| panic!("{error}"))
    }
}

/// Processes.
impl Stack {
    /// `flakeline-server` with this stack's configuration, still without a subcommand.
    pub fn server(&self) -> Command {
        let mut server = command(server_binary());
        server.envs(&self.variables).current_dir(self.dir()).args(["--config", "flakeline.toml"]);
        server
    }

    /// Starts `all`, a service, or a further replica such as `scorer-3`, and waits until it listens.
    pub async fn start(&mut self, name: &str) {
        self.start_together(&[name]).await;
    }

    /// Starts whatever is not running, and waits until all of it is ready.
    pub async fn start_all(&mut self) {
        let names = if self.front == "all" { &["all"] } else { &CLUSTER[..] };
        let missing: Vec<_> =
            names.iter().copied().filter(|name| !self.processes.contains_key(*name)).collect();
        self.start_together(&missing).await;
        for name in missing {
            let probe = || self.http.get(format!("{}/readyz", self.url_of(name))).send();
            eventually(&format!("{name} to be ready"), async || probe().await.ok()?.error_for_status().ok())
                .await;
        }
    }

    async fn start_together(&mut self, names: &[&str]) {
        for &name in names {
            assert!(!self.processes.contains_key(name), "{name} is running");
            let listen = self.urls.get(name).map_or("127.0.0.1:0", |url| url.trim_start_matches("http://"));
            let mut server = self.server();
            server.arg(name.split('-').next().unwrap_or(name)).env("FLAKELINE_HTTP__LISTEN", listen);
            let process = Process::spawn(server.as_std_mut(), &self.dir().join(format!("{name}.log")));
            self.processes.insert(name.to_owned(), process);
        }
        for &name in names {
            let url = self.process(name).url().await;
            self.urls.insert(name.to_owned(), url);
        }
    }

    pub fn process(&mut self, name: &str) -> &mut Process {
        self.processes.get_mut(name).unwrap_or_else(|| panic!("{name} is not running"))
    }

    /// `kill -9`.
    pub fn kill(&mut self, name: &str) {
        self.processes.remove(name).unwrap_or_else(|| panic!("{name} is not running"));
    }

    /// Asks it to stop, and asserts that it does so cleanly.
    pub async fn stop(&mut self, name: &str) {
        let status = self.process(name).terminate().await;
        assert!(status.success(), "{name} ended with {status}");
        self.processes.remove(name);
    }

    pub async fn restart(&mut self) {
        self.stop_all().await;
        self.start_all().await;
    }

    /// Cleanly.
    pub async fn stop_all(&mut self) {
        let ends = futures_util::future::join_all(self.processes.values_mut().map(Process::terminate)).await;
        assert!(ends.iter().all(|status| status.success()), "{ends:?}");
        self.processes.clear();
    }

    /// Stops a cluster's workers, and starts them again at the beginning of their topics.
    pub async fn rewind(&mut self) {
        let is_worker = |name: &String| !["api", "collector"].contains(&name.as_str());
        let mut workers: Vec<_> = self.processes.extract_if(.., |name, _| is_worker(name)).collect();
        futures_util::future::join_all(workers.iter_mut().map(|(_, process)| process.terminate())).await;
        let options = kafka_options(&self.settings().kafka);
        eventually("the groups to be empty", async || KafkaLog::rewind(options.clone()).await.ok()).await;
        self.start_together(&Vec::from_iter(workers.iter().map(|(name, _)| name.as_str()))).await;
    }

    /// What every process has logged, in this run and earlier ones.
    pub fn logs(&self) -> String {
        let log_of = |name| fs::read_to_string(self.dir().join(format!("{name}.log"))).unwrap_or_default();
        self.urls.keys().map(log_of).collect()
    }

    /// Of the embedded ClickHouse.
    pub fn engine_pid(&self) -> u32 {
        let pid = fs::read_to_string(self.data_dir().join("clickhouse/engine.pid"));
        pid.expect("an embedded stack").parse().expect("a pid")
    }
}

/// Time.
impl Stack {
    /// Moves the clock of every server forward at once. It keeps running from there.
    pub fn advance(&self, span: Duration) {
        let mut lead = self.lead.lock().expect("no panic while moving the clock");
        *lead += span;
        write_private(&self.dir().join("clock"), &lead.as_millis().to_string()).expect("a clock file");
    }

    /// The servers' time. The client's is not moved, so pass this as `--at` after [`Stack::advance`].
    pub fn now(&self) -> Time {
        Time::from(SystemTime::now()) + *self.lead.lock().expect("no panic while moving the clock")
    }
}

/// Ways in.
impl Stack {
    pub fn url(&self) -> String {
        self.url_of(self.front)
    }

    pub fn url_of(&self, name: &str) -> String {
        self.urls.get(name).unwrap_or_else(|| panic!("{name} never ran")).clone()
    }

    /// The admin token.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Where the client runs. It is in no git repository.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir().join("data")
    }

    /// Writes a file below [`Stack::dir`].
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.dir().join(name);
        fs::create_dir_all(path.parent().expect("a folder"))
            .and_then(|()| fs::write(&path, contents))
            .expect("a file");
        path
    }

    /// `flakeline` with this stack's URL and admin token, still without arguments.
    pub fn client(&self) -> Command {
        let mut client = command(client_binary());
        client.env("FLAKELINE_URL", self.url()).env("FLAKELINE_TOKEN", &self.token).current_dir(self.dir());
        client
    }

    /// Runs the client on arguments that are separated by spaces.
    pub async fn flakeline(&self, arguments: &str) -> Output {
        run(self.client().args(arguments.split_whitespace())).await
    }

    /// A request without a token. Redirects are not followed.
    pub fn anonymous(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url()))
    }

    /// A request with the admin token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.anonymous(method, path).bearer_auth(&self.token)
    }

    /// The JSON of an answer that must be a success.
    pub async fn get(&self, path: &str) -> Value {
        json_of(self.request(Method::GET, path)).await
    }

    /// The JSON of an answer that must be a success.
    pub async fn post(&self, path: &str, body: &Value) -> Value {
        json_of(self.request(Method::POST, path).json(body)).await
    }

    /// The text of a process's `/metrics`.
    pub async fn metrics(&self, name: &str) -> String {
        send(self.http.get(format!("{}/metrics", self.url_of(name)))).await.1
    }

    /// Of an embedded stack, good until its next start.
    pub fn database(&self) -> ClickHouse {
        match self.settings().clickhouse {
            external @ ClickHouse { url: Some(_), .. } => external,
            _ => Engine::connection_in(&self.data_dir().join("clickhouse")).expect("the engine's connection"),
        }
    }

    pub fn store(&self) -> Store {
        Store::new(&self.database()).expect("a client")
    }

    /// Tab-separated rows, without the last line break.
    pub async fn sql(&self, sql: &str) -> String {
        let rows = self.store().sql(sql, "TabSeparated").await;
        rows.unwrap_or_else(|error| panic!("{error}")).trim_end_matches('\n').to_owned()
    }

    /// The stack's log, to publish to it or see what is unread. Join none of the services' groups.
    pub async fn log(&self) -> Arc<dyn Log> {
        let kafka = self.settings().kafka;
        if kafka.brokers.is_empty() {
            return Arc::new(EmbeddedLog::open(&self.data_dir().join("log/log.sqlite")).expect("the log"));
        }
        Arc::new(KafkaLog::connect(kafka_options(&kafka)).await.expect("the broker"))
    }
}

/// One that goes through no proxy and follows no redirect.
pub fn http_client() -> reqwest::Client {
    let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    // A kept connection could belong to a process that has since been killed.
    builder.pool_max_idle_per_host(0).timeout(crate::PATIENCE).build().expect("an HTTP client")
}

/// The status and the body.
pub async fn send(request: RequestBuilder) -> (u16, String) {
    let response = request.send().await.expect("an answer");
    (response.status().as_u16(), response.text().await.expect("a body"))
}

async fn json_of(request: RequestBuilder) -> Value {
    let (status, body) = send(request).await;
    assert!((200..300).contains(&status), "{status}: {body}");
    serde_json::from_str(if status == 204 { "null" } else { &body })
        .unwrap_or_else(|error| panic!("{error} in {body}"))
}
