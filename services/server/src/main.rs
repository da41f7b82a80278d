//! `flakeline-server`: runs the services, alone or together.

mod backends;
mod backup;
mod check;
mod connections;
mod data_dir;
mod dead_letters;
mod demo;
mod notify;
mod server;
mod service;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use flakeline_http::session::{Uses, sign_in_link};
use flakeline_runtime::{Clock, logs};
use flakeline_settings::Settings;
use flakeline_store::embedded;

use crate::backends::Backends;
use crate::server::Server;
use crate::service::Service;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs Flakeline's services. With no configuration, `all` needs no other server.
#[derive(Parser)]
#[command(name = "flakeline-server", version)]
struct Cli {
    /// A TOML file, which FLAKELINE_<SECTION>__<KEY> variables override
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Replay a month of a made-up monorepo's CI, say what was found, and keep serving it
    Demo,
    /// Run every service in this process
    All,
    #[command(flatten)]
    Alone(Service),
    /// Create or update the topics and tables, then exit
    Migrate,
    /// Check the configuration, Kafka and ClickHouse, and change nothing
    Check,
    /// Copy every table into a new folder; the services may keep running
    Backup { folder: PathBuf },
    /// Load a backup into an empty database, with the services stopped
    Restore { folder: PathBuf },
    /// List, replay or discard the messages that workers could not use
    #[command(subcommand)]
    DeadLetters(dead_letters::Command),
    /// Try the destinations of notifications, or retry what they refused
    #[command(subcommand)]
    Notify(notify::Command),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    #[command(name = embedded::CHILD_COMMAND, hide = true)]
    Engine { library: PathBuf, dir: PathBuf },
}

fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()) else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::from(if error.is::<flakeline_settings::Error>() { 2 } else { 1 })
}

fn run(Cli { config, command }: Cli) -> Result<()> {
    let config = config.as_deref();
    match command {
        Command::Demo => with_settings(config, demo::run),
        Command::All => with_settings(config, |settings| serve(settings, Service::ALL)),
        Command::Alone(service) => with_settings(config, async |settings| serve(settings, &[service]).await),
        Command::Migrate => with_settings(config, migrate),
        Command::Check => with_settings(config, check::run),
        Command::Backup { folder } => with_settings(config, |it| backup::back_up(it, folder)),
        Command::Restore { folder } => with_settings(config, |it| backup::restore(it, folder)),
        Command::DeadLetters(command) => with_settings(config, |it| dead_letters::run(it, command)),
        Command::Notify(command) => with_settings(config, |it| notify::run(it, command)),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "flakeline-server", &mut io::stdout());
            Ok(())
        }
        Command::Engine { library, dir } => embedded::serve(&library, &dir),
    }
}

fn with_settings(config: Option<&Path>, job: impl AsyncFnOnce(Settings) -> Result<()>) -> Result<()> {
    let settings = Settings::load(config)?;
    logs::init(&settings.log)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(job(settings));
    // Everything worth waiting for has ended, and a Kafka client that lost its broker never would.
    runtime.shutdown_background();
    outcome
}

async fn serve(settings: Settings, services: &[Service]) -> Result<()> {
    let is_first_start =
        settings.auth.admin_token.is_none() && !data_dir::token_file(&settings.data_dir).exists();
    let server = Server::start(settings, services, Clock::system()).await?;
    if is_first_start && services == Service::ALL {
        // For the person at the terminal, and not for the log.
        println!("Sign in within an hour: {}", sign_in_link(&server.context, &server.url, Uses::One));
    }
    server.run().await
}

async fn migrate(settings: Settings) -> Result<()> {
    Backends::open(&settings).await?.close().await;
    tracing::info!("the topics and tables are up to date");
    Ok(())
}
