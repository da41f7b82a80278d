//! The notifier's outbox, and the notes that it keeps of what it has sent.

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::id::EventId;
use flakeline_core::time::Time;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::columns::Json;
use crate::{Result, Store};

/// The newest version of each undelivered letter. Only ids with such a row are looked at, so the cost follows
/// the backlog rather than all that was ever delivered.
const UNDELIVERED: &str = "
    SELECT log_partition, destination, id, max(version) AS newest, argMax(status, version) AS standing,
        argMax(lane, (version, queued_at)) AS own_lane, min((queued_at, position)) AS place
    FROM outbox
    WHERE {within} AND (log_partition, destination, id) IN (
        SELECT log_partition, destination, id FROM outbox WHERE {within} AND status != 'delivered' AND {lane})
    GROUP BY log_partition, destination, id
    HAVING standing != 'delivered'";

fn undelivered(within: &str, lane: &str) -> String {
    UNDELIVERED.replace("{within}", within).replace("{lane}", lane)
}

/// A queue that waits for no other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Lane {
    pub partition: u32,
    pub destination: Text,
    pub name: Text,
}

#[derive(Clone, Debug, Row, Deserialize)]
pub struct Letter {
    pub id: EventId,
    pub queued_at: Time,
    pub position: i64,
    /// Grows when it is refused, and when it is queued again.
    pub version: u32,
    /// JSON.
    pub payload: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Waiting = 0,
    /// The destination will never take it as things are, so it is set aside.
    Refused = 1,
    Delivered = 2,
}

/// What a lane has not delivered.
#[derive(Clone, Debug)]
pub struct Backlog {
    pub lane: Lane,
    pub waiting: u64,
    pub refused: u64,
    /// Of those that wait.
    pub oldest: Time,
}

#[derive(Row, Serialize)]
struct OutboxRow {
    log_partition: u8,
    destination: Text,
    id: EventId,
    lane: Text,
    status: i8,
    version: u32,
    queued_at: Time,
    position: i64,
    payload: String,
}

#[derive(Row, Serialize, Deserialize)]
struct NoteRow {
    subject: Text,
    scope: Text,
    key: String,
    note: String,
}

#[derive(Row, Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct KeyedNote<T> {
    key: String,
    note: Json<T>,
}

impl Store {
    /// Queues letters, or records what became of them. Queuing a delivered letter again does nothing.
    pub async fn file_letters(&self, letters: Vec<(&Lane, &Letter)>, standing: Standing) -> Result<()> {
        let row = |(lane, letter): (&Lane, &Letter)| OutboxRow {
            log_partition: lane.partition as u8,
            destination: lane.destination.clone(),
            id: letter.id,
            lane: lane.name.clone(),
            status: standing as i8,
            version: match standing {
                Standing::Waiting => letter.version,
                Standing::Refused => letter.version + 1,
                Standing::Delivered => u32::MAX,
            },
            queued_at: letter.queued_at,
            position: letter.position,
            payload: if standing == Standing::Delivered { String::new() } else { letter.payload.clone() },
        };
        self.insert_rows("outbox", &letters.into_iter().map(row).collect::<Vec<_>>()).await
    }

    /// The first letters that wait in a lane, oldest first.
    pub async fn waiting_letters(&self, lane: &Lane, limit: usize) -> Result<Vec<Letter>> {
        let within = "log_partition = {partition:UInt8} AND destination = {destination:String}";
        let undelivered = undelivered(within, "lane = {lane:String}");
        let query = format!(
            "SELECT id, queued_at, position, version, payload FROM outbox
            WHERE {within} AND (id, version) IN (
                SELECT id, newest FROM ({undelivered}) WHERE standing = 'waiting' AND own_lane = {{lane:String}}
                ORDER BY place LIMIT {{limit:UInt32}})
            ORDER BY queued_at, position LIMIT 1 BY id"
        );
        let query =
            self.query(&query).param("partition", lane.partition).param("destination", &lane.destination);
        Ok(query.param("lane", &lane.name).param("limit", limit).fetch_all().await?)
    }

    pub async fn backlogs(&self) -> Result<Vec<Backlog>> {
        let query = format!(
            "SELECT log_partition, toString(destination), toString(own_lane), countIf(standing = 'waiting'),
                countIf(standing = 'refused'), toUnixTimestamp64Milli(minIf(place.1, standing = 'waiting'))
            FROM ({}) GROUP BY 1, 2, 3 ORDER BY 2, 3, 1",
            undelivered("true", "true")
        );
        let rows = self.query(&query).fetch_all::<(u8, String, String, u64, u64, i64)>().await?;
        let backlogs =
            rows.into_iter().map(|(partition, destination, name, waiting, refused, oldest)| Backlog {
                lane: Lane {
                    partition: partition.into(),
                    destination: destination.into(),
                    name: name.into(),
                },
                waiting,
                refused,
                oldest: Time(oldest),
            });
        Ok(backlogs.collect())
    }

    pub async fn requeue_refused_letters(&self) -> Result<()> {
        let query = format!(
            "INSERT INTO outbox
            SELECT log_partition, destination, id, lane, 'waiting', version + 1, queued_at, position, payload
            FROM outbox WHERE (log_partition, destination, id, version) IN (
                SELECT log_partition, destination, id, newest FROM ({}) WHERE standing = 'refused')",
            undelivered("true", "true")
        );
        Ok(self.query(&query).execute().await?)
    }

    /// The notes with these keys, or all.
    pub async fn notes<T: DeserializeOwned + 'static>(
        &self,
        subject: &str,
        scope: &str,
        keys: Option<&[String]>,
    ) -> Result<Vec<(String, T)>> {
        let query = self.query(
            "SELECT key, note FROM notifier_notes FINAL
            WHERE subject = {subject:String} AND scope = {scope:String} AND ({all:Bool} OR key IN {keys:Array(String)})",
        );
        let query = query.param("subject", subject).param("scope", scope).param("all", keys.is_none());
        let rows: Vec<KeyedNote<T>> = query.param("keys", keys.unwrap_or_default()).fetch_all().await?;
        Ok(rows.into_iter().map(|row| (row.key, row.note.0)).collect())
    }

    /// Each note is JSON, and replaces any with its key.
    pub async fn write_notes(&self, subject: &str, scope: &str, notes: &[(String, String)]) -> Result<()> {
        let row = |(key, note): (String, String)| NoteRow {
            subject: subject.into(),
            scope: scope.into(),
            key,
            note,
        };
        self.insert_rows("notifier_notes", &notes.iter().cloned().map(row).collect::<Vec<_>>()).await
    }

    pub async fn note_scopes(&self, subject: &str) -> Result<Vec<String>> {
        let query =
            "SELECT DISTINCT scope FROM notifier_notes WHERE subject = {subject:String} ORDER BY scope";
        Ok(self.query(query).param("subject", subject).fetch_all().await?)
    }
}
