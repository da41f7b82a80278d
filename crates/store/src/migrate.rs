//! Brings the database up to date.
//!
//! There is no lock for a killed process to leave behind. Every statement is safe to repeat, and each process
//! applies, in order, everything that was missing when it looked, so whichever finishes last leaves the newest
//! definitions.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use flakeline_schemas::{MIGRATIONS, Migration};

use crate::{Error, Result, Store};

impl Store {
    /// Creates the database and applies what it lacks. Needs only the right to read when it lacks nothing.
    pub async fn migrate(&self) -> Result<Vec<&'static Migration>> {
        self.migrate_to(u32::MAX).await
    }

    pub(crate) async fn migrate_to(&self, version: u32) -> Result<Vec<&'static Migration>> {
        let mut pending = self.pending_migrations().await?;
        pending.retain(|migration| migration.version <= version);
        if pending.is_empty() {
            return Ok(pending);
        }
        if !self.exists("DATABASE", &format!("`{}`", self.settings.database)).await? {
            define(&self.outside_database(), &self.create_database()).await?;
        }
        for migration in &pending {
            self.apply(migration).await.map_err(|error| match error {
                Error::Query(cause) => Error::Query(format!("migration {}: {cause}", migration.name)),
                other => other,
            })?;
        }
        self.client.clear_cached_metadata().await;
        Ok(pending)
    }

    /// Fails if the database holds a migration that this version does not know.
    pub async fn pending_migrations(&self) -> Result<Vec<&'static Migration>> {
        let mut applied: Vec<(u32, String)> = Vec::new();
        if self.exists("TABLE", &format!("`{}`.migrations", self.settings.database)).await? {
            let sql = "SELECT version, name FROM migrations ORDER BY version";
            applied = self.client.query_raw(sql).fetch_all().await?;
        }
        let known = |version: u32| MIGRATIONS.iter().any(|migration| migration.version == version);
        if let Some((_, name)) = applied.iter().rfind(|(version, _)| !known(*version)) {
            return Err(Error::Newer(name.clone()));
        }
        let is_applied =
            |migration: &Migration| applied.iter().any(|(version, _)| *version == migration.version);
        Ok(MIGRATIONS.iter().filter(|migration| !is_applied(migration)).collect())
    }

    async fn exists(&self, kind: &str, name: &str) -> Result<bool> {
        let sql = format!("EXISTS {kind} {name}");
        Ok(self.outside_database().query_raw(&sql).fetch_one::<u8>().await? == 1)
    }

    /// A Replicated database carries each later statement to every replica, so none needs `ON CLUSTER`.
    fn create_database(&self) -> String {
        let name = &self.settings.database;
        let replication = self.settings.cluster.as_ref().map_or(String::new(), |cluster| {
            format!(" ON CLUSTER '{cluster}' ENGINE = Replicated('/clickhouse/databases/{name}', 'all', '{{shard}}-{{replica}}')")
        });
        format!("CREATE DATABASE IF NOT EXISTS `{name}`{replication}")
    }

    async fn apply(&self, migration: &Migration) -> Result<()> {
        for statement in migration.statements() {
            let sql = if self.settings.cluster.is_some() { replicated(&statement) } else { statement };
            define(&self.client, &sql).await?;
        }
        let Migration { version, name, .. } = migration;
        define(&self.client, &format!("INSERT INTO migrations (version, name) VALUES ({version}, '{name}')"))
            .await
    }
}

/// Tries again briefly, since the same statement from another process can get in the way.
async fn define(client: &clickhouse::Client, sql: &str) -> Result<()> {
    let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50)).with_max_times(5);
    let run = || async { Ok(client.query_raw(sql).execute().await?) };
    run.retry(backoff.with_jitter()).when(|error| matches!(error, Error::Query(_))).await
}

/// Turns `ENGINE = XMergeTree` into `ENGINE = ReplicatedXMergeTree`.
fn replicated(statement: &str) -> String {
    const ENGINE: &str = "ENGINE = ";
    let is_merge_tree = |rest: &str| {
        rest.split(|c: char| !c.is_alphabetic()).next().is_some_and(|name| name.ends_with("MergeTree"))
    };
    match statement.split_once(ENGINE) {
        Some((head, rest)) if is_merge_tree(rest) => format!("{head}{ENGINE}Replicated{rest}"),
        _ => statement.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_replicates_every_merge_tree_and_no_other_engine() {
        for statement in MIGRATIONS.iter().flat_map(Migration::statements) {
            let sql = replicated(&statement);
            assert_eq!(sql.matches("MergeTree").count(), sql.matches("ENGINE = Replicated").count(), "{sql}");
        }
        assert_eq!(
            replicated("CREATE TABLE t (a Int8) ENGINE = Null"),
            "CREATE TABLE t (a Int8) ENGINE = Null"
        );
    }
}
