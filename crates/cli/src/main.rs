//! The CI client of Flakeline: reads test reports, uploads them and gates the build.

mod app;
mod checkout;
mod child;
mod commands;
mod context;
mod env;
mod git;
mod history;
mod job;
mod output;
mod retry;
mod server;
mod tee;
mod text_file;
mod verdict;

use std::process::ExitCode;

use clap::Parser;

use crate::app::{App, Exit};
use crate::commands::Command;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const AFTER_HELP: &str = "\
Environment:
  FLAKELINE_URL    The server [default: the one on this machine]
  FLAKELINE_TOKEN  A token for it

Exit codes:
  0  Passed
  1  Blocked
  2  Bad usage or unreadable input
  3  The server is unreachable or refuses (never from gate or run)";

/// Reads test reports, uploads them, and excuses only the known failures of quarantined tests.
#[derive(Parser)]
#[command(name = "flakeline", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    app: App,
}

fn main() -> ExitCode {
    let Cli { command, app } = Cli::parse();
    let exit = command.run(&app).unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        Exit::of_error(&error)
    });
    ExitCode::from(exit as u8)
}

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};

    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_flags_clash() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
