//! A group's reader of the embedded log, on a connection of its own so that it never waits for a sync.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::Connection;
use tokio::sync::{OwnedMutexGuard, watch};
use tokio::time::{Instant, timeout, timeout_at};

use super::Seat;
use super::file::{self, Cursor};
use super::writer::Writer;
use crate::worker::lock;
use crate::{Message, PARTITIONS, Polled, Subscription, Topic};

/// What another process has published is noticed after this long.
const LOOK_AGAIN: Duration = Duration::from_secs(1);

pub struct Reader {
    topic: Topic,
    group: String,
    connection: Arc<Mutex<Connection>>,
    writer: Arc<Writer>,
    growth: watch::Receiver<()>,
    seat: Seat,
    seated: Option<OwnedMutexGuard<()>>,
    finished: Cursor,
    returned: Cursor,
    end: Cursor,
    looked_at: Instant,
}

impl Reader {
    pub fn new(topic: Topic, group: &str, seat: Seat, connection: Connection, writer: Arc<Writer>) -> Reader {
        Reader {
            topic,
            group: group.to_owned(),
            connection: Arc::new(Mutex::new(connection)),
            growth: writer.growth(topic),
            writer,
            seat,
            seated: None,
            finished: Cursor::default(),
            returned: Cursor::default(),
            end: Cursor::default(),
            looked_at: Instant::now(),
        }
    }

    async fn sit(&mut self, seated: OwnedMutexGuard<()>) -> anyhow::Result<()> {
        let (topic, group) = (self.topic, self.group.clone());
        let start = self.writer.run(move |connection| Cursor::of_group(connection, topic, &group)).await?;
        (self.finished, self.returned, self.seated) = (start, start, Some(seated));
        // From now on the log keeps what this group has not read.
        self.finish();
        self.read(0).await.map(drop)
    }

    async fn read(&mut self, max_bytes: usize) -> anyhow::Result<Vec<Message>> {
        self.growth.mark_unchanged();
        let (connection, topic, mut cursor) = (self.connection.clone(), self.topic, self.returned);
        let read = tokio::task::spawn_blocking(move || {
            let connection = lock(&connection);
            let messages = file::read(&connection, topic, &mut cursor, max_bytes)?;
            rusqlite::Result::Ok((messages, cursor, Cursor::end(&connection, topic)?))
        });
        let read: rusqlite::Result<_> = read.await?;
        let messages;
        (messages, self.returned, self.end) = read?;
        self.looked_at = Instant::now();
        Ok(messages)
    }
}

#[async_trait]
impl Subscription for Reader {
    async fn poll(&mut self, max_bytes: usize, wait: Duration) -> anyhow::Result<Polled> {
        if self.seated.is_none() {
            let Ok(seated) = timeout(wait, self.seat.clone().lock_owned()).await else {
                return Ok(Polled::Messages(Vec::new()));
            };
            self.sit(seated).await?;
            return Ok(Polled::Assigned((0..PARTITIONS).collect()));
        }
        let deadline = Instant::now() + wait;
        loop {
            let has_more = max_bytes > 0 && self.returned.position < self.end.position;
            if !has_more && self.looked_at.elapsed() < LOOK_AGAIN {
                if max_bytes == 0 {
                    tokio::time::sleep_until(deadline).await;
                    return Ok(Polled::Messages(Vec::new()));
                }
                let Ok(grown) = timeout_at(deadline, self.growth.changed()).await else {
                    return Ok(Polled::Messages(Vec::new()));
                };
                grown?;
            }
            let messages = self.read(max_bytes).await?;
            if !messages.is_empty() || deadline <= Instant::now() {
                return Ok(Polled::Messages(messages));
            }
        }
    }

    fn finish(&mut self) {
        if self.seated.is_some() {
            self.finished = self.returned;
            self.writer.advance(self.topic, &self.group, self.finished);
        }
    }

    fn lag(&self) -> i64 {
        self.finished.behind(&self.end)
    }

    async fn close(self: Box<Self>) {
        let _ = timeout(Duration::from_secs(5), self.writer.run(|_| Ok(()))).await;
    }
}
