//! The SQLite file. Each topic is a table in the order of publication, keyed by a running total of bytes, so
//! that a backlog is a subtraction, and a batch or a trim is a range.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::ensure;
use rusqlite::{Connection, OptionalExtension, Result, TransactionBehavior, params};

use crate::{Message, PARTITIONS, Record, Topic};

const VERSION: i64 = 1;
/// What a message takes up beside its payload.
const OVERHEAD_BYTES: i64 = 32;
/// So much that every group has finished is kept, for a group that is yet to start.
const KEPT_BYTES: i64 = 16 << 20;
/// Stands for the publishers among the cursors.
const END: &str = "";

pub fn open(path: &Path) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(5))?;
    connection.set_prepared_statement_cache_capacity(32);
    Ok(connection)
}

pub fn create(path: &Path) -> anyhow::Result<Connection> {
    let mut connection = open(path)?;
    let version: i64 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
    ensure!(version <= VERSION, "a newer Flakeline wrote it (format {version}); run that version");
    connection.execute_batch(
        "PRAGMA page_size = 16384;
         PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         PRAGMA fullfsync = ON;
         PRAGMA wal_autocheckpoint = 4096;
         PRAGMA journal_size_limit = 134217728;",
    )?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    transaction.execute_batch(&format!(
        "PRAGMA user_version = {VERSION};
         CREATE TABLE IF NOT EXISTS cursors (
             topic TEXT, name TEXT, position INTEGER NOT NULL, offsets BLOB NOT NULL, seen_at INTEGER NOT NULL,
             PRIMARY KEY (topic, name)
         ) WITHOUT ROWID, STRICT;
         -- A group that has been away for a week no longer holds messages back, as in Kafka.
         DELETE FROM cursors WHERE name != '{END}' AND topic != '{}' AND seen_at + 7 * 86400 <
             (SELECT max(seen_at) FROM cursors);",
        Topic::DeadLetters
    ))?;
    for topic in Topic::ALL {
        transaction.execute_batch(&format!(
            "CREATE TABLE IF NOT EXISTS \"{topic}\" (
                 position INTEGER PRIMARY KEY, part INTEGER NOT NULL, number INTEGER NOT NULL, payload BLOB NOT NULL
             ) STRICT"
        ))?;
    }
    transaction.commit()?;
    Ok(connection)
}

/// A place in a topic, between two messages.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    pub position: i64,
    /// The next of each partition.
    pub offsets: [i64; PARTITIONS as usize],
}

impl Cursor {
    pub fn end(connection: &Connection, topic: Topic) -> Result<Cursor> {
        Ok(Cursor::stored(connection, topic, END)?.unwrap_or_default())
    }

    /// A new group starts before the oldest message that is kept.
    pub fn of_group(connection: &Connection, topic: Topic, group: &str) -> Result<Cursor> {
        if let Some(stored) = Cursor::stored(connection, topic, group)? {
            return Ok(stored);
        }
        let mut cursor = Cursor::end(connection, topic)?;
        let sql = format!(
            "SELECT part, min(number), min(position - length(payload)) - {OVERHEAD_BYTES} FROM \"{topic}\" \
             GROUP BY part"
        );
        let mut statement = connection.prepare(&sql)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            cursor.offsets[row.get::<_, u32>(0)? as usize] = row.get(1)?;
            cursor.position = cursor.position.min(row.get(2)?);
        }
        Ok(cursor)
    }

    fn stored(connection: &Connection, topic: Topic, name: &str) -> Result<Option<Cursor>> {
        let sql = "SELECT position, offsets FROM cursors WHERE topic = ? AND name = ?";
        let stored = connection.prepare_cached(sql)?.query_row([topic.name(), name], |row| {
            let bytes: [u8; 8 * PARTITIONS as usize] = row.get(1)?;
            let offsets = std::array::from_fn(|index| i64::from_le_bytes(bytes.as_chunks().0[index]));
            Ok(Cursor { position: row.get(0)?, offsets })
        });
        stored.optional()
    }

    pub fn store(&self, connection: &Connection, topic: Topic, name: &str) -> Result<()> {
        let offsets = self.offsets.map(i64::to_le_bytes);
        let sql = "INSERT OR REPLACE INTO cursors VALUES (?, ?, ?, ?, unixepoch())";
        let values = params![topic.name(), name, self.position, offsets.as_flattened()];
        connection.prepare_cached(sql)?.execute(values).map(drop)
    }

    /// How many messages lie between the two.
    pub fn behind(&self, later: &Cursor) -> i64 {
        (later.offsets.iter().sum::<i64>() - self.offsets.iter().sum::<i64>()).max(0)
    }
}

/// The position of the group that is furthest behind.
fn slowest(connection: &Connection, topic: Topic) -> Result<i64> {
    let sql = "SELECT coalesce(min(position), 0) FROM cursors WHERE topic = ? AND name != ?";
    connection.prepare_cached(sql)?.query_row([topic.name(), END], |row| row.get(0))
}

/// Returns the offsets, or none when the backlog is past `max_backlog` bytes.
pub fn append(
    connection: &Connection,
    topic: Topic,
    records: &[Record],
    max_backlog: i64,
) -> Result<Option<Vec<i64>>> {
    let mut end = Cursor::end(connection, topic)?;
    if end.position - slowest(connection, topic)? > max_backlog {
        return Ok(None);
    }
    let mut insert = connection.prepare_cached(&format!("INSERT INTO \"{topic}\" VALUES (?, ?, ?, ?)"))?;
    let mut offsets = Vec::with_capacity(records.len());
    for Record { partition, payload } in records {
        let next = &mut end.offsets[*partition as usize];
        end.position += payload.len() as i64 + OVERHEAD_BYTES;
        insert.execute(params![end.position, partition, *next, payload])?;
        offsets.push(*next);
        *next += 1;
    }
    end.store(connection, topic, END)?;
    Ok(Some(offsets))
}

/// Moves a group's cursor, and deletes what no group needs any more.
pub fn advance(connection: &Connection, topic: Topic, group: &str, cursor: &Cursor) -> Result<()> {
    cursor.store(connection, topic, group)?;
    let mut trim = connection.prepare_cached(&format!("DELETE FROM \"{topic}\" WHERE position <= ?"))?;
    // In steps, so that small batches do not each rewrite the table's first pages.
    trim.execute([(slowest(connection, topic)? - KEPT_BYTES) >> 20 << 20]).map(drop)
}

/// Reads on from `cursor` until the messages reach `max_bytes`.
pub fn read(
    connection: &Connection,
    topic: Topic,
    cursor: &mut Cursor,
    max_bytes: usize,
) -> Result<Vec<Message>> {
    let sql = format!("SELECT * FROM \"{topic}\" WHERE position > ? ORDER BY position");
    let mut statement = connection.prepare_cached(&sql)?;
    let mut rows = statement.query([cursor.position])?;
    let (mut messages, mut bytes) = (Vec::new(), 0);
    while bytes < max_bytes
        && let Some(row) = rows.next()?
    {
        let message = Message { partition: row.get(1)?, offset: row.get(2)?, payload: row.get(3)? };
        cursor.position = row.get(0)?;
        cursor.offsets[message.partition as usize] = message.offset + 1;
        bytes += message.payload.len();
        messages.push(message);
    }
    Ok(messages)
}

pub fn unread(connection: &Connection, topic: Topic, group: &str) -> Result<Vec<Range<i64>>> {
    let (start, end) = (Cursor::of_group(connection, topic, group)?, Cursor::end(connection, topic)?);
    Ok(start.offsets.into_iter().zip(end.offsets).map(|(start, end)| start..end).collect())
}
