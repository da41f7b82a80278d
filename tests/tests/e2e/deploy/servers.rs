//! `flakeline-server check`, and the ways of securing Kafka and ClickHouse.

use std::fs;

use flakeline_settings::ClickHouse;
use flakeline_tests::kafka::{PASSWORD, USER};
use flakeline_tests::{Output, clickhouse_variables, command, run, scratch, server_binary, shared};
use tokio::net::{TcpListener, TcpStream};

async fn server(subcommand: &str, database: &ClickHouse, config: &str) -> Output {
    let dir = scratch();
    fs::write(dir.path().join("flakeline.toml"), config).unwrap();
    let mut server = command(server_binary());
    server.args([subcommand, "--config=flakeline.toml"]).current_dir(&dir).env("FLAKELINE_DATA_DIR", "data");
    run(server.envs(clickhouse_variables(database))).await
}

#[tokio::test]
async fn check_changes_nothing_and_names_each_thing_that_is_wrong() {
    let (kafka, database) = tokio::join!(shared::kafka(), shared::database());
    let (brokers, prefix, ca) = (kafka.secure_brokers(), shared::unique_name(), kafka.certificate());
    let secured = |password: &str| {
        format!(
            "[kafka]\nbrokers = {brokers:?}\ntopic_prefix = '{prefix}'\ntls.ca = {ca:?}\n\
             sasl = {{ mechanism = 'PLAIN', username = '{USER}', password = '{password}' }}\n"
        )
    };
    let right = secured(PASSWORD) + "[auth]\nadmin_token = 'x'";
    let before_and_after = async {
        for _ in 0..2 {
            let fresh = server("check", &database, &right).await.exits(0);
            fresh.says(&format!("will create {prefix}.results")).says("will go on from 0000");
        }
        server("migrate", &database, &right).await.exits(0);
        server("check", &database, &right).await.exits(0).says("has every topic").says("is up to date");
    };
    let all_wrong = async {
        // The embedded engine has no handler for a wrong key, so this is not the message of a server proper.
        let stranger = ClickHouse { password: Some("hunter2".into()), ..database.clone() };
        let output =
            server("check", &stranger, &secured("hunter2")).await.exits(1).says("3 of 4 checks failed");
        let output =
            output.says("set auth.admin_token").says("Authentication failed").says("FAILED  clickhouse");
        assert!(!format!("{output:?}").contains("hunter2"));
    };
    tokio::join!(before_and_after, all_wrong);
}

/// Ends TLS in front of `upstream`. Returns its port and its certificate.
async fn tls_proxy(upstream: String) -> (u16, String) {
    let dir = scratch();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1";
    let certificate =
        run(command("openssl").args(request.split(' ')).current_dir(&dir)).await.exits(0).stdout;
    let key = fs::read(dir.path().join("key.pem")).unwrap();
    let identity = native_tls::Identity::from_pkcs8(certificate.as_bytes(), &key).unwrap();
    let acceptor = tokio_native_tls::TlsAcceptor::from(native_tls::TlsAcceptor::new(identity).unwrap());
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(mut client) = acceptor.accept(socket).await else { continue };
            let mut server = TcpStream::connect(&upstream).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut client, &mut server).await });
        }
    });
    (port, certificate)
}

#[tokio::test]
async fn clickhouse_is_reached_over_tls_only_with_a_certificate_that_is_trusted() {
    let plain = shared::database().await;
    let (port, ca) = tls_proxy(plain.url.as_ref().unwrap().replace("http://", "")).await;
    let secured = ClickHouse { url: Some(format!("https://127.0.0.1:{port}")), ..plain };
    server("migrate", &secured, "").await.exits(1).says("certificate verify failed");
    server("migrate", &secured, &format!("clickhouse.ca = {ca:?}")).await.exits(0);
}
