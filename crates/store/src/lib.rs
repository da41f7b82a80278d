//! ClickHouse: every query, a module for each subject, and the launcher of the embedded engine.

mod connect;
pub mod embedded;
mod error;
mod migrate;

use std::sync::Arc;

use flakeline_settings::ClickHouse;

pub use crate::error::{Error, Result};

#[derive(Clone)]
pub struct Store {
    pub(crate) client: clickhouse::Client,
    settings: Arc<ClickHouse>,
}

impl Store {
    /// Connects on first use.
    pub fn new(settings: &ClickHouse) -> Result<Self> {
        Ok(Store { client: connect::client(settings)?, settings: Arc::new(settings.clone()) })
    }

    /// The server's version, if it answers and accepts our user. The database need not exist.
    pub async fn ping(&self) -> Result<String> {
        Ok(self.outside_database().query_raw("SELECT version()").fetch_one().await?)
    }

    /// Runs SQL from an operator or a test, and returns ClickHouse's output in that format.
    pub async fn sql(&self, sql: &str, format: &str) -> Result<String> {
        let bytes = self.client.query_raw(sql).fetch_bytes(format)?.collect().await?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Every user may name `system` as its database, whatever it may read there.
    fn outside_database(&self) -> clickhouse::Client {
        self.client.clone().with_database("system")
    }
}
