//! Declared incidents.

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::id::EventId;
use flakeline_core::time::Time;
use flakeline_core::triage::Incident;
use serde::{Deserialize, Serialize};

use crate::columns::given;
use crate::{Result, Store};

#[derive(Row, Serialize, Deserialize)]
struct IncidentRow {
    id: EventId,
    repo: Text,
    title: String,
    started_at: Time,
    ended_at: Option<Time>,
    declared_by: Text,
    stamp: Time,
}

impl Store {
    /// Adds an incident, or replaces the one with its id.
    pub async fn write_incident(&self, incident: &Incident, now: Time) -> Result<()> {
        let Incident { id, repo, title, start, end, by } = incident.clone();
        let repo = repo.unwrap_or_default();
        let row =
            IncidentRow { id, repo, title, started_at: start, ended_at: end, declared_by: by, stamp: now };
        self.insert_rows("incidents", &[row]).await
    }

    /// Of every repository, newest first.
    pub async fn incidents(&self) -> Result<Vec<Incident>> {
        self.incidents_during(Time(i64::MIN), Time(i64::MAX)).await
    }

    pub(crate) async fn incidents_during(&self, since: Time, until: Time) -> Result<Vec<Incident>> {
        let query = "
            SELECT * FROM incidents FINAL
            WHERE toUnixTimestamp64Milli(started_at) <= {until:Int64}
                AND (ended_at IS NULL OR toUnixTimestamp64Milli(ended_at) >= {since:Int64})
            ORDER BY started_at DESC, id";
        let rows: Vec<IncidentRow> =
            self.query(query).param("since", since.0).param("until", until.0).fetch_all().await?;
        let incident = |row: IncidentRow| Incident {
            id: row.id,
            repo: given(row.repo),
            title: row.title,
            start: row.started_at,
            end: row.ended_at,
            by: row.declared_by,
        };
        Ok(rows.into_iter().map(incident).collect())
    }
}
