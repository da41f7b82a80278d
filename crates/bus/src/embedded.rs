//! The log of a server that runs as one process: a SQLite file, synced before a publish returns.

mod file;
mod subscription;
mod writer;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Context;
use async_trait::async_trait;
use tokio::sync::Semaphore;

use self::subscription::Reader;
use self::writer::Writer;
use crate::metrics::Publishing;
use crate::worker::lock;
use crate::{Log, PublishError, Record, Subscription, Topic};

/// The most bytes that wait in memory to be written.
const MAX_QUEUED_BYTES: usize = 256 << 20;
/// A few seconds of the scorer's work at full speed.
const MAX_BACKLOG_BYTES: i64 = 256 << 20;

/// One member of a group holds all the partitions, and any other stands by for its seat.
type Seat = Arc<tokio::sync::Mutex<()>>;

pub struct EmbeddedLog {
    path: PathBuf,
    writer: Arc<Writer>,
    queue: Arc<Semaphore>,
    seats: Mutex<HashMap<(Topic, String), Seat>>,
}

impl EmbeddedLog {
    /// Creates the file if need be. A second process may publish to it, but must not share a group.
    pub fn open(path: &Path) -> anyhow::Result<EmbeddedLog> {
        Self::with_backlog(path, MAX_BACKLOG_BYTES)
    }

    /// Publishing gives [`PublishError::Full`] while a consumer of results or findings is so many bytes behind.
    pub fn with_backlog(path: &Path, max_backlog: i64) -> anyhow::Result<EmbeddedLog> {
        let opened = file::create(path).and_then(|connection| Writer::start(connection, max_backlog));
        Ok(EmbeddedLog {
            writer: Arc::new(opened.with_context(|| format!("cannot open the log {}", path.display()))?),
            path: path.to_owned(),
            queue: Arc::new(Semaphore::new(MAX_QUEUED_BYTES)),
            seats: Mutex::default(),
        })
    }
}

#[async_trait]
impl Log for EmbeddedLog {
    async fn publish(&self, topic: Topic, records: Vec<Record>) -> Result<Vec<i64>, PublishError> {
        if records.is_empty() {
            return Ok(Vec::new());
        }
        let publishing = Publishing::start(topic, &records);
        let room = publishing.bytes.min(MAX_QUEUED_BYTES) as u32;
        let appended = async {
            topic.admit(&records)?;
            let room = self.queue.clone().try_acquire_many_owned(room).map_err(|_| PublishError::Full)?;
            self.writer.append(topic, records, room).await
        };
        publishing.end(appended.await)
    }

    async fn subscribe(&self, topic: Topic, group: &str) -> anyhow::Result<Box<dyn Subscription>> {
        let seat = lock(&self.seats).entry((topic, group.to_owned())).or_default().clone();
        let connection = file::open(&self.path)?;
        Ok(Box::new(Reader::new(topic, group, seat, connection, self.writer.clone())))
    }

    async fn unread(&self, topic: Topic, group: &str) -> anyhow::Result<Vec<Range<i64>>> {
        let group = group.to_owned();
        self.writer.run(move |connection| file::unread(connection, topic, &group)).await
    }

    async fn ping(&self) -> anyhow::Result<()> {
        self.writer.run(|connection| file::Cursor::end(connection, Topic::Results).map(drop)).await
    }
}
