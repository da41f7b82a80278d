//! A file for each command, with its `Args` and its `run`.

mod backtest;
mod bundle;
mod completions;
mod doctor;
mod explain;
mod export;
mod feedback;
mod gate;
mod heal;
mod import;
mod incident;
mod inspect;
mod mcp;
mod proposal;
mod quarantine;
mod rename;
mod run;
mod tests;
mod token;
mod upload;
mod verify;

use crate::app::{App, Exit};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run the tests, then gate with their exit code
    Run(run::Args),
    /// Upload reports, then decide whether the build passes
    Gate(gate::Args),
    /// Send reports to the server
    Upload(upload::Args),
    /// Read reports and show them; needs no server
    Inspect(inspect::Args),
    /// List tests with their health
    Tests(tests::Args),
    /// Show the history, signatures, triage and transitions of one test
    Explain(explain::Args),
    /// List leases, and decide on them
    Quarantine(quarantine::Args),
    /// Print all that is needed to fix one test, in Markdown or JSON
    Bundle(bundle::Args),
    /// Print a patch for Playwright locators that no longer match
    Heal(heal::Args),
    /// Run a new or repaired test until it fails or can be trusted
    Verify(verify::Args),
    /// Submit and review agents' test plans, tests and repairs
    Proposal(proposal::Args),
    /// Serve tools for coding agents over standard input and output
    Mcp(mcp::Args),
    /// Declare a time in which the environment was at fault
    Incident(incident::Args),
    /// Say whether a verdict was right, or see what others said
    Feedback(feedback::Args),
    /// Load past runs from a history file
    Import(import::Args),
    /// Replay a history file offline, and say what a policy would have done
    Backtest(backtest::Args),
    /// Carry history and leases across a move of tests
    Rename(rename::Args),
    /// Write the stored runs as a history file
    Export(export::Args),
    /// Create, list and revoke named tokens
    Token(token::Args),
    /// Check the server, the token, the CI context and reports
    Doctor(doctor::Args),
    /// Print completions for a shell
    Completions(completions::Args),
}

impl Command {
    pub fn run(self, app: &App) -> anyhow::Result<Exit> {
        match self {
            Command::Run(args) => run::run(args, app),
            Command::Gate(args) => gate::run(args, app),
            Command::Upload(args) => upload::run(args, app),
            Command::Inspect(args) => inspect::run(args, app),
            Command::Tests(args) => tests::run(args, app),
            Command::Explain(args) => explain::run(args, app),
            Command::Quarantine(args) => quarantine::run(args, app),
            Command::Bundle(args) => bundle::run(args, app),
            Command::Heal(args) => heal::run(args, app),
            Command::Verify(args) => verify::run(args, app),
            Command::Proposal(args) => proposal::run(args, app),
            Command::Mcp(args) => mcp::run(args, app),
            Command::Incident(args) => incident::run(args, app),
            Command::Feedback(args) => feedback::run(args, app),
            Command::Import(args) => import::run(args, app),
            Command::Backtest(args) => backtest::run(args, app),
            Command::Rename(args) => rename::run(args, app),
            Command::Export(args) => export::run(args, app),
            Command::Token(args) => token::run(args, app),
            Command::Doctor(args) => doctor::run(args, app),
            Command::Completions(args) => completions::run(args),
        }
    }
}
