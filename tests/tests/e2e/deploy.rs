//! What is in `deploy/` and `helm/`, rendered by its own tools and run with the real programs.

mod ci;
mod compose;
mod helm;
mod kubernetes;
mod servers;

use std::collections::BTreeMap;
use std::fs;

use flakeline_tests::{Process, client_binary, command, run, scratch, server_binary};
use serde::Deserialize;
use serde_json::Value;

const TOKEN: &str = "0123456789";
const PASSING: &str = r#"<testsuite><testcase classname="cart" name="total"/></testsuite>"#;
const FAILING: &str =
    r#"<testsuite><testcase classname="cart" name="total"><failure message="no"/></testcase></testsuite>"#;

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn documents(yaml: &str) -> Vec<Value> {
    let documents = serde_yaml_ng::Deserializer::from_str(yaml).map(|it| Value::deserialize(it).unwrap());
    documents.filter(|document| !document.is_null()).collect()
}

/// What a container would run, with its mounts moved to folders of the test.
#[derive(Default)]
struct Container {
    arguments: Vec<String>,
    variables: BTreeMap<String, String>,
}

impl Container {
    fn mount(&mut self, inside: &str, here: &str) {
        for word in self.arguments.iter_mut().chain(self.variables.values_mut()) {
            *word = word.strip_prefix(inside).map_or_else(|| word.clone(), |rest| format!("{here}{rest}"));
        }
    }

    fn command(&self) -> tokio::process::Command {
        let mut server = command(server_binary());
        server.args(&self.arguments).envs(&self.variables).env("FLAKELINE_HTTP__LISTEN", "127.0.0.1:0");
        // As in the image, there is nowhere to write.
        server.env("HOME", "/dev/null").env("TMPDIR", "/dev/null").env_remove("XDG_CACHE_HOME");
        server
    }
}

/// Migrates, starts the six services, uploads to the collector and finds the result through the api.
async fn carries_an_upload(mut containers: BTreeMap<String, Container>) {
    let dir = scratch();
    run(&mut containers.remove("migrate").unwrap().command()).await.exits(0);
    assert!(containers.keys().eq(["api", "classifier", "collector", "expiry", "notifier", "scorer"]));
    let start = |(name, container): (&String, &Container)| {
        (name.clone(), Process::spawn(container.command().as_std_mut(), &dir.path().join(name)))
    };
    let mut processes: BTreeMap<_, _> = containers.iter().map(start).collect();
    let mut urls = BTreeMap::new();
    for (name, process) in &mut processes {
        urls.insert(name.clone(), process.url().await);
    }

    fs::write(dir.path().join("junit.xml"), FAILING).unwrap();
    let client = async |service: &str, arguments: &str| {
        let mut client = command(client_binary());
        client.env("FLAKELINE_URL", &urls[service]).env("FLAKELINE_TOKEN", TOKEN).current_dir(&dir);
        run(client.args(arguments.split(' ')).arg("--repo=acme/shop")).await.exits(0)
    };
    client("collector", "upload junit.xml --branch main --commit 1 --run-id 1").await;
    client("api", "upload junit.xml --branch main --commit 2 --run-id 2 --wait").await;
    assert_eq!(client("api", "tests --json").await.json()[0]["executions"], 2);

    for status in futures_util::future::join_all(processes.values_mut().map(Process::terminate)).await {
        assert!(status.success(), "{status}");
    }
    let logs: String = processes.values().map(Process::log).collect();
    assert!(!logs.contains(TOKEN) && !logs.contains(flakeline_tests::kafka::PASSWORD), "{logs}");
}
