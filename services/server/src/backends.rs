//! The log and the store: the configured servers, or the embedded ones.

use std::env;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use flakeline_bus::{EmbeddedLog, KafkaLog, Log};
use flakeline_runtime::kafka_options;
use flakeline_settings::{ClickHouse, Settings};
use flakeline_store::embedded::Engine;
use flakeline_store::{Error as StoreError, Store};

use crate::data_dir::{DataDir, engine_dir};

pub struct Backends {
    pub log: Arc<dyn Log>,
    pub store: Store,
    /// There is one when either is embedded.
    pub data_dir: Option<DataDir>,
    engine: Option<Engine>,
}

pub fn any_embedded(settings: &Settings) -> bool {
    settings.kafka.brokers.is_empty() || settings.clickhouse.url.is_none()
}

impl Backends {
    /// Returns once the topics and tables are up to date.
    pub async fn open(settings: &Settings) -> Result<Self> {
        let data_dir =
            if any_embedded(settings) { Some(DataDir::lock(&settings.data_dir).await?) } else { None };
        let log: Arc<dyn Log> = match &data_dir {
            Some(dir) if settings.kafka.brokers.is_empty() => Arc::new(EmbeddedLog::open(&dir.log_file()?)?),
            _ => Arc::new(KafkaLog::connect(kafka_options(&settings.kafka)).await?),
        };
        let engine = match settings.clickhouse.url {
            Some(_) => None,
            None => {
                let dir = engine_dir(&settings.data_dir);
                Some(Engine::start(&env::current_exe()?, &dir, &settings.clickhouse).await?)
            }
        };
        let connection = engine.as_ref().map_or(&settings.clickhouse, Engine::connection);
        let store = Store::new(connection)?;
        for migration in store.migrate().await.map_err(|error| advise(error, connection))? {
            tracing::debug!("applied the migration {}", migration.name);
        }
        Ok(Backends { log, store, data_dir, engine })
    }

    pub async fn close(self) {
        if let Some(engine) = self.engine {
            engine.stop().await;
        }
    }
}

/// The store of a stack that is running, for a command beside it.
pub fn attach_store(settings: &Settings) -> Result<Store> {
    if settings.clickhouse.url.is_some() {
        return Ok(Store::new(&settings.clickhouse)?);
    }
    let connection = Engine::connection_in(&engine_dir(&settings.data_dir));
    Ok(Store::new(&connection.context("the embedded stack is not running; start `flakeline-server all`")?)?)
}

pub fn advise(error: StoreError, connection: &ClickHouse) -> anyhow::Error {
    match (error, &connection.url) {
        (StoreError::Unreachable(cause), Some(url)) => anyhow!(
            "ClickHouse does not answer at {url} ({cause}); start it, or set clickhouse.url to its HTTP interface"
        ),
        (error, _) => error.into(),
    }
}
