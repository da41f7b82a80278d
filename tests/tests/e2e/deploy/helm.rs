use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use flakeline_settings::Settings;
use flakeline_tests::kafka::{PASSWORD, USER};
use flakeline_tests::{Output, command, project_root, run, scratch, shared};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::kubernetes::ApiServer;
use super::{Container, TOKEN, carries_an_upload, documents, items, text};

async fn helm(verb: &str, values: &Value) -> Output {
    let dir = scratch();
    fs::write(dir.path().join("values.json"), values.to_string()).unwrap();
    let mut helm = command("helm");
    helm.args(verb.split(' ')).arg(project_root().join("helm/flakeline")).arg("--values=values.json");
    run(helm.current_dir(&dir)).await
}

async fn render(values: &Value) -> Vec<Value> {
    // The longest name that a release can have.
    documents(&helm(&format!("template {:x<53}", "ci"), values).await.exits(0).stdout)
}

fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|object| object["kind"] == kind).collect()
}

fn component(object: &Value) -> &str {
    text(&object["metadata"]["labels"]["app.kubernetes.io/component"])
}

fn everything() -> Value {
    json!({
        "image": {"pullSecrets": [{"name": "registry"}]},
        "env": [{"name": "HTTPS_PROXY", "value": "http://proxy.example"}],
        "envFrom": [{"secretRef": {"name": "more"}}],
        "serviceAccountName": "flakeline",
        "defaults": {
            "autoscaling": {"enabled": true, "targetLag": 2_000_000},
            "podLabels": {"team": "ci"},
            "nodeSelector": {"pool": "ci"},
            "tolerations": [{"key": "ci", "operator": "Exists"}],
        },
        "services": {"notifier": {"replicas": 0, "autoscaling": {"enabled": false}, "disruptionBudget": {"enabled": false}}},
        "ingress": {"enabled": true, "host": "flakeline.example", "className": "public", "tlsSecretName": "tls"},
        "networkPolicy": {"clients": [{"podSelector": {}}], "egress": [{"ports": [{"port": 9092}]}]},
        "serviceMonitor": {"enabled": true, "labels": {"release": "monitoring"}},
        "prometheusRule": {"enabled": true},
        "dashboards": {"enabled": true},
    })
}

#[tokio::test]
async fn it_passes_lint_and_refuses_a_misspelt_value() {
    helm("lint --strict", &json!({})).await.exits(0);
    helm("lint --strict", &everything()).await.exits(0);
    helm("template", &json!({"services": {"scorer": {"replica": 3}}})).await.exits(1).says("replica");
    helm("template", &json!({"ingress": {"enabled": true}})).await.exits(1).says("set ingress.host");
}

#[tokio::test]
async fn values_reach_the_objects_that_they_are_for() {
    let objects = render(&everything()).await;
    for kind in ["HorizontalPodAutoscaler", "PodDisruptionBudget"] {
        let components: Vec<_> = of_kind(&objects, kind).into_iter().map(component).collect();
        assert_eq!(components, ["api", "classifier", "collector", "expiry", "scorer"]);
    }
    for deployment in of_kind(&objects, "Deployment") {
        let replicas = if component(deployment) == "notifier" { json!(0) } else { Value::Null };
        assert_eq!(deployment["spec"]["replicas"], replicas);
    }
    let maps = of_kind(&objects, "ConfigMap");
    let config = maps.iter().find(|map| component(map) == "config").unwrap();
    let http = Settings::parse(text(&config["data"]["flakeline.toml"])).unwrap().http;
    assert_eq!((&*http.listen, http.link("/")), ("0.0.0.0:7680", Some("https://flakeline.example/".into())));
}

#[tokio::test]
async fn kubernetes_accepts_it_under_the_restricted_pod_standard() {
    let kubernetes = ApiServer::start().await;
    for values in [json!({}), everything()] {
        for object in render(&values).await {
            assert_eq!(kubernetes.try_apply(&object).await, Ok(()), "{object:#}");
        }
    }
    // The server does look.
    let careless = render(&json!({"securityContext": {"allowPrivilegeEscalation": true}})).await;
    let warning = kubernetes.try_apply(of_kind(&careless, "Job")[0]).await.unwrap_err();
    assert!(warning.contains("would violate PodSecurity"), "{warning}");
}

/// Does with a pod's volumes what the kubelet would.
fn container_of(pod: &Value, objects: &[Value], secret: &Value, dir: &Path) -> Container {
    let spec = &pod["containers"][0];
    let variable = |it: &Value| (text(&it["name"]).to_owned(), text(&it["value"]).to_owned());
    let mut container = Container {
        arguments: serde_json::from_value(spec["args"].clone()).unwrap(),
        variables: items(&spec["env"]).iter().map(variable).collect(),
    };
    for mount in items(&spec["volumeMounts"]) {
        let volume = items(&pod["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        let folder = dir.join(text(&spec["name"])).join(text(&mount["name"]));
        fs::create_dir_all(&folder).unwrap();
        let maps = of_kind(objects, "ConfigMap");
        let map = maps.iter().find(|map| map["metadata"]["name"] == volume["configMap"]["name"]);
        for (file, contents) in map.into_iter().flat_map(|map| map["data"].as_object().unwrap()) {
            fs::write(folder.join(file), text(contents)).unwrap();
        }
        for item in items(&volume["projected"]["sources"]).iter().flat_map(|it| items(&it["secret"]["items"]))
        {
            fs::write(folder.join(text(&item["path"])), text(&secret[text(&item["key"])])).unwrap();
        }
        container.mount(text(&mount["mountPath"]), folder.to_str().unwrap());
    }
    container
}

#[tokio::test]
async fn the_services_run_from_what_it_renders_with_sasl_over_tls() {
    let (kafka, database) = tokio::join!(shared::kafka(), shared::database());
    let secret = json!({
        "admin-token": TOKEN,
        "clickhouse": database.password.as_ref().unwrap().expose_secret(),
        "kafka": PASSWORD,
        "ca.crt": kafka.certificate(),
    });
    let from = |key| json!({"name": "flakeline", "key": key});
    let values = json!({
        "config": {
            "kafka": {
                "brokers": kafka.secure_brokers(),
                "topic_prefix": shared::unique_name(),
                "replication": 1,
                "sasl": {"mechanism": "SCRAM-SHA-512", "username": USER},
                "properties": {"client.rack": "a", "socket.timeout.ms": 50_000},
            },
            "clickhouse": {"url": database.url, "user": database.user, "database": database.database},
            "quarantine": {"days": 3, "max_share": 0.1},
            "repos": [{"name": "acme/shop", "mode": "auto"}],
        },
        "secrets": {
            "clickhouse.password": from("clickhouse"),
            "kafka.sasl.password": from("kafka"),
            "kafka.tls.ca": from("ca.crt"),
        },
    });
    let (objects, dir) = (render(&values).await, scratch());
    let workloads = of_kind(&objects, "Deployment").into_iter().chain(of_kind(&objects, "Job"));
    let container = |it: &Value| container_of(&it["spec"]["template"]["spec"], &objects, &secret, dir.path());
    let containers: BTreeMap<_, _> = workloads.map(|it| (component(it).to_owned(), container(it))).collect();
    carries_an_upload(containers).await;
}
