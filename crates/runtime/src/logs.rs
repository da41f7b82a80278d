//! Logs go to standard error.

use std::io::{self, IsTerminal};

use anyhow::anyhow;
use flakeline_settings::{Log, LogFormat};
use tracing_subscriber::EnvFilter;

pub fn init(settings: &Log) -> anyhow::Result<()> {
    let filter = EnvFilter::builder().parse(&settings.level);
    let filter = filter.map_err(|error| anyhow!("bad configuration: log.level: {error}"))?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(io::stderr);
    match settings.format {
        LogFormat::Text => logs.with_target(false).with_ansi(io::stderr().is_terminal()).init(),
        LogFormat::Json => logs.json().flatten_event(true).init(),
    }
    Ok(())
}
