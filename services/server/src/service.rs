//! The six services, and what each one adds to a process.

use std::pin::Pin;

use axum::Router;
use clap::Subcommand;
use flakeline_runtime::Context;
use flakeline_runtime::probes::{self, Needs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Subcommand)]
pub enum Service {
    /// Take uploads and publish them
    Collector,
    /// Store results, and keep health and quarantines
    Scorer,
    /// Turn failures and transitions into triage events
    Classifier,
    /// Tell Slack, GitHub and webhooks of triage events
    Notifier,
    /// Remind of leases, and end those that fall due
    Expiry,
    /// Answer the gate, queries and commands, and serve the pages
    Api,
}

use Service::{Api, Classifier, Collector, Expiry, Notifier, Scorer};

flakeline_core::named!(Service {
    Collector = "collector",
    Scorer = "scorer",
    Classifier = "classifier",
    Notifier = "notifier",
    Expiry = "expiry",
    Api = "api",
});

pub type Work = Pin<Box<dyn Future<Output = anyhow::Result<()>> + Send>>;

impl Service {
    pub fn takes_requests(self) -> bool {
        matches!(self, Collector | Api)
    }

    /// What it does until shutdown, apart from answering requests.
    pub fn work(self, context: Context) -> Option<Work> {
        match self {
            Scorer => Some(Box::pin(flakeline_scorer::run(context))),
            Classifier => Some(Box::pin(flakeline_classifier::run(context))),
            Notifier => Some(Box::pin(flakeline_notifier::run(context))),
            Expiry => Some(Box::pin(flakeline_expiry::run(context))),
            Api => Some(Box::pin(async {
                flakeline_api::watch_acceptance(context).await;
                Ok(())
            })),
            Collector => None,
        }
    }
}

pub fn router(services: &[Service], context: &Context) -> anyhow::Result<Router> {
    let takes_requests = services.iter().any(|service| service.takes_requests());
    let mut router =
        probes::router(context, Needs { store: services != [Collector], loops: !takes_requests });
    // The api takes uploads too, so that a client can be pointed at it with no proxy in front.
    if takes_requests {
        flakeline_http::tokens::follow(context);
        router = router.merge(flakeline_collector::router(context.clone()));
    }
    if services.contains(&Api) {
        router = router.merge(flakeline_api::router(context.clone()));
    }
    // Slack's presses go to the api, so that only one service needs a public address.
    if services.contains(&Api) || services.contains(&Notifier) {
        router = router.merge(flakeline_notifier::router(context)?);
    }
    Ok(router)
}
