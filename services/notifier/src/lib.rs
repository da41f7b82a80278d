//! Delivers triage events to Slack, GitHub and webhooks.
//!
//! The [`intake`] stores a letter for each destination that wants an event, and only then lets the log move
//! on. A courier for each [`lane`] of that outbox delivers the letters and records that it has.

mod destination;
mod github;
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

use std::sync::Arc;
use std::time::Duration;

use flakeline_runtime::Context;
use flakeline_settings::Settings;
use futures_util::future::OptionFuture;

use crate::destination::{Destination, Destinations};
use crate::intake::Intake;
pub use crate::slack::request_url::router;
use crate::trouble::Trouble;

/// How long a request in flight has to finish, and be recorded, once a shutdown begins.
const GRACE: Duration = Duration::from_secs(5);

pub async fn run(context: Context) -> anyhow::Result<()> {
    let destinations = Destinations::new(&context.settings)?;
    let (alive, mut couriers) = tokio::sync::mpsc::channel(1);
    let presses = async {
        OptionFuture::from(destinations.slack.clone().map(|slack| slack.listen(&context))).await;
        std::future::pending().await
    };
    let outcome = tokio::select! {
        outcome = context.consume(Intake::new(context.clone(), &destinations, alive)) => outcome,
        never = presses => never,
    };
    drop(tokio::time::timeout(GRACE, couriers.recv()).await);
    outcome
}

/// Sends a test message to each Slack channel and webhook, and reads `repo` on GitHub. Says how each answered.
pub async fn try_destinations(
    settings: Settings,
    repo: Option<&str>,
) -> anyhow::Result<Vec<(String, anyhow::Result<()>)>> {
    const TEXT: &str = "This is a test message from Flakeline.";
    let (destinations, mut outcomes) = (Destinations::new(&Arc::new(settings))?, Vec::new());
    if let Some(slack) = &destinations.slack {
        outcomes.extend(slack.greet(TEXT).await);
    }
    for webhook in &destinations.webhooks {
        let now = outside::real_time();
        let id = format!("test-{}", now.0);
        let body = serde_json::json!({"id": id, "type": "test", "timestamp": now, "data": {"text": TEXT}});
        outcomes.push((webhook.name().to_string(), webhook.send(&id, &body.to_string()).await));
    }
    if let Some(github) = &destinations.github {
        let repo = repo.filter(|repo| github.settings.github.covers(repo));
        let unnamed = || Trouble::Misconfigured("give --repo OWNER/NAME, within github.repos".to_owned());
        let read = async { github.repo(repo.ok_or_else(unnamed)?).default_branch().await.map(drop) };
        outcomes.push(("github".to_owned(), read.await));
    }
    Ok(outcomes.into_iter().map(|(name, outcome)| (name, outcome.map_err(Into::into))).collect())
}
