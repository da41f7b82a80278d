//! `flakeline-server dead-letters`, which works beside a running server.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use clap::Subcommand;
use flakeline_bus::dead_letters::{self, Replayed};
use flakeline_bus::{EmbeddedLog, KafkaLog, Log};
use flakeline_runtime::kafka_options;
use flakeline_schemas::DeadLetter;
use flakeline_settings::Settings;

use crate::data_dir::log_file;

#[derive(Subcommand)]
pub enum Command {
    /// Show each message that is waiting, and why it was set aside
    List,
    /// Send them back to their topics, once the cause is fixed
    Replay,
    /// Give up on all of them
    Discard,
}

pub async fn run(settings: Settings, command: Command) -> Result<()> {
    let log = &*open(&settings).await?;
    match command {
        Command::List => {
            let mut count = 0;
            let show = |DeadLetter { topic, partition, offset, group, reason, payload }| {
                count += 1;
                let line =
                    format!("{topic} {partition}/{offset}  {} bytes  {group}: {reason}", payload.len());
                Ok(writeln!(io::stdout(), "{}", line.replace(char::is_control, " "))?)
            };
            dead_letters::list(log, show).await?;
            eprintln!("{count} waiting");
        }
        Command::Replay => {
            let Replayed { sent, kept } = dead_letters::replay(log).await?;
            println!("{sent} replayed");
            ensure!(
                kept == 0,
                "this version cannot decode {kept} more; they wait for a newer one, or a discard"
            );
        }
        Command::Discard => println!("{} discarded", dead_letters::discard(log).await?),
    }
    Ok(())
}

async fn open(settings: &Settings) -> Result<Box<dyn Log>> {
    if !settings.kafka.brokers.is_empty() {
        return Ok(Box::new(KafkaLog::connect(kafka_options(&settings.kafka)).await?));
    }
    let path = log_file(&settings.data_dir);
    ensure!(path.exists(), "there is no log at {}; set data_dir or kafka.brokers", path.display());
    Ok(Box::new(EmbeddedLog::open(&path)?))
}
