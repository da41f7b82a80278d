//! `flakeline-server backup` and `restore`.

use std::env;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use flakeline_bus::KafkaLog;
use flakeline_runtime::kafka_options;
use flakeline_settings::Settings;
use flakeline_store::Store;
use flakeline_store::embedded::Engine;

use crate::backends::attach_store;
use crate::data_dir::{DataDir, engine_dir, log_file};

/// Works beside a running server, or without one.
pub async fn back_up(settings: Settings, folder: PathBuf) -> Result<()> {
    let running = attach_store(&settings)?;
    if settings.clickhouse.url.is_some() || running.ping().await.is_ok() {
        running.back_up(&folder).await?;
    } else {
        with_own_engine(&settings, async |store| store.back_up(&folder).await).await?;
    }
    println!("backed up to {}", folder.display());
    Ok(())
}

pub async fn restore(settings: Settings, folder: PathBuf) -> Result<()> {
    let on_kafka = !settings.kafka.brokers.is_empty();
    let is_unused = on_kafka || !log_file(&settings.data_dir).exists();
    ensure!(is_unused, "{} is in use already; restore into a new data_dir", settings.data_dir.display());
    // So that whatever Kafka still holds from after the backup is scored again.
    let rewind =
        async { if on_kafka { KafkaLog::rewind(kafka_options(&settings.kafka)).await } else { Ok(()) } };
    if settings.clickhouse.url.is_some() {
        attach_store(&settings)?.restore(&folder, rewind).await?;
    } else {
        with_own_engine(&settings, async |store| store.restore(&folder, rewind).await).await?;
    }
    println!("restored from {}", folder.display());
    Ok(())
}

async fn with_own_engine(settings: &Settings, job: impl AsyncFnOnce(Store) -> Result<()>) -> Result<()> {
    let _lock = DataDir::lock(&settings.data_dir).await?;
    let engine =
        Engine::start(&env::current_exe()?, &engine_dir(&settings.data_dir), &settings.clickhouse).await?;
    let outcome = job(Store::new(engine.connection())?).await;
    engine.stop().await;
    outcome
}
