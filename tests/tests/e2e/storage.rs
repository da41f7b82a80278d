//! Backups, retention, and what earlier versions stored.

use std::fs;
use std::path::Path;

use flakeline_core::time::DAY;
use flakeline_tests::{Stack, clickhouse_variables, eventually, project_root, run, shared, signal};
use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::ci::{self, PASSED, result};

const AUTO: &str = "quarantine.mode = 'auto'\n";

async fn server(stack: &Stack, line: &str) -> flakeline_tests::Output {
    run(stack.server().args(line.split(' '))).await
}

#[tokio::test]
async fn a_backup_of_the_embedded_stack_restores_on_a_new_machine() {
    let mut stack = Stack::embedded(&format!("{AUTO}auth.admin_token = 'the-same-on-both'")).await;
    ci::flake(&stack, &["test_total"]).await;
    let before = ci::explain(&stack, "test_total").await;
    server(&stack, "backup running").await.exits(0);
    server(&stack, "backup running").await.exits(1).says("not empty");
    server(&stack, "restore running").await.exits(1).says("new data_dir");
    stack.stop("all").await;
    server(&stack, "backup stopped").await.exits(0);

    fs::remove_dir_all(stack.data_dir()).unwrap();
    let damaged = stack.dir().join("stopped/results.native.zst");
    fs::write(&damaged, &fs::read(&damaged).unwrap()[..100]).unwrap();
    server(&stack, "restore stopped").await.exits(1).says("results is damaged");
    server(&stack, "restore running").await.exits(0);
    stack.start("all").await;
    assert_eq!(ci::explain(&stack, "test_total").await, before);
    assert_eq!(ci::gate(&stack, "tests.cart", "test_total").await, 0);
    assert_eq!(ci::explain(&stack, "test_total").await["test"]["executions"], 6);
}

#[tokio::test]
async fn a_restored_cluster_scores_again_what_kafka_holds_from_after_the_backup() {
    let mut stack = Stack::cluster(AUTO).await;
    ci::on_trunk(&stack, 2, &[result("test_total", PASSED)]).await;
    server(&stack, "backup copy").await.exits(0);
    ci::flake(&stack, &["test_total"]).await;
    let before = stack.get("/v1/tests").await;

    let new_database = clickhouse_variables(&shared::database().await);
    new_database.iter().for_each(|(name, value)| stack.set_variable(name, value));
    server(&stack, "restore copy").await.exits(1).says("stop every service");
    stack.stop_all().await;
    server(&stack, "restore copy").await.exits(0);
    server(&stack, "restore copy").await.exits(1).says("has rows already");
    stack.start_all().await;
    eventually("the same tests", async || (stack.get("/v1/tests").await == before).then_some(())).await;
}

#[tokio::test]
async fn retention_deletes_old_runs_and_their_tests_and_keeps_what_is_in_use() {
    let stack = Stack::embedded("retention.days = 40").await;
    ci::flake(&stack, &["test_total"]).await;
    let of_its_own = |name| json!({"suite": name, "name": name, "attempts": [{"outcome": "passed"}]});
    ci::on_trunk(&stack, 1, &[of_its_own("old")]).await;
    for days in [0, 25] {
        stack.advance(DAY * days);
        ci::on_trunk(&stack, 1, &[of_its_own("steady")]).await;
    }
    stack.advance(DAY * 20);
    let left = "SELECT (SELECT count() FROM v_results), (SELECT count() FROM v_failures), (SELECT count() FROM v_uploads),
        (SELECT arraySort(groupArray(name)) FROM v_tests), (SELECT count() > 0 FROM v_transitions)";
    eventually("the old rows to go", async || {
        // A test leaves the catalogue one sweep after its last roster.
        stack.advance(DAY / 50);
        (stack.sql(left).await == "1\t0\t1\t['steady','test_total']\t1").then_some(())
    })
    .await;
}

/// Leaves a backup, and a log that holds one more upload than was scored.
async fn keep_what_this_version_stores(folder: &Path) {
    let mut stack = Stack::embedded(AUTO).await;
    ci::flake(&stack, &["test_total"]).await;
    run(stack.server().arg("backup").arg(folder.join("backup"))).await.exits(0);
    let explained = ci::explain(&stack, "test_total").await;
    let paths = "/test/id /test/health /test/quarantine/expires_at /transitions/0/id /transitions/1/kind /signatures/0/signature /signatures/0/evidence/message";
    let mut expected: Value =
        paths.split(' ').map(|path| (path, explained.pointer(path).unwrap().clone())).collect();
    expected["/test/executions"] = 6.into();
    fs::write(folder.join("expected.json"), format!("{expected:#}\n")).unwrap();

    signal(stack.engine_pid(), Signal::SIGSTOP);
    stack
        .post(
            "/v1/uploads",
            &json!({"run": ci::run(&stack, json!({})), "results": [result("test_total", PASSED)]}),
        )
        .await;
    stack.kill("all");
    signal(stack.engine_pid(), Signal::SIGKILL);
    let log = stack.data_dir().join("log/log.sqlite");
    rusqlite::Connection::open(&log).unwrap().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    fs::write(folder.join("log.sqlite.zst"), zstd::encode_all(&*fs::read(log).unwrap(), 19).unwrap())
        .unwrap();
}

/// Each folder is a backup and an embedded log with one upload still unread, as some version wrote them.
#[tokio::test]
async fn what_each_version_stored_opens_whole() {
    if let Some(name) = std::env::var_os("KEEP_STORED") {
        keep_what_this_version_stores(&project_root().join("tests/stored").join(name)).await;
    }
    let folders = project_root().join("tests/stored").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let folders: Vec<_> = folders.filter(|path| path.is_dir()).collect();
    assert!(!folders.is_empty());
    for folder in folders {
        let mut stack =
            Stack::embedded(&format!("{AUTO}retention.days = 0\nauth.admin_token = 'the-same-on-both'"))
                .await;
        stack.stop("all").await;
        fs::remove_dir_all(stack.data_dir()).unwrap();
        run(stack.server().arg("restore").arg(folder.join("backup"))).await.exits(0);
        stack.write(
            "data/log/log.sqlite",
            zstd::decode_all(&*fs::read(folder.join("log.sqlite.zst")).unwrap()).unwrap(),
        );
        stack.start("all").await;

        let expected: Value =
            serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
        let holds = async || {
            let explained = ci::explain(&stack, "test_total").await;
            expected
                .as_object()
                .unwrap()
                .iter()
                .all(|(path, value)| explained.pointer(path) == Some(value))
                .then_some(explained)
        };
        let stored = eventually(&format!("{expected:#}"), holds).await;
        // The same test, failing the same way, gets the same id and signature today.
        ci::upload(&stack, &ci::run(&stack, json!({"commit": "today"})), &[result("test_total", ci::FLAKY)])
            .await;
        let newest = ci::explain(&stack, "test_total").await["history"][0].clone();
        assert_eq!(
            (&newest["outcome"], &newest["signatures"][0]),
            (&json!("flaky"), &stored["signatures"][0]["signature"])
        );
    }
}
