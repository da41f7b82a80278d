//! What every service needs: settings, the log, the store, a clock, logs, probes and a way to stop.

mod clock;
pub mod logs;
pub mod probes;

use std::sync::{Arc, Mutex, PoisonError};

use axum::http::Extensions;
use flakeline_bus::{KafkaOptions, Log, Worker};
use flakeline_settings::{Kafka, Settings};
use flakeline_store::Store;
use secrecy::SecretString;
use tokio_util::sync::CancellationToken;

pub use crate::clock::{Clock, TEST_CLOCK_VARIABLE};
use crate::probes::Loops;

#[derive(Clone)]
pub struct Context {
    pub settings: Arc<Settings>,
    pub log: Arc<dyn Log>,
    pub store: Store,
    pub clock: Clock,
    /// Cancelled once the process has answered its last request.
    pub shutdown: CancellationToken,
    loops: Loops,
    shared: Arc<Mutex<Extensions>>,
}

impl Context {
    pub fn new(settings: Settings, log: Arc<dyn Log>, store: Store, clock: Clock) -> Self {
        let (shutdown, loops) = (CancellationToken::new(), Loops::default());
        Context { settings: Arc::new(settings), log, store, clock, shutdown, loops, shared: Arc::default() }
    }

    /// The one value of this type that every clone of the context has, such as a cache.
    pub fn shared<T: Default + Send + Sync + 'static>(&self) -> Arc<T> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default::<Arc<T>>().clone()
    }

    /// The configured token, or the one that the embedded stack generated.
    pub fn admin_token(&self) -> Option<&SecretString> {
        self.settings.auth.admin_token.as_ref()
    }

    /// Feeds `worker` until shutdown, in a loop that the probes watch.
    pub async fn consume(&self, worker: impl Worker) -> anyhow::Result<()> {
        let pulse = self.loops.watch(worker.group());
        flakeline_bus::consume(&*self.log, worker, &self.shutdown, &pulse).await
    }
}

pub fn kafka_options(settings: &Kafka) -> KafkaOptions {
    KafkaOptions {
        brokers: settings.brokers.clone(),
        topic_prefix: settings.topic_prefix.clone(),
        replication: settings.replication,
        properties: settings.client_properties(),
    }
}
