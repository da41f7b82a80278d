use std::fs;
use std::net::TcpListener;

use flakeline_tests::{Output, Stack, command, free_port, run, scratch, send, server_binary};
use reqwest::Method;

async fn server(subcommand: &str, config: &str) -> Output {
    let dir = scratch();
    fs::write(dir.path().join("flakeline.toml"), config).unwrap();
    let mut server = command(server_binary());
    server.args([subcommand, "--config=flakeline.toml"]).current_dir(&dir).env("FLAKELINE_DATA_DIR", "data");
    run(&mut server).await
}

#[track_caller]
fn fails_in_one_line(output: Output, code: i32, advice: &str) {
    let output = output.exits(code).says(advice);
    assert_eq!(output.stderr.lines().count(), 1, "{}", output.stderr);
}

#[tokio::test]
async fn what_stops_a_start_is_one_line_that_says_what_to_do() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!("http.listen = '{}'", taken.local_addr().unwrap());
    fails_in_one_line(
        server("all", &config).await,
        1,
        "is taken; stop what listens there, or set http.listen",
    );

    let any_port = "http.listen = '127.0.0.1:0'\n";
    let nowhere = format!("{any_port}clickhouse.url = 'http://127.0.0.1:{}'\n", free_port());
    fails_in_one_line(server("all", &nowhere).await, 1, "start it, or set clickhouse.url");
    fails_in_one_line(
        server("scorer", any_port).await,
        1,
        "set kafka.brokers and clickhouse.url, or run `all`",
    );
    fails_in_one_line(server("all", "[http]\nport = 1").await, 2, "http.port: unknown key");

    let not_a_library = format!("{any_port}clickhouse.library = 'flakeline.toml'");
    fails_in_one_line(server("all", &not_a_library).await, 1, "cannot load");

    let cluster = format!("{nowhere}kafka.brokers = '127.0.0.1:{}'", free_port());
    for service in ["api", "collector", "all"] {
        fails_in_one_line(server(service, &cluster).await, 1, "set auth.admin_token");
    }
}

#[tokio::test]
async fn without_npm_it_says_where_the_library_goes() {
    let home = scratch();
    let mut server = command(server_binary());
    server.arg("migrate").env("PATH", home.path()).env("HOME", home.path()).env_remove("XDG_CACHE_HOME");
    run(&mut server).await.exits(1).says("Put libchdb.so from the npm package").says("or set clickhouse.url");
}

#[tokio::test]
async fn the_embedded_stack_keeps_its_token_and_its_folder_to_itself() {
    let mut stack = Stack::embedded("log.format = 'json'").await;
    stack.start_all().await;
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(send(stack.anonymous(Method::GET, probe)).await, (200, "ok\n".to_owned()));
    }
    assert!(stack.metrics("all").await.contains("process_resident_memory_bytes"));

    let proxied = stack.anonymous(Method::GET, "/metrics").header("X-Forwarded-For", "127.0.0.1");
    assert_eq!(send(proxied).await.0, 404);
    let mut local = stack.client();
    local
        .env_remove("FLAKELINE_URL")
        .env_remove("FLAKELINE_TOKEN")
        .env("FLAKELINE_DATA_DIR", stack.data_dir());
    run(local.args(["tests", "--repo=acme/shop"])).await.exits(0);

    let second = run(stack.server().arg("all").env("FLAKELINE_HTTP__LISTEN", "127.0.0.1:0")).await;
    fails_in_one_line(second, 1, "another flakeline-server is using");

    stack.restart().await;
    assert_eq!(fs::read_to_string(stack.data_dir().join("admin-token")).unwrap().trim(), stack.token());
    assert!(!stack.logs().contains(stack.token()));
    // The sign-in link is printed for the person at the terminal.
    for line in stack.logs().lines().filter(|line| !line.starts_with("Sign in")) {
        assert!(serde_json::from_str::<serde_json::Value>(line).unwrap()["message"].is_string(), "{line}");
    }
}

#[tokio::test]
async fn completions_name_the_subcommands() {
    run(command(server_binary()).args(["completions", "bash"])).await.exits(0).says("classifier");
}
