//! Moves triage events from the log to the outbox, and keeps a courier on each lane of its partitions.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use flakeline_bus::{Delivery, Topic, Worker};
use flakeline_core::Text;
use flakeline_core::event::TriageEvent;
use flakeline_core::id::partition_of;
use flakeline_core::time::Time;
use flakeline_runtime::Context;
use flakeline_store::{Backlog, Lane, Letter, Standing};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinHandle;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::destination::{Destination, Destinations, Draft};
use crate::lane::Queue;
use crate::metrics;
use crate::outside::real_time;
use crate::slack::{self, digest};

/// How often the outbox is looked over, for metrics and for letters that were queued again by command.
const SURVEY_EVERY: Duration = Duration::from_secs(15);

struct Running {
    wake: Arc<Notify>,
    stop: CancellationToken,
    task: JoinHandle<()>,
}

pub struct Intake {
    context: Context,
    destinations: HashMap<Text, Arc<dyn Destination>>,
    held: BTreeSet<u32>,
    couriers: HashMap<Lane, Running>,
    /// None after partitions have changed hands.
    surveyed_at: Option<Instant>,
    /// The time of the last digest that was queued for the partitions held.
    digested: Option<Time>,
    /// Each courier holds a clone, so the channel closes once all have ended.
    alive: mpsc::Sender<()>,
}

impl Intake {
    pub fn new(context: Context, destinations: &Destinations, alive: mpsc::Sender<()>) -> Self {
        let destinations = destinations.all().into_iter().map(|it| (it.name(), it)).collect();
        Intake {
            context,
            destinations,
            held: BTreeSet::new(),
            couriers: HashMap::new(),
            surveyed_at: None,
            digested: None,
            alive,
        }
    }

    async fn enqueue(&mut self, letters: &[(Lane, Letter)]) -> anyhow::Result<()> {
        let pairs = letters.iter().map(|(lane, letter)| (lane, letter)).collect();
        self.context.store.file_letters(pairs, Standing::Waiting).await?;
        letters.iter().for_each(|(lane, _)| self.wake(lane));
        Ok(())
    }

    fn wake(&mut self, lane: &Lane) {
        if let Some(running) = self.couriers.get(lane).filter(|running| !running.stop.is_cancelled()) {
            return running.wake.notify_one();
        }
        let Some(destination) = self.destinations.get(&lane.destination) else { return };
        let (wake, stop) = (Arc::new(Notify::new()), self.context.shutdown.child_token());
        let queue = Queue { context: self.context.clone(), lane: lane.clone(), stop: stop.clone() };
        let serving = queue.serve(Arc::clone(destination).courier(), Arc::clone(&wake));
        let (predecessor, alive) = (self.couriers.remove(lane), self.alive.clone());
        let task = tokio::spawn(async move {
            if let Some(predecessor) = predecessor {
                drop(predecessor.task.await);
            }
            serving.await;
            drop(alive);
        });
        self.couriers.insert(lane.clone(), Running { wake, stop, task });
    }

    async fn queue_digests(&mut self, due: Time) -> anyhow::Result<()> {
        let (states, queued_at) = (self.context.store.open_states().await?, real_time());
        let letter = |(repo, Draft { id, lane, payload }): (Text, Draft)| {
            let lane = Lane { partition: partition_of(&repo, 0), destination: slack::NAME, name: lane };
            self.held
                .contains(&lane.partition)
                .then_some((lane, Letter { id, queued_at, position: 0, version: 0, payload }))
        };
        let letters: Vec<_> =
            digest::drafts(&self.context.settings, states, due).into_iter().filter_map(letter).collect();
        self.enqueue(&letters).await?;
        self.digested = Some(due);
        Ok(())
    }

    async fn survey(&mut self) -> anyhow::Result<()> {
        let mut backlogs = self.context.store.backlogs().await?;
        backlogs.retain(|backlog| self.held.contains(&backlog.lane.partition));
        self.destinations.keys().for_each(|destination| measure(destination, &backlogs));
        let mut lanes: Vec<_> = backlogs.into_iter().filter(|it| it.waiting > 0).map(|it| it.lane).collect();
        let is_followed =
            |it: &&Arc<dyn Destination>| self.surveyed_at.is_none() && it.follows_repositories();
        for destination in self.destinations.values().filter(is_followed).map(|it| it.name()) {
            for repo in self.context.store.note_scopes(&destination).await? {
                let partition = partition_of(&repo, 0);
                let lane = Lane { partition, destination: destination.clone(), name: repo.into() };
                lanes.extend(self.held.contains(&partition).then_some(lane));
            }
        }
        lanes.iter().for_each(|lane| self.wake(lane));
        self.couriers.retain(|_, running| !running.task.is_finished());
        self.surveyed_at = Some(Instant::now());
        Ok(())
    }
}

fn measure(destination: &str, backlogs: &[Backlog]) {
    let own = || backlogs.iter().filter(|backlog| backlog.lane.destination == destination);
    for (status, letters) in
        [("waiting", own().map(|it| it.waiting).sum::<u64>()), ("refused", own().map(|it| it.refused).sum())]
    {
        metrics::BACKLOG.with_label_values(&[destination, status]).set(letters as i64);
    }
    let oldest = own().filter(|it| it.waiting > 0).map(|it| real_time().since(it.oldest)).max();
    metrics::OLDEST.with_label_values(&[destination]).set(oldest.unwrap_or_default().as_secs() as i64);
}

#[async_trait]
impl Worker for Intake {
    type Event = TriageEvent;
    const GROUP: &'static str = "notifier";
    const TOPIC: Topic = Topic::Triage;
    const GAP: Duration = Duration::from_millis(200);

    async fn process(&mut self, deliveries: &[Delivery<TriageEvent>]) -> anyhow::Result<()> {
        let deliveries: Vec<_> = deliveries.iter().filter(|delivery| !delivery.event.quiet).collect();
        let events: Vec<_> = deliveries.iter().map(|delivery| &delivery.event).collect();
        let (queued_at, mut letters) = (real_time(), Vec::new());
        for (name, destination) in &self.destinations {
            letters.extend(destination.drafts(&events).into_iter().map(
                |(index, Draft { id, lane, payload })| {
                    let Delivery { partition, offset: position, .. } = *deliveries[index];
                    let lane = Lane { partition, destination: name.clone(), name: lane };
                    (lane, Letter { id, queued_at, position, version: 0, payload })
                },
            ));
        }
        self.enqueue(&letters).await
    }

    fn assigned(&mut self, partitions: &[u32]) {
        self.held.extend(partitions);
        self.digested = None;
        self.surveyed_at = None;
    }

    fn revoked(&mut self, partitions: &[u32]) {
        self.held.retain(|partition| !partitions.contains(partition));
        self.surveyed_at = None;
        let lost = self.couriers.iter().filter(|(lane, _)| partitions.contains(&lane.partition));
        lost.for_each(|(_, running)| running.stop.cancel());
    }

    async fn tick(&mut self) -> anyhow::Result<()> {
        if !self.destinations.is_empty() && self.surveyed_at.is_none_or(|at| at.elapsed() >= SURVEY_EVERY) {
            self.survey().await?;
        }
        match digest::due(&self.context.settings, self.context.clock.now()) {
            Some(due) if self.digested != Some(due) && self.destinations.contains_key(&slack::NAME) => {
                self.queue_digests(due).await
            }
            _ => Ok(()),
        }
    }
}

impl Drop for Intake {
    fn drop(&mut self) {
        self.couriers.values().for_each(|running| running.stop.cancel());
    }
}
