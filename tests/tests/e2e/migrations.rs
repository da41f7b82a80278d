use flakeline_schemas::MIGRATIONS;
use flakeline_settings::ClickHouse;
use flakeline_store::{Error, Store};
use flakeline_tests::shared;
use futures_util::future::try_join_all;

async fn definitions(store: &Store) -> String {
    let sql = "SELECT replaceAll(create_table_query, currentDatabase() || '.', '') FROM system.tables \
               WHERE database = currentDatabase() ORDER BY name";
    store.sql(sql, "TabSeparated").await.unwrap()
}

#[tokio::test]
async fn migrating_again_at_once_or_after_a_crash_gives_the_same_tables() {
    let once = shared::store().await;
    let expected = definitions(&once).await;
    assert!(expected.contains("CREATE TABLE migrations"), "{expected}");
    assert!(once.migrate().await.unwrap().is_empty());

    // As if it had died after every statement but before recording any.
    once.sql("TRUNCATE TABLE migrations", "Null").await.unwrap();
    assert_eq!(once.migrate().await.unwrap().len(), MIGRATIONS.len());
    assert_eq!(definitions(&once).await, expected);

    let database = shared::database().await;
    let rivals: Vec<_> = (0..3).map(|_| Store::new(&database).unwrap()).collect();
    try_join_all(rivals.iter().map(Store::migrate)).await.unwrap();
    assert_eq!(definitions(&rivals[0]).await, expected);
    assert!(rivals[0].pending_migrations().await.unwrap().is_empty());
}

#[tokio::test]
async fn data_from_a_newer_version_is_refused() {
    let store = shared::store().await;
    store.sql("INSERT INTO migrations (version, name) VALUES (9999, '9999_future')", "Null").await.unwrap();
    assert!(matches!(store.migrate().await, Err(Error::Newer(name)) if name == "9999_future"));
}

#[tokio::test]
async fn a_server_that_stops_answering_is_an_error_and_not_a_hang() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = Some(format!("http://{}", silent.local_addr().unwrap()));
    let settings =
        ClickHouse { url, password: Some("hunter2".into()), timeout_seconds: 1, ..Default::default() };
    let error = Store::new(&settings).unwrap().migrate().await.unwrap_err();
    assert!(matches!(error, Error::Unreachable(_)), "{error}");
    assert!(!format!("{error} {error:?}").contains("hunter2"));
}
