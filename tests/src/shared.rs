//! The servers that all tests of a binary share. Each test gets a database, and a topic prefix, of its own.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock};

use flakeline_bus::EmbeddedLog;
use flakeline_runtime::{Clock, Context};
use flakeline_settings::{ClickHouse, Settings};
use flakeline_store::Store;
use flakeline_store::embedded::Engine;
use tokio::runtime::Runtime;
use tokio::sync::OnceCell;

use crate::kafka::Kafka;
use crate::{scratch, server_binary};

/// Runs `start` on a runtime that, unlike a test's own, lasts until the last test ends.
pub async fn lasting<T: Send + 'static>(start: impl AsyncFnOnce() -> T + Send + 'static) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));
    RUNTIME.spawn_blocking(|| RUNTIME.block_on(start())).await.expect("the shared server starts")
}

/// A name that no other test of this binary has.
pub fn unique_name() -> String {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    format!("test{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A database on the shared ClickHouse, not yet created.
pub async fn database() -> ClickHouse {
    static ENGINE: OnceCell<Engine> = OnceCell::const_new();
    let start = async || {
        let started = Engine::start(&server_binary(), &scratch().keep(), &ClickHouse::default()).await;
        started.unwrap_or_else(|error| panic!("{error:#}"))
    };
    ClickHouse { database: unique_name(), ..ENGINE.get_or_init(|| lasting(start)).await.connection().clone() }
}

/// The shared Kafka broker, which listens both in plain text and for SASL over TLS.
pub async fn kafka() -> &'static Kafka {
    static KAFKA: OnceCell<Kafka> = OnceCell::const_new();
    KAFKA.get_or_init(|| lasting(Kafka::secured)).await
}

/// An empty, migrated store.
pub async fn store() -> Store {
    migrated(&database().await).await
}

async fn migrated(database: &ClickHouse) -> Store {
    let store = Store::new(database).expect("a client");
    store.migrate().await.unwrap_or_else(|error| panic!("{error}"));
    store
}

/// For running a service inside the test: an empty store and embedded log, with this configuration.
pub async fn context(config: &str, clock: Clock) -> Context {
    let mut settings = Settings::parse(config).unwrap_or_else(|error| panic!("{error}"));
    (settings.clickhouse, settings.data_dir) = (database().await, scratch().keep());
    let log = EmbeddedLog::open(&settings.data_dir.join("log.sqlite")).expect("a log");
    let store = migrated(&settings.clickhouse).await;
    Context::new(settings, Arc::new(log), store, clock)
}
