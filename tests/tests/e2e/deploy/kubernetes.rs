//! A real kube-apiserver on etcd, with no nodes or controllers.

use std::fs;

use flakeline_store::embedded::random_secret;
use flakeline_tests::{Process, command, eventually, free_port, scratch};
use openssl::rsa::Rsa;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::text;

pub struct ApiServer {
    url: String,
    token: String,
    http: reqwest::Client,
    _processes: [Process; 2],
    _dir: TempDir,
}

impl ApiServer {
    pub async fn start() -> Self {
        let (dir, token) = (scratch(), random_secret());
        let key = Rsa::generate(2048).unwrap().private_key_to_pem().unwrap();
        fs::write(dir.path().join("accounts.key"), key).unwrap();
        fs::write(dir.path().join("tokens.csv"), format!("{token},admin,1,system:masters\n")).unwrap();
        let spawn = |program: &str, flags: String| {
            let mut command = command(program);
            command.args(flags.split_whitespace()).current_dir(&dir);
            Process::spawn(command.as_std_mut(), &dir.path().join(format!("{program}.log")))
        };
        let (etcd, port) = (format!("http://127.0.0.1:{}", free_port()), free_port());
        let store = spawn(
            "etcd",
            format!(
                "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={etcd} --advertise-client-urls={etcd}
                 --listen-peer-urls=http://127.0.0.1:0"
            ),
        );
        let mut server = spawn(
            "kube-apiserver",
            format!(
                "--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
                 --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv --authorization-mode=RBAC
                 --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key
                 --service-account-issuer=test --watch-cache=false --enable-priority-and-fairness=false"
            ),
        );
        server.logs("Serving securely on").await;
        let roots =
            reqwest::Certificate::from_pem_bundle(&fs::read(dir.path().join("apiserver.crt")).unwrap());
        let http = reqwest::Client::builder().no_proxy().tls_certs_only(roots.unwrap()).build().unwrap();
        let url = format!("https://127.0.0.1:{port}");
        let kubernetes = ApiServer { url, token, http, _processes: [server, store], _dir: dir };
        kubernetes.prepare().await;
        kubernetes
    }

    async fn prepare(&self) {
        let labels = json!({"pod-security.kubernetes.io/warn": "restricted"});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default", "labels": labels}});
        eventually("Kubernetes", async || {
            self.apply("api/v1/namespaces/default", &namespace, false).await.ok()
        })
        .await;
        // The operator's own definitions are not at hand, so of these two kinds only the metadata is checked.
        for kind in ["ServiceMonitor", "PrometheusRule"] {
            let name = format!("{}.monitoring.coreos.com", plural(kind));
            let schema =
                json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let definition = json!({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name},
                "spec": {
                    "group": "monitoring.coreos.com", "scope": "Namespaced", "names": {"kind": kind, "plural": plural(kind)},
                    "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
                },
            });
            let path = format!("apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
            self.apply(&path, &definition, false).await.unwrap();
        }
        for kind in ["ServiceMonitor", "PrometheusRule"] {
            let metadata = json!({"name": "probe", "namespace": "default"});
            let probe = json!({"apiVersion": "monitoring.coreos.com/v1", "kind": kind, "metadata": metadata});
            eventually(kind, async || self.try_apply(&probe).await.ok()).await;
        }
        let ready = || self.http.get(format!("{}/readyz", self.url)).bearer_auth(&self.token).send();
        eventually("Kubernetes to be ready", async || ready().await.ok()?.error_for_status().ok()).await;
    }

    /// Runs it through validation and admission, and stores nothing. A warning counts as a refusal.
    pub async fn try_apply(&self, object: &Value) -> Result<(), String> {
        let (version, metadata) = (text(&object["apiVersion"]), &object["metadata"]);
        let group = if version == "v1" { "api" } else { "apis" };
        let (namespace, name) = (text(&metadata["namespace"]), text(&metadata["name"]));
        let path =
            format!("{group}/{version}/namespaces/{namespace}/{}/{name}", plural(text(&object["kind"])));
        self.apply(&path, object, true).await
    }

    async fn apply(&self, path: &str, object: &Value, dry_run: bool) -> Result<(), String> {
        let dry_run = if dry_run { "&dryRun=All" } else { "" };
        let url = format!("{}/{path}?fieldManager=test&fieldValidation=Strict{dry_run}", self.url);
        let request = self.http.patch(url).header("Content-Type", "application/apply-patch+yaml");
        let response = request.bearer_auth(&self.token).body(object.to_string()).send().await;
        let response = response.map_err(|error| format!("{error:?}"))?;
        match response.headers().get("Warning") {
            Some(warning) => Err(format!("{warning:?}")),
            None if response.status().is_success() => Ok(()),
            None => Err(response.text().await.unwrap()),
        }
    }
}

fn plural(kind: &str) -> String {
    match kind {
        "Ingress" => "ingresses".to_owned(),
        "NetworkPolicy" => "networkpolicies".to_owned(),
        _ => kind.to_lowercase() + "s",
    }
}
