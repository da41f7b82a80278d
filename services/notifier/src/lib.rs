//! Delivers triage events to Slack, GitHub and webhooks.
//!
//! The [`intake`] stores a letter for each destination that wants an event, and only then lets the log move
//! on. A courier for each [`lane`] of that outbox delivers the letters and records that it has.

mod destination;
mod intake;
mod lane;
mod metrics;
mod outside;
#[cfg(test)]
mod samples;
mod slack;
mod text;
mod trouble;
mod webhook;

use std::time::Duration;

use flakeline_runtime::Context;

use crate::destination::Destinations;
use crate::intake::Intake;

/// How long a request in flight has to finish, and be recorded, once a shutdown begins.
const GRACE: Duration = Duration::from_secs(5);

pub async fn run(context: Context) -> anyhow::Result<()> {
    let destinations = Destinations::new(&context.settings)?;
    let (alive, mut couriers) = tokio::sync::mpsc::channel(1);
    let outcome = context.consume(Intake::new(context.clone(), &destinations, alive)).await;
    drop(tokio::time::timeout(GRACE, couriers.recv()).await);
    outcome
}
