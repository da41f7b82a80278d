use std::collections::BTreeMap;

use flakeline_tests::{Output, clickhouse_variables, command, project_root, run, shared};
use serde_json::Value;

use super::{Container, TOKEN, carries_an_upload, items, text};

async fn config(secrets: &[&str]) -> Output {
    let mut compose = command("docker-compose");
    compose.args(["--env-file=/dev/null", "config", "--format=json"]);
    run(compose
        .envs(secrets.iter().map(|name| (name, TOKEN)))
        .current_dir(project_root().join("deploy/compose")))
    .await
}

async fn services() -> serde_json::Map<String, Value> {
    let secrets =
        ["FLAKELINE_ADMIN_TOKEN", "CLICKHOUSE_PASSWORD", "GRAFANA_PASSWORD", "GRAFANA_CLICKHOUSE_PASSWORD"];
    config(&secrets).await.exits(0).json()["services"].as_object().unwrap().clone()
}

#[tokio::test]
async fn it_has_no_default_password_and_publishes_only_on_loopback() {
    config(&[]).await.exits(1).says("set it in .env");
    let services = services().await;
    let ports: Vec<_> = services.values().flat_map(|service| items(&service["ports"])).collect();
    assert!(!ports.is_empty() && ports.iter().all(|port| port["host_ip"] == "127.0.0.1"), "{ports:?}");
}

#[tokio::test]
async fn the_services_run_from_what_it_renders() {
    let (kafka, database) = tokio::join!(shared::kafka(), shared::database());
    // Only the addresses of the other containers are replaced.
    let mut elsewhere = clickhouse_variables(&database);
    elsewhere.push(("FLAKELINE_KAFKA__BROKERS", kafka.brokers().join(",")));
    elsewhere.push(("FLAKELINE_KAFKA__TOPIC_PREFIX", shared::unique_name()));
    let mut containers = BTreeMap::new();
    for (name, service) in
        services().await.iter().filter(|(_, it)| text(&it["image"]).starts_with("flakeline"))
    {
        let mut container = Container {
            arguments: serde_json::from_value(service["command"].clone()).unwrap(),
            variables: serde_json::from_value(service["environment"].clone()).unwrap(),
        };
        for volume in items(&service["volumes"]) {
            container.mount(text(&volume["target"]), text(&volume["source"]));
        }
        container.variables.extend(elsewhere.iter().map(|(name, value)| (name.to_string(), value.clone())));
        containers.insert(name.clone(), container);
    }
    carries_an_upload(containers).await;
}
