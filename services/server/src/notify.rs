//! `notify`: tries the destinations, and queues again what they refused.

use anyhow::{Result, ensure};
use flakeline_settings::Settings;

use crate::backends::attach_store;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Send a test message to each Slack channel and webhook, and check the access to GitHub
    Test {
        /// The repository to try on GitHub
        #[arg(long, value_name = "OWNER/NAME")]
        repo: Option<String>,
    },
    /// Queue again the notifications that a destination refused
    Retry,
}

pub async fn run(settings: Settings, command: Command) -> Result<()> {
    let Command::Test { repo } = command else {
        attach_store(&settings)?.requeue_refused_letters().await?;
        println!("What was refused is queued again.");
        return Ok(());
    };
    let outcomes = flakeline_notifier::try_destinations(settings, repo.as_deref()).await?;
    ensure!(!outcomes.is_empty(), "no destination is configured; see [slack], [github] and [webhooks]");
    for (name, outcome) in &outcomes {
        println!(
            "{name}: {}",
            outcome.as_ref().map_or_else(|error| format!("failed: {error}"), |()| "ok".to_owned())
        );
    }
    ensure!(outcomes.iter().all(|(_, outcome)| outcome.is_ok()), "a destination failed");
    Ok(())
}
