//! `flakeline-server check`: would the services start?

use anyhow::{Result, ensure};
use flakeline_settings::Settings;
use flakeline_store::Store;

use crate::backends::advise;

pub async fn run(settings: Settings) -> Result<()> {
    let checks = [("configuration", Ok("valid".to_owned())), ("clickhouse", clickhouse(&settings).await)];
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

async fn clickhouse(settings: &Settings) -> Result<String> {
    let connection = &settings.clickhouse;
    let Some(url) = &connection.url else { return Ok("embedded".to_owned()) };
    let store = Store::new(connection)?;
    let version = store.ping().await.map_err(|error| advise(error, connection))?;
    Ok(match store.pending_migrations().await?.len() {
        0 => format!("version {version} at {url}, up to date"),
        pending => format!("version {version} at {url}; `migrate` will apply {pending} migrations"),
    })
}
