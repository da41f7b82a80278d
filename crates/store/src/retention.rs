//! Deletes what was uploaded long ago. States, leases, the audit trail and feedback stay.

use flakeline_core::time::{DAY, Time};

use crate::{Result, Store};

const UNLISTED: &str = "AND test NOT IN (SELECT arrayJoin(tests) FROM {database}.rosters)
    AND test NOT IN (SELECT test FROM {database}.states)";

impl Store {
    /// Returns once ClickHouse has taken on the work, which it does in the background.
    pub async fn forget_before(&self, cutoff: Time) -> Result<()> {
        let of_runs = ["results", "uploads", "failures", "triage", "verdicts"]
            .map(|table| (table, "stamp", cutoff, ""));
        let others = [
            ("snapshots", "at", cutoff, ""),
            ("model_summaries", "at", cutoff, ""),
            // A roster may have been written a day before the last run that used it.
            ("rosters", "stamp", cutoff - DAY * 2, ""),
            ("catalogue", "stamp", cutoff, UNLISTED),
        ];
        for (table, column, before, more) in of_runs.into_iter().chain(others) {
            let more = more.replace("{database}", &format!("`{}`", self.settings.database));
            let old = format!("WHERE {column} < fromUnixTimestamp64Milli(toInt64({})) {more}", before.0);
            if self
                .query(&format!("SELECT 1 FROM {table} {old} LIMIT 1"))
                .fetch_optional::<u8>()
                .await?
                .is_some()
            {
                let delete = self.query(&format!("ALTER TABLE {table} DELETE {old}"));
                delete.with_setting("allow_nondeterministic_mutations", "1").execute().await?;
            }
        }
        Ok(())
    }
}
