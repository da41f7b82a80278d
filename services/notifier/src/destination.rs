//! The places that events go to.

use std::sync::Arc;

use flakeline_core::Text;
use flakeline_core::event::TriageEvent;
use flakeline_core::id::EventId;
use flakeline_settings::Settings;

use crate::lane::Courier;
use crate::{github, slack, webhook};

/// What a destination wants queued for an event.
pub struct Draft {
    /// The same for the same event, however often it comes.
    pub id: EventId,
    pub lane: Text,
    pub payload: String,
}

pub trait Destination: Send + Sync {
    /// Its name in the outbox, in logs and in metrics.
    fn name(&self) -> Text;

    /// Picks from a batch of events, giving each draft with the index of the event that it is for.
    fn drafts(&self, events: &[&TriageEvent]) -> Vec<(usize, Draft)>;

    fn courier(self: Arc<Self>) -> Box<dyn Courier>;

    /// Whether a repository about which it has notes needs a courier even while no events come.
    fn follows_repositories(&self) -> bool {
        false
    }
}

/// Those that the settings turn on.
pub struct Destinations {
    pub slack: Option<Arc<slack::Slack>>,
    pub github: Option<Arc<github::Client>>,
    pub webhooks: Vec<Arc<webhook::Webhook>>,
}

impl Destinations {
    pub fn new(settings: &Arc<Settings>) -> anyhow::Result<Self> {
        let webhook = |(name, own): (&String, _)| webhook::Webhook::new(name, own, settings).map(Arc::new);
        Ok(Destinations {
            slack: slack::Slack::new(settings)?.map(Arc::new),
            github: github::Client::new(settings)?.map(Arc::new),
            webhooks: settings.webhooks.iter().map(webhook).collect::<Result<_, _>>()?,
        })
    }

    pub fn all(&self) -> Vec<Arc<dyn Destination>> {
        let mut all: Vec<Arc<dyn Destination>> = Vec::new();
        all.extend(self.slack.clone().map(|slack| slack as _));
        if let Some(client) = &self.github {
            let wanted = &client.settings.github;
            all.extend(wanted.issues.then(|| Arc::new(github::Issues(Arc::clone(client))) as _));
            all.extend(wanted.comments.then(|| Arc::new(github::Comments(Arc::clone(client))) as _));
        }
        all.extend(self.webhooks.iter().map(|webhook| Arc::clone(webhook) as _));
        all
    }
}
