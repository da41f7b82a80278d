//! ClickHouse: every query, a module for each subject, and the launcher of the embedded engine.

mod backup;
mod catalogue;
mod census;
mod columns;
mod connect;
mod cursor;
pub mod embedded;
mod error;
mod executions;
mod failures;
mod flush;
mod history;
mod incidents;
mod job_runs;
mod knowledge;
mod leases;
mod migrate;
mod outbox;
mod proposals;
mod repair;
mod retention;
mod shards;
mod tokens;
mod trend;
mod triage;
mod verdicts;
mod watermarks;

use std::sync::Arc;

use flakeline_settings::ClickHouse;

pub use crate::catalogue::Search;
pub use crate::census::{Count, Debt};
pub use crate::cursor::Cursor;
pub use crate::error::{Error, Result};
pub use crate::flush::Flush;
pub use crate::history::History;
pub use crate::outbox::{Backlog, Lane, Letter, Standing};
pub use crate::repair::Asking;
pub use crate::shards::{Horizon, ShardKey};
pub use crate::tokens::Token;
pub use crate::watermarks::{Progress, Stage};

#[derive(Clone)]
pub struct Store {
    pub(crate) client: clickhouse::Client,
    settings: Arc<ClickHouse>,
    seen: Arc<watermarks::Seen>,
}

impl Store {
    /// Connects on first use.
    pub fn new(settings: &ClickHouse) -> Result<Self> {
        Ok(Store {
            client: connect::client(settings)?,
            settings: Arc::new(settings.clone()),
            seen: Arc::default(),
        })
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
