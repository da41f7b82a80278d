//! `flakeline-server check`: would the services start?

use anyhow::{Result, ensure};
use flakeline_bus::KafkaLog;
use flakeline_runtime::kafka_options;
use flakeline_settings::Settings;
use flakeline_store::Store;
use flakeline_store::embedded::installed_library;

use crate::backends::{advise, any_embedded};
use crate::server::NO_CREDENTIALS;

pub async fn run(settings: Settings) -> Result<()> {
    let (kafka, clickhouse) = tokio::join!(kafka(&settings), clickhouse(&settings));
    let checks = [
        ("configuration", Ok("valid".to_owned())),
        ("credentials", credentials(&settings)),
        ("kafka", kafka),
        ("clickhouse", clickhouse),
    ];
    for (subject, outcome) in &checks {
        match outcome {
            Ok(found) => println!("ok      {subject}: {found}"),
            Err(error) => println!("FAILED  {subject}: {error:#}"),
        }
    }
    let failed = checks.iter().filter(|(_, outcome)| outcome.is_err()).count();
    ensure!(failed == 0, "{failed} of {} checks failed", checks.len());
    Ok(())
}

fn credentials(settings: &Settings) -> Result<String> {
    if settings.auth.admin_token.is_some() {
        return Ok("an admin token is configured".to_owned());
    }
    ensure!(any_embedded(settings), NO_CREDENTIALS);
    Ok(format!("`all` keeps a generated admin token in {}", settings.data_dir.display()))
}

async fn kafka(settings: &Settings) -> Result<String> {
    let brokers = settings.kafka.brokers.join(",");
    if brokers.is_empty() {
        return Ok(format!("not set, so `all` keeps its log in {}", settings.data_dir.display()));
    }
    Ok(match KafkaLog::missing_topics(kafka_options(&settings.kafka)).await?.as_slice() {
        [] => format!("{brokers} has every topic"),
        missing => format!("{brokers} answers; `migrate` will create {}", missing.join(", ")),
    })
}

async fn clickhouse(settings: &Settings) -> Result<String> {
    let connection = &settings.clickhouse;
    let Some(url) = &connection.url else {
        return Ok(match installed_library(connection.library.as_deref())? {
            Some(library) => format!("not set, so `all` runs {}", library.display()),
            None => "not set, so `all` will fetch the embedded engine with npm".to_owned(),
        });
    };
    let store = Store::new(connection)?;
    let version = store.ping().await.map_err(|error| advise(error, connection))?;
    Ok(match store.pending_migrations().await?.as_slice() {
        [] => format!("version {version} at {url} is up to date"),
        [next, ..] => format!("version {version} at {url} answers; `migrate` will go on from {}", next.name),
    })
}
