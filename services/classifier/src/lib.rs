//! The classifier: turns the scorer's findings into triage events, stores them and publishes them.

mod summaries;

use std::sync::LazyLock;
use std::time::Duration;

use async_trait::async_trait;
use flakeline_bus::{Delivery, Record, Topic, Worker};
use flakeline_core::event::{Findings, Sample, TriageEvent};
use flakeline_core::id::partition_of;
use flakeline_core::time::Time;
use flakeline_core::triage::Surroundings;
use flakeline_runtime::Context;
use flakeline_store::{Cursor, Stage};
use prometheus::{IntCounterVec, register_int_counter_vec};

static EVENTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("flakeline_triage_events_total", "Failures and transitions judged", &["label"])
        .expect("a valid metric")
});

pub async fn run(context: Context) -> anyhow::Result<()> {
    let classifier = context.consume(Classifier { context: context.clone(), cursor: None });
    tokio::try_join!(classifier, summaries::run(&context)).map(drop)
}

struct Classifier {
    context: Context,
    /// Taken for each batch, and put back only once all of it is stored.
    cursor: Option<Cursor>,
}

#[async_trait]
impl Worker for Classifier {
    type Event = Findings;
    const GROUP: &'static str = "classifier";
    const TOPIC: Topic = Topic::Findings;
    const GAP: Duration = Duration::from_millis(750);

    async fn process(&mut self, deliveries: &[Delivery<Findings>]) -> anyhow::Result<()> {
        let Context { store, log, clock, .. } = &self.context;
        let mut cursor = self.cursor.take().unwrap_or_else(|| Cursor::new(Stage::Classifier));
        cursor.open(store, deliveries.iter().map(|delivery| delivery.partition).collect()).await?;
        let unfinished =
            deliveries.iter().filter(|it| cursor.advance(it.partition, it.offset, it.event.stamp).is_some());
        let mut events = self.classify(unfinished.map(|delivery| &delivery.event).collect()).await?;
        self.add_samples(&mut events).await?;

        // One partition for a repository lets one notifier see a burst whole.
        let record =
            |(_, event): &(Time, TriageEvent)| Record::of(partition_of(&event.state.test.repo, 0), event);
        store.write_triage(&events, clock.now()).await?;
        log.publish(Topic::Triage, tokio::task::block_in_place(|| events.iter().map(record).collect()))
            .await?;
        cursor.store(store).await?;
        events.iter().for_each(|(_, event)| EVENTS.with_label_values(&[event.triage.label.name()]).inc());
        self.cursor = Some(cursor);
        Ok(())
    }

    fn revoked(&mut self, partitions: &[u32]) {
        self.cursor.iter_mut().for_each(|cursor| cursor.forget(partitions));
    }
}

impl Classifier {
    /// Each event comes with the stamp of the message that caused it.
    async fn classify(&self, messages: Vec<&Findings>) -> anyhow::Result<Vec<(Time, TriageEvent)>> {
        let failures = messages.iter().flat_map(|message| {
            let at = message.source.as_ref().map_or(message.stamp, |source| source.run.at);
            message.findings.iter().flat_map(|finding| &finding.failures).map(move |failure| (at, failure))
        });
        let failures: Vec<_> = failures.collect();
        let (surroundings, nothing) =
            (self.context.store.surroundings(&failures).await?, Surroundings::default());
        let events_of = |message: &Findings| {
            let repo = message.findings.first().map_or("", |finding| &finding.state.test.repo);
            let policy = self.context.settings.policies.of(repo);
            let (stamp, events) =
                (message.stamp, message.triage(surroundings.get(repo).unwrap_or(&nothing), policy));
            events.into_iter().map(move |event| (stamp, event))
        };
        Ok(tokio::task::block_in_place(|| messages.into_iter().flat_map(events_of).collect()))
    }

    /// A transition that a pass or a command caused is shown with the test's latest failure.
    async fn add_samples(&self, events: &mut [(Time, TriageEvent)]) -> anyhow::Result<()> {
        let lacks_one = |event: &TriageEvent| event.failure.is_none() && !event.quiet;
        let tests: Vec<_> =
            events.iter().filter(|it| lacks_one(&it.1)).map(|(_, event)| &event.state).collect();
        let latest = self.context.store.last_failures(&tests).await?;
        for (_, event) in events.iter_mut().filter(|it| lacks_one(&it.1)) {
            event.failure = latest.get(&event.state.test.id).map(Sample::from);
        }
        Ok(())
    }
}
