use std::fs;
use std::os::unix::fs::PermissionsExt;

use flakeline_tests::{Process, Stack, eventually, http_client, send, shared, signal};
use nix::sys::signal::Signal;

fn is_running(pid: u32) -> bool {
    let state =
        std::process::Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap();
    !matches!(state.stdout.trim_ascii().first(), None | Some(b'Z'))
}

#[tokio::test]
async fn a_request_without_its_key_runs_no_query() {
    let url = shared::database().await.url.unwrap();
    let query = || http_client().post(&url).body("SELECT 6 * 7");
    for request in [
        query(),
        http_client().get(&url).query(&[("query", "SELECT 6 * 7")]),
        query().query(&[("user", "default")]),
        query().basic_auth("default", Some("")),
        query().header("X-ClickHouse-User", "default").header("X-ClickHouse-Key", ""),
        query().header("X-ClickHouse-User", "flakeline").header("X-ClickHouse-Key", "a guess"),
    ] {
        let (status, body) = send(request).await;
        assert_eq!(status, 404, "{body}");
    }
}

#[tokio::test]
async fn it_keeps_its_rows_whichever_process_is_killed_and_never_outlives_the_server() {
    let mut stack = Stack::embedded("").await;
    for private in ["admin-token", "clickhouse", "clickhouse/config.xml", "clickhouse/users.xml", "log"] {
        let mode = fs::metadata(stack.data_dir().join(private)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{private}");
    }
    let synced = "SELECT value FROM system.merge_tree_settings WHERE name = 'fsync_after_insert'";
    assert_eq!(stack.sql(synced).await, "1");
    stack.sql("CREATE TABLE kept ENGINE = MergeTree ORDER BY n AS SELECT 7 AS n").await;

    let (first, store) = (stack.engine_pid(), stack.store());
    signal(first, Signal::SIGKILL);
    let read = async || store.sql("SELECT n FROM kept", "TabSeparated").await.ok();
    assert_eq!(eventually("the engine to come back", read).await, "7\n");

    // An orphan that is slow to end holds the next engine back, rather than sharing its files. It gets company in
    // its process group, since the kernel wakes a stopped group that is orphaned.
    let second = stack.engine_pid();
    assert_ne!(second, first);
    let mut company = std::process::Command::new("sleep");
    std::os::unix::process::CommandExt::process_group(company.arg("600"), second.cast_signed());
    let _company = Process::spawn(&mut company, &stack.dir().join("company.log"));
    signal(second, Signal::SIGSTOP);
    stack.kill("all");
    let engine_log = stack.data_dir().join("clickhouse/engine.log");
    let release = async {
        let waits = async || fs::read_to_string(&engine_log).ok().filter(|log| log.contains("waiting for"));
        eventually("the new engine to wait", waits).await;
        signal(second, Signal::SIGCONT);
    };
    tokio::join!(stack.start("all"), release);
    assert!(!is_running(second));
    assert_eq!(stack.sql("SELECT n FROM kept").await, "7");

    let third = stack.engine_pid();
    stack.stop("all").await;
    assert!(!is_running(third));
}
