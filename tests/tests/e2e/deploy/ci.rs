//! The scripts of the GitHub Action and the GitLab template, with the real client and a real server.

use std::fs;

use axum::extract::Path;
use axum::http::StatusCode;
use flakeline_tests::{Output, Stack, client_binary, command, project_root, run};
use tokio::process::Command;

use super::{FAILING, PASSING, documents, text};

/// Serves a release from `/good`, and from `/tampered` one whose archive is not what its checksum says.
async fn serve_releases(stack: &Stack) -> String {
    // The debug client is large, so the archive holds a script that calls it.
    stack.write("good/flakeline", format!("#!/bin/sh\nexec {:?} \"$@\"\n", client_binary()));
    let pack = r#"cd good && chmod +x flakeline && cp "$0" . &&
        for target in x86_64-unknown-linux-musl aarch64-unknown-linux-musl; do tar -czf flakeline-$target.tar.gz flakeline; done &&
        sha256sum -- *.gz > SHA256SUMS && cp -r ../good ../tampered && for it in ../tampered/*.gz; do echo >> $it; done"#;
    let installer = project_root().join("deploy/ci/install.sh");
    run(command("sh").args(["-c", pack]).arg(installer).current_dir(stack.dir())).await.exits(0);
    let root = stack.dir().to_owned();
    let file =
        async move |Path(path): Path<String>| fs::read(root.join(path)).map_err(|_| StatusCode::NOT_FOUND);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/{*path}", axum::routing::get(file))).into_future(),
    );
    url
}

/// A shell on a runner that has no client.
fn shell(stack: &Stack, program: &str, script: &str) -> Command {
    let mut shell = command(program);
    shell
        .args(["-ec", script])
        .env("PATH", "/usr/bin:/bin")
        .env("TMPDIR", stack.dir())
        .current_dir(stack.dir());
    shell
}

/// Does with action.yml what GitHub's runner would.
async fn action(stack: &Stack, inputs: &[(&str, &str)]) -> Output {
    let action = documents(&fs::read_to_string(project_root().join("action.yml")).unwrap()).remove(0);
    let step = &action["runs"]["steps"][0];
    let mut shell = shell(stack, text(&step["shell"]), text(&step["run"]));
    let url = stack.url();
    let usual = [("url", url.as_str()), ("token", stack.token())];
    for (variable, expression) in step["env"].as_object().unwrap() {
        let name = text(expression).trim_start_matches("${{ inputs.").trim_end_matches(" }}");
        let given = inputs.iter().chain(&usual).find(|input| input.0 == name).map(|input| input.1);
        shell.env(variable, given.or(action["inputs"][name]["default"].as_str()).unwrap_or_default());
    }
    shell
        .env("GITHUB_ACTION_PATH", project_root())
        .env("GITHUB_PATH", "path")
        .env("RUNNER_TEMP", stack.dir());
    run(&mut shell).await
}

const RUN: &str = "--repo acme/shop --branch main --commit 1 --server-timeout 90s";
const PASS: &str = "cp passing.xml report.xml";
/// The pipe must not hide the exit code, since the report does.
const CRASH: &str = "cp passing.xml report.xml; (exit 137) | cat";

async fn github(stack: &Stack, releases: &str) {
    let args = format!("{RUN} --run-id 1 --job 'unit $(touch expanded) *'");
    for release in ["good", "tampered"] {
        let url = format!("{releases}/{release}");
        let step = async |inputs: &[(&str, &str)]| {
            action(stack, &[inputs, &[("download-url", &url), ("args", &args)]].concat()).await
        };
        let passed = step(&[("run", PASS), ("reports", "rep*.xml\n")]).await.exits(0);
        assert_eq!(
            passed.stderr.contains("does not match its checksum"),
            release == "tampered",
            "{passed:?}"
        );
        assert_ne!(step(&[("run", CRASH), ("reports", "report.xml")]).await.code, Some(0));
        step(&[("reports", "failing.xml")]).await.exits(1);
        step(&[("reports", "passing.xml"), ("exit-code", "0")]).await.exits(0);
        step(&[("reports", "passing.xml"), ("exit-code", "1")]).await.exits(1);
        step(&[("reports", "failing.xml"), ("upload-only", "true"), ("token", "wrong")])
            .await
            .exits(0)
            .says("::warning::");
        step(&[("run", "true")]).await.exits(2).says("Set the input 'reports'");
    }
    assert!(!stack.dir().join("expanded").exists());
}

async fn gitlab(stack: &Stack, releases: &str) {
    let template =
        documents(&fs::read_to_string(project_root().join("deploy/ci/gitlab.yml")).unwrap()).remove(0);
    for release in ["good", "missing"] {
        let job = async |tests: &str| {
            let mut shell = shell(stack, "sh", text(&template[".flakeline"]["script"][0]));
            shell.env("FLAKELINE_URL", stack.url()).env("FLAKELINE_TOKEN", stack.token());
            shell.env("FLAKELINE_DOWNLOAD_URL", format!("{releases}/{release}")).env("FLAKELINE_RUN", tests);
            shell
                .env("FLAKELINE_REPORTS", "rep*.xml")
                .env("FLAKELINE_ARGS", format!("{RUN} --run-id 2 --job lab"));
            run(&mut shell).await
        };
        assert_eq!(job(PASS).await.exits(0).stderr.contains("could not be installed"), release == "missing");
        assert_ne!(job(CRASH).await.code, Some(0));
    }
}

#[tokio::test]
async fn a_build_keeps_its_colour_whether_or_not_the_client_can_be_fetched() {
    let stack = Stack::embedded("").await;
    stack.write("passing.xml", PASSING);
    stack.write("failing.xml", FAILING);
    let releases = serve_releases(&stack).await;
    github(&stack, &releases).await;
    gitlab(&stack, &releases).await;
    let jobs = "SELECT DISTINCT origin.job AS job FROM uploads ORDER BY job";
    let both = async || Some(stack.sql(jobs).await).filter(|jobs| jobs.lines().count() == 2);
    assert_eq!(flakeline_tests::eventually("both jobs", both).await, "lab\nunit $(touch expanded) *");
}
