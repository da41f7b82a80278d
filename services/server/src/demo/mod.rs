//! `demo`: a month of a made-up monorepo's CI, through the real pipeline.

mod findings;
mod replay;

use std::fs;
use std::io::ErrorKind;
use std::time::SystemTime;

use anyhow::{Context, Result};
use flakeline_core::time::{DAY, Time};
use flakeline_runtime::Clock;
use flakeline_settings::Settings;

use crate::data_dir::DataDir;
use crate::server::Server;
use crate::service::Service;

const REPO: &str = "acme/shop";
const DAYS: u32 = 30;

/// Flakes are leased at once, except in checkout, whose proposals are left for the reader to approve.
const POLICY: &str = r#"
[quarantine]
mode = "auto"
days = 29
never = ["*checkout*", "*Checkout*"]
"#;

/// Takes only the address and the token from the settings, so that it can touch no real data and notify nobody.
pub async fn run(given: Settings) -> Result<()> {
    let mut settings = Settings::parse(POLICY)?;
    (settings.http, settings.auth.admin_token) = (given.http, given.auth.admin_token);
    settings.clickhouse.library = given.clickhouse.library;
    let folder = given.data_dir.join("demo");
    let _only_demo = DataDir::lock(&folder).await?;
    settings.data_dir = folder.join("data");
    match fs::remove_dir_all(&settings.data_dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        cleared => {
            cleared.with_context(|| format!("cannot clear the last demo from {}", folder.display()))?
        }
    }

    let start = Time::from(SystemTime::now()) - DAY * DAYS;
    let server = Server::start(settings, Service::ALL, Clock::stopped_at(start)).await?;
    let (context, url, stopping) = (server.context.clone(), server.url.clone(), server.stopping.clone());
    let show = async {
        let shown = stopping.run_until_cancelled(async {
            let played = replay::play(&context, &url, start).await?;
            findings::print(&context, &url, &played).await
        });
        shown.await.unwrap_or(Ok(())).inspect_err(|_| stopping.cancel())
    };
    let (served, shown) = tokio::join!(server.run(), show);
    served.and(shown)
}
