//! The one thread that writes. Whatever arrives during a sync shares the next transaction, and so the next sync.

use std::sync::mpsc;
use std::thread::JoinHandle;

use anyhow::Context;
use rusqlite::{Connection, ErrorCode, TransactionBehavior};
use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};

use super::file::{self, Cursor};
use crate::{PublishError, Record, Topic};

/// A dead chat server must not stop the gate, so the topics after the classifier get so much more room.
const LATE_TOPIC_ROOM: i64 = 32;

type Appended = Result<Vec<i64>, PublishError>;

struct Append {
    topic: Topic,
    records: Vec<Record>,
    reply: oneshot::Sender<Appended>,
    _room: OwnedSemaphorePermit,
}

enum Job {
    Append(Append),
    Advance(Topic, String, Cursor),
    /// Runs after all that was queued before it.
    Run(Box<dyn FnOnce(&Connection) + Send>),
    Stop,
}

pub struct Writer {
    jobs: mpsc::Sender<Job>,
    /// For each topic, changed whenever it has grown.
    growth: Vec<watch::Receiver<()>>,
    thread: Option<JoinHandle<()>>,
}

impl Writer {
    pub fn start(connection: Connection, max_backlog: i64) -> anyhow::Result<Writer> {
        let (jobs, queue) = mpsc::channel();
        let (grown, growth) = Topic::ALL.iter().map(|_| watch::channel(())).unzip();
        let desk = Desk { connection, max_backlog, grown };
        let thread =
            std::thread::Builder::new().name("log-writer".into()).spawn(move || desk.work(&queue))?;
        Ok(Writer { jobs, growth, thread: Some(thread) })
    }

    pub async fn append(&self, topic: Topic, records: Vec<Record>, room: OwnedSemaphorePermit) -> Appended {
        let (reply, appended) = oneshot::channel();
        let _ = self.jobs.send(Job::Append(Append { topic, records, reply, _room: room }));
        appended.await.unwrap_or_else(|_| Err(PublishError::Unavailable("its writer has stopped".into())))
    }

    /// Nothing waits for this: a cursor that is lost only causes a redelivery.
    pub fn advance(&self, topic: Topic, group: &str, cursor: Cursor) {
        let _ = self.jobs.send(Job::Advance(topic, group.to_owned(), cursor));
    }

    pub async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let (reply, outcome) = oneshot::channel();
        let _ = self.jobs.send(Job::Run(Box::new(move |connection| drop(reply.send(job(connection))))));
        Ok(outcome.await.context("the log's writer has stopped")??)
    }

    pub fn growth(&self, topic: Topic) -> watch::Receiver<()> {
        self.growth[topic as usize].clone()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.jobs.send(Job::Stop);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Desk {
    connection: Connection,
    max_backlog: i64,
    grown: Vec<watch::Sender<()>>,
}

impl Desk {
    fn work(mut self, queue: &mpsc::Receiver<Job>) {
        let mut stopping = false;
        while !stopping && let Ok(first) = queue.recv() {
            let (mut appends, mut advances, mut runs) = (Vec::new(), Vec::new(), Vec::new());
            for job in std::iter::once(first).chain(queue.try_iter()) {
                match job {
                    Job::Append(append) => appends.push(append),
                    Job::Advance(topic, group, cursor) => advances.push((topic, group, cursor)),
                    Job::Run(run) => runs.push(run),
                    Job::Stop => stopping = true,
                }
            }
            // On its own, so that a full disk, which fails the appends, can still be trimmed.
            if !advances.is_empty()
                && let Err(error) = self.advance(&advances)
            {
                tracing::warn!("cannot store the log's offsets: {error}");
            }
            if !appends.is_empty() {
                self.append_and_reply(appends);
            }
            runs.into_iter().for_each(|run| run(&self.connection));
        }
    }

    fn advance(&mut self, advances: &[(Topic, String, Cursor)]) -> rusqlite::Result<()> {
        self.connection.pragma_update(None, "synchronous", "NORMAL")?;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        for (topic, group, cursor) in advances {
            file::advance(&transaction, *topic, group, cursor)?;
        }
        transaction.commit()
    }

    fn append_and_reply(&mut self, appends: Vec<Append>) {
        let outcomes = self.append(&appends).unwrap_or_else(|error| {
            tracing::error!("cannot write to the log: {error}");
            let error = match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => PublishError::Full,
                _ => PublishError::Unavailable(error.to_string()),
            };
            vec![Err(error); appends.len()]
        });
        for (append, outcome) in appends.into_iter().zip(outcomes) {
            self.grown[append.topic as usize].send_replace(());
            let _ = append.reply.send(outcome);
        }
    }

    fn append(&mut self, appends: &[Append]) -> rusqlite::Result<Vec<Appended>> {
        self.connection.pragma_update(None, "synchronous", "FULL")?;
        let transaction = self.connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let append = |Append { topic, records, .. }: &Append| {
            let is_late = matches!(topic, Topic::Triage | Topic::DeadLetters);
            let room = self.max_backlog * if is_late { LATE_TOPIC_ROOM } else { 1 };
            Ok(file::append(&transaction, *topic, records, room)?.ok_or(PublishError::Full))
        };
        let outcomes = appends.iter().map(append).collect::<rusqlite::Result<_>>()?;
        transaction.commit()?;
        Ok(outcomes)
    }
}
