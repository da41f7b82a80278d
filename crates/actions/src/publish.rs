//! Writes to the results topic, and follows what was written through the workers.

use std::collections::BTreeMap;
use std::time::Duration;

use flakeline_bus::{Record, Topic};
use flakeline_core::api::{LogPlace, Receipt};
use flakeline_core::batch;
use flakeline_core::event::{Body, Input};
use flakeline_core::id::{JobRunId, UploadId};
use flakeline_core::lease::command::Command;
use flakeline_core::time::Time;
use flakeline_core::wire::{Malformed, Packed};
use flakeline_runtime::Context;
use flakeline_store::{Progress, Stage};

use crate::{Error, Result};

/// Below the time after which proxies commonly give up on a request.
const SCORER_PATIENCE: Duration = Duration::from_secs(20);
/// Triage only informs, so a stopped classifier holds nobody up for long.
const CLASSIFIER_PATIENCE: Duration = Duration::from_secs(3);

/// An upload that has been checked, split and encoded.
pub struct Parcel {
    upload: UploadId,
    job_run: JobRunId,
    results: u64,
    stamp: Time,
    records: Vec<Record>,
}

impl Parcel {
    /// Takes time in proportion to the upload, so an async caller runs it on a blocking thread.
    pub fn new(packed: Packed, stamp: Time) -> std::result::Result<Parcel, Malformed> {
        let job_run = packed.head.run.job_run();
        let batches = batch::split(packed, stamp)?;
        Ok(Parcel {
            upload: batches[0].upload,
            job_run,
            results: batches.iter().map(|batch| batch.results() as u64).sum(),
            stamp,
            records: batches.into_iter().map(|batch| record(stamp, Body::Batch(batch.into()))).collect(),
        })
    }

    /// Returns once the log has all of it.
    pub async fn publish(self, context: &Context) -> Result<Receipt> {
        let places = publish(context, self.stamp, self.records).await?;
        Ok(Receipt { upload: self.upload, job_run: self.job_run, results: self.results, places })
    }
}

pub async fn publish_commands(context: &Context, commands: Vec<Command>) -> Result<Vec<LogPlace>> {
    publish_bodies(context, commands.into_iter().map(|command| Body::Command(command.into())).collect()).await
}

pub(crate) async fn publish_bodies(context: &Context, bodies: Vec<Body>) -> Result<Vec<LogPlace>> {
    let stamp = context.clock.now();
    publish(context, stamp, bodies.into_iter().map(|body| record(stamp, body)).collect()).await
}

fn record(stamp: Time, body: Body) -> Record {
    let input = Input { stamp, body };
    Record::of(input.partition(), &input)
}

async fn publish(context: &Context, stamp: Time, records: Vec<Record>) -> Result<Vec<LogPlace>> {
    let partitions: Vec<_> = records.iter().map(|record| record.partition).collect();
    let offsets = context.log.publish(Topic::Results, records).await?;
    let last: BTreeMap<_, _> = partitions.into_iter().zip(offsets).collect();
    Ok(last.into_iter().map(|(partition, offset)| LogPlace { partition, offset, stamp }).collect())
}

pub fn is_scored(progress: &Progress, place: &LogPlace) -> bool {
    progress.of(Stage::Scorer, place.partition).covers(place)
}

/// Returns once counts, health, leases and the gate reflect these places.
pub async fn await_scored(context: &Context, places: &[LogPlace]) -> Result<Progress> {
    let all_scored = |progress: &Progress| places.iter().all(|place| is_scored(progress, place));
    let progress = context.store.await_progress(SCORER_PATIENCE, all_scored).await?;
    if all_scored(&progress) { Ok(progress) } else { Err(Error::Behind) }
}

/// As [`await_scored`], and then gives their triage events a moment to be stored too.
pub async fn await_classified(context: &Context, places: &[LogPlace]) -> Result<()> {
    let scored = await_scored(context, places).await?;
    let is_classified = |progress: &Progress, &LogPlace { partition, .. }: &LogPlace| {
        progress.of(Stage::Classifier, partition).next_offset()
            >= scored.of(Stage::Scorer, partition).produced
    };
    let all_classified = |progress: &Progress| places.iter().all(|place| is_classified(progress, place));
    context.store.await_progress(CLASSIFIER_PATIENCE, all_classified).await?;
    Ok(())
}
