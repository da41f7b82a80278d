//! A repository's days, from the views that dashboards read too.

use clickhouse::Row;
use flakeline_core::api::Day;
use flakeline_core::time::Time;
use serde::Deserialize;

use crate::{Result, Store};

#[derive(Row, Deserialize)]
struct DayRow {
    day: i64,
    counts: Vec<u64>,
}

impl Store {
    /// Those on which anything ran, oldest first.
    pub async fn days(&self, repo: &str, since: Time) -> Result<Vec<Day>> {
        let during = "repo = {repo:String} AND at >= fromUnixTimestamp64Milli({since:Int64})";
        let query = format!(
            "SELECT toInt64(toStartOfDay(at)) * 1000 AS day, sumForEach(part) AS counts FROM (
                SELECT at, [if(place = 'trunk', executed, 0), 0, 0, 0, 0] AS part FROM v_uploads WHERE {during}
                UNION ALL
                SELECT at, [0, place = 'trunk', proven_flaky, 0, 0] FROM v_failures WHERE {during}
                UNION ALL
                SELECT at, [0, 0, 0, saved, NOT passed] FROM v_verdicts WHERE {during})
            GROUP BY day ORDER BY day"
        );
        let rows: Vec<DayRow> =
            self.query(&query).param("repo", repo).param("since", since.0).fetch_all().await?;
        let day = |DayRow { day, counts }| {
            let [trunk_executions, trunk_failures, flakes, saved, blocked] =
                counts.try_into().unwrap_or([0; 5]);
            Day { day: Time(day), trunk_executions, trunk_failures, flakes, saved, blocked }
        };
        Ok(rows.into_iter().map(day).collect())
    }
}
