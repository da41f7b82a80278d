//! The scorer: stores results, and folds them and commands into each test's state. No other service writes one.

mod budgets;
mod cache;
mod metrics;

use std::time::Duration;

use async_trait::async_trait;
use flakeline_bus::{Delivery, Record, Topic, Worker};
use flakeline_core::event::{Body, Findings, Input, Source};
use flakeline_core::shard::Moment;
use flakeline_runtime::Context;
use flakeline_store::{Cursor, Flush, ShardKey, Stage};

use crate::budgets::Budgets;
use crate::cache::Cache;

pub async fn run(context: Context) -> anyhow::Result<()> {
    context.consume(Scorer { context: context.clone(), memory: None }).await
}

struct Scorer {
    context: Context,
    /// Taken for each batch, and put back only once all of it is stored, so it is never ahead of the store.
    memory: Option<Memory>,
}

struct Memory {
    cursor: Cursor,
    shards: Cache,
    budgets: Budgets,
}

/// What some messages came to.
#[derive(Default)]
struct Output {
    rows: Flush,
    findings: Vec<Record>,
    tally: metrics::Tally,
}

#[async_trait]
impl Worker for Scorer {
    type Event = Input;
    const GROUP: &'static str = "scorer";
    const TOPIC: Topic = Topic::Results;
    /// A batch costs ClickHouse some seven inserts and their merges, however small it is.
    const GAP: Duration = Duration::from_millis(400);
    /// About a million results.
    const BATCH_BYTES: usize = 24 << 20;

    fn check(input: &Input) -> Result<(), String> {
        match &input.body {
            Body::Batch(batch) if !batch.is_whole() => Err("the parts of the batch disagree".into()),
            _ => Ok(()),
        }
    }

    async fn process(&mut self, deliveries: &[Delivery<Input>]) -> anyhow::Result<()> {
        if let Some(stray) = deliveries.iter().find(|it| it.partition != it.event.partition()) {
            let reason = format!("it belongs on partition {}", stray.event.partition());
            return Err(
                flakeline_bus::Unusable { partition: stray.partition, offset: stray.offset, reason }.into()
            );
        }
        let mut memory = self.memory.take().unwrap_or_else(|| Memory {
            cursor: Cursor::new(Stage::Scorer),
            shards: Cache::new(self.context.settings.scorer.cache_mib << 20),
            budgets: Budgets::default(),
        });
        memory.score(&self.context, deliveries).await?;
        self.memory = Some(memory);
        Ok(())
    }

    fn revoked(&mut self, partitions: &[u32]) {
        if let Some(memory) = &mut self.memory {
            memory.cursor.forget(partitions);
            memory.shards.forget(partitions);
        }
    }
}

impl Memory {
    async fn score(&mut self, context: &Context, deliveries: &[Delivery<Input>]) -> anyhow::Result<()> {
        let store = &context.store;
        self.cursor.open(store, deliveries.iter().map(|delivery| delivery.partition).collect()).await?;
        let horizon = self.cursor.horizon();
        let unfinished = deliveries.iter().filter_map(|Delivery { partition, offset, event }| {
            Some((event, self.cursor.advance(*partition, *offset, event.stamp)?))
        });
        let inputs: Vec<_> = unfinished.collect();
        let mut keys: Vec<_> = inputs.iter().map(|(input, _)| key_of(input)).collect();
        keys.sort_unstable();
        keys.dedup();
        tokio::try_join!(self.shards.load(store, &keys, &horizon), self.budgets.refresh(context, &keys))?;

        let mut output = Output::default();
        tokio::task::block_in_place(|| {
            inputs.iter().for_each(|&(input, moment)| self.fold(context, input, moment, &mut output));
            for key in &keys {
                self.shards.get(key).take_changed().for_each(|state| output.rows.add_state(state));
            }
        });

        // A replay passes over whatever a stored state or watermark reflects, so those are written last.
        let partitions: Vec<_> = output.findings.iter().map(|record| record.partition).collect();
        store.write_facts(&output.rows).await?;
        let offsets = context.log.publish(Topic::Findings, output.findings).await?;
        partitions
            .into_iter()
            .zip(offsets)
            .for_each(|(partition, offset)| self.cursor.produced(partition, offset));
        store.write_states(&output.rows).await?;
        self.cursor.store(store).await?;

        self.shards.trim(&keys);
        output.tally.report(inputs.iter().map(|(input, _)| input.stamp), context.clock.now());
        Ok(())
    }

    fn fold(&mut self, context: &Context, input: &Input, moment: Moment, output: &mut Output) {
        let key = key_of(input);
        let (shard, policy) = (self.shards.get(&key), context.settings.policies.of(&key.0));
        let budget = self.budgets.of(&key.0);
        let (source, findings) = match &input.body {
            Body::Batch(batch) => {
                let Some(recorded) = shard.record(batch, moment, policy, &mut budget.budget) else { return };
                output.rows.add_batch(batch, moment, &recorded);
                output.tally.results += batch.results() as u64;
                budget.is_outdated |= !recorded.listed.changed.is_empty();
                let source = || Source {
                    run: batch.run.clone(),
                    origin: recorded.posting.origin,
                    totals: batch.totals,
                };
                ((!recorded.findings.is_empty()).then(source), recorded.findings)
            }
            Body::Command(command) => {
                let findings = Vec::from_iter(shard.command(command, moment, policy));
                output.rows.add_command(command, moment, &findings);
                budget.is_outdated = true;
                (None, findings)
            }
        };
        output.tally.transitions.extend(findings.iter().flat_map(|it| &it.transitions).map(|it| it.kind));
        let quiet = matches!(&input.body, Body::Batch(batch) if moment.is_long_after(batch));
        let messages = Findings { stamp: moment.stamp, quiet, source, findings }.into_messages();
        output.findings.extend(messages.iter().map(|message| Record::of(input.partition(), message)));
    }
}

fn key_of(input: &Input) -> ShardKey {
    let (repo, shard) = input.shard();
    (repo.clone(), shard)
}
