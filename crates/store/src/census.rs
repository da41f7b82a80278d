//! Counts of tests and leases, for gauges and for owners.

use clickhouse::Row;
use flakeline_core::time::Time;
use serde::Deserialize;

use crate::catalogue::STATUS_NOW;
use crate::{Result, Store};

/// Counts with the same first three fields add up.
#[derive(Row, Deserialize)]
pub struct Count {
    pub repo: String,
    /// `test`, `lease` or `opinion`.
    pub subject: String,
    pub name: String,
    pub number: i64,
}

impl Store {
    pub async fn census(&self, now: Time) -> Result<Vec<Count>> {
        let query = format!(
            "WITH fromUnixTimestamp64Milli({{now:Int64}}) AS moment
            SELECT toString(place) AS repo, item.1 AS subject, toString(item.2) AS name, toInt64(sum(item.3)) AS number FROM (
                SELECT repo AS place, {STATUS_NOW} AS standing, arrayJoin([
                    ('test', 'healthy', -1),
                    ('test', multiIf(gone, 'gone', standing = 'active', 'quarantined', standing = 'rejected', 'rejected',
                        health IN ('flaky', 'broken'), health, 'healthy'), 1),
                    ('lease', standing, 1)]) AS item
                FROM states FINAL
                UNION ALL
                SELECT repo, '', ('test', 'healthy', toInt32(count())) FROM catalogue FINAL GROUP BY repo
                UNION ALL
                SELECT repo, '', ('opinion', opinion, 1) FROM feedback FINAL WHERE stamp > moment - INTERVAL 30 DAY)
            GROUP BY repo, subject, name"
        );
        Ok(self.query(&query).param("now", now.0).fetch_all().await?)
    }
}

/// One owner's open leases.
#[derive(Row, Deserialize)]
pub struct Debt {
    pub owner: String,
    pub proposed: u64,
    pub active: u64,
    pub overdue: u64,
    pub runs_turned_red: u64,
}

impl Store {
    /// Most leases first.
    pub async fn debts(&self, repo: &str, now: Time) -> Result<Vec<Debt>> {
        let query = format!(
            "WITH {STATUS_NOW} AS standing
            SELECT if(lease_owner != '', lease_owner, JSONExtractString(state, 'test', 'owner')) AS owner,
                countIf(standing = 'proposed') AS proposed, countIf(standing = 'active') AS active,
                countIf(standing = 'expired') AS overdue, sum(red_runs) AS runs_turned_red
            FROM states FINAL WHERE repo = {{repo:String}} AND NOT gone AND standing IN ('proposed', 'active', 'expired')
            GROUP BY owner ORDER BY count() DESC, owner"
        );
        Ok(self.query(&query).param("repo", repo).param("now", now.0).fetch_all().await?)
    }
}
