//! The expiry service: asks the scorer to look at each lease when it falls due, and retires tests that are gone.
//!
//! The scorer decides what is due from a command's stamp, so a command too many does nothing.

mod census;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use flakeline_actions::publish_commands;
use flakeline_bus::{Delivery, Topic, Worker};
use flakeline_core::event::TriageEvent;
use flakeline_core::id::{TestId, partition_of};
use flakeline_core::lease::command::{Action, Command};
use flakeline_core::lease::due::GONE_AFTER;
use flakeline_core::test::{TestInfo, TestState};
use flakeline_core::time::{DAY, HOUR, MINUTE, Time};
use flakeline_core::transition::RULES;
use flakeline_runtime::Context;

/// The store is read this often, which makes up for downtime and for any event that was missed.
const READ_EVERY: Duration = MINUTE;
/// Only what falls due so soon is kept in memory.
const HORIZON: Duration = MINUTE.saturating_mul(5);
const SWEEP_EVERY: Duration = HOUR.saturating_mul(6);
/// In real time, for a clock that races through a replay.
const SHORTEST_GAP: Duration = Duration::from_millis(500);

pub async fn run(context: Context) -> anyhow::Result<()> {
    let (held, agenda, polled) = (BTreeSet::new(), BTreeMap::new(), Instant::now());
    context
        .consume(Expiry { context: context.clone(), held, agenda, read_at: None, swept_at: None, polled })
        .await
}

struct Expiry {
    context: Context,
    /// Partitions of the triage topic, which share out the repositories.
    held: BTreeSet<u32>,
    agenda: BTreeMap<(Time, TestId), TestInfo>,
    read_at: Option<Time>,
    swept_at: Option<Time>,
    polled: Instant,
}

#[async_trait]
impl Worker for Expiry {
    type Event = TriageEvent;
    const GROUP: &'static str = "expiry";
    const TOPIC: Topic = Topic::Triage;
    const GAP: Duration = Duration::from_millis(200);

    async fn process(&mut self, deliveries: &[Delivery<TriageEvent>]) -> anyhow::Result<()> {
        let now = self.context.clock.now();
        let changes = deliveries.iter().filter(|delivery| delivery.event.transition.is_some());
        changes.for_each(|delivery| self.plan(&delivery.event.state, now));
        Ok(())
    }

    fn assigned(&mut self, partitions: &[u32]) {
        self.held.extend(partitions);
        (self.read_at, self.swept_at) = (None, None);
    }

    fn revoked(&mut self, partitions: &[u32]) {
        self.held.retain(|partition| !partitions.contains(partition));
        self.agenda.clear();
        self.read_at = None;
    }

    async fn tick(&mut self) -> anyhow::Result<()> {
        let now = self.context.clock.now();
        let is_due = |last: Option<Time>, every| last.is_none_or(|last| now.since(last) >= every);
        if is_due(self.read_at, READ_EVERY) && self.polled.elapsed() >= SHORTEST_GAP {
            self.polled = Instant::now();
            self.context
                .store
                .states_due(now + HORIZON)
                .await?
                .iter()
                .for_each(|state| self.plan(state, now));
            if is_due(self.swept_at, SWEEP_EVERY) {
                self.retire_the_gone(now).await?;
                self.forget_the_old(now).await;
                self.swept_at = Some(now);
            }
            census::take(&self.context, |repo| self.holds(repo)).await?;
            self.read_at = Some(now);
        }
        let due = self.agenda.range(..=(now, TestId(u64::MAX)));
        self.publish(due.map(|(_, test)| command(Action::Review, test, "")).collect()).await?;
        self.agenda.retain(|&(at, _), _| now < at);
        Ok(())
    }
}

impl Expiry {
    fn holds(&self, repo: &str) -> bool {
        self.held.contains(&partition_of(repo, 0))
    }

    fn plan(&mut self, state: &TestState, now: Time) {
        if let Some(at) = state.due_at().filter(|&at| at <= now + HORIZON && self.holds(&state.test.repo)) {
            self.agenda.insert((at, state.test.id), state.test.clone());
        }
    }

    async fn retire_the_gone(&self, now: Time) -> anyhow::Result<()> {
        let states = self.context.store.open_states().await?;
        let tests: Vec<_> =
            states.iter().map(|state| &state.test).filter(|test| self.holds(&test.repo)).collect();
        let seen = self.context.store.seen_within(&tests, GONE_AFTER, now).await?;
        let gone = tests.into_iter().filter(|test| !seen.contains(&test.id));
        self.publish(
            gone.map(|test| command(Action::Retire, test, "no report has held it for 30 days")).collect(),
        )
        .await
    }

    /// One replica does it for all. Leases must end on time even where it is not allowed to.
    async fn forget_the_old(&self, now: Time) {
        let days = self.context.settings.retention.days;
        let midnight = now.start_of_day();
        if days > 0
            && self.held.contains(&0)
            && let Err(error) = self.context.store.forget_before(midnight - DAY * days).await
        {
            tracing::warn!("old results were not deleted: {error}");
        }
    }

    async fn publish(&self, commands: Vec<Command>) -> anyhow::Result<()> {
        if !commands.is_empty() {
            publish_commands(&self.context, commands).await?;
        }
        Ok(())
    }
}

fn command(action: Action, test: &TestInfo, reason: &str) -> Command {
    Command::new(action, test.clone(), RULES.into(), reason.to_owned())
}
