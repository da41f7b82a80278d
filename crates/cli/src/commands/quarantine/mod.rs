//! `flakeline quarantine`.

mod check;
mod skip_list;

use std::time::Duration;

use flakeline_core::Text;
use flakeline_core::api::{Decision, Sort, TestQuery, TestSummary};
use flakeline_core::lease::command::Action;
use flakeline_core::lease::{Lease, Status};
use rayon::prelude::*;

use super::tests::{Listing, titles};
use crate::app::{App, Exit, one_of, parse_duration};
use crate::context::RepoFlag;
use crate::output::{self, Screen, Table, count, percent, title_of};
use crate::server::IN_FLIGHT;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    repo: RepoFlag,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List leases that are proposed, active, expired or rejected, the soonest to end first
    List {
        /// Only leases with this status
        #[arg(long, value_parser = one_of(Status::ALL, Status::name))]
        status: Option<Status>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Lease a test's proven flaky failures, or approve its proposal
    Add {
        #[command(flatten)]
        terms: Terms,
        /// In an emergency, cover its failure in this CI run without proof, for at most 24 hours
        #[arg(long, value_name = "RUN_ID")]
        from_run: Option<Text>,
    },
    /// Approve a proposed lease, or a further signature for an active one
    Approve(Terms),
    /// Turn down a proposal
    Decline(Terms),
    /// Renew an active lease or, with --owner and no test, all of a team's; needs a reason
    Extend(Terms),
    /// End a lease, so that the test blocks again
    Release(Terms),
    /// Decide that a test must go, which puts it on the skip list
    Reject(Terms),
    /// Undo a rejection
    Restore(Terms),
    /// Exit 1 for overdue or ownerless leases, and rejected tests that still run
    Check {
        /// Only tests of this owner
        #[arg(long)]
        owner: Option<Text>,
    },
    /// Print the rejected tests as a filter that makes a runner skip them
    SkipList { runner: skip_list::Runner },
}

#[derive(clap::Args)]
struct Terms {
    /// An id, or a name that matches one test
    test: Option<String>,
    /// Who answers for the lease [default: from CODEOWNERS]
    #[arg(long)]
    owner: Option<Text>,
    /// Why, for the audit trail
    #[arg(long)]
    reason: Option<String>,
    /// How long the lease lasts, such as 90s or 7d [default: the server's policy]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    term: Option<Duration>,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let (action, terms, from_run) = match args.command {
        Command::List { status, listing } => {
            let query =
                TestQuery { status, leased: status.is_none(), sort: Sort::Expiry, ..TestQuery::default() };
            return listing.show(query, &args.repo, app, write_list);
        }
        Command::Check { owner } => return check::run(owner, &args.repo, app),
        Command::SkipList { runner } => return skip_list::run(runner, &args.repo, app),
        Command::Add { terms, from_run: None } => (Action::Add, terms, None),
        Command::Add { terms, from_run } => (Action::Pin, terms, from_run),
        Command::Approve(terms) => (Action::Approve, terms, None),
        Command::Decline(terms) => (Action::Decline, terms, None),
        Command::Extend(terms) => (Action::Extend, terms, None),
        Command::Release(terms) => (Action::Release, terms, None),
        Command::Reject(terms) => (Action::Reject, terms, None),
        Command::Restore(terms) => (Action::Restore, terms, None),
    };
    let server = app.server()?;
    let decision = Decision {
        action,
        owner: terms.owner,
        reason: terms.reason,
        for_seconds: terms.term.map(|term| term.as_secs_f64()),
        from_run,
        by: app.user(),
        lease_version: None,
    };
    let test = match (&terms.test, &decision.owner) {
        (Some(name), _) => server.find_test(name, &args.repo, &app.env)?,
        (None, Some(_)) if action == Action::Extend => return extend_team(decision, &args.repo, app),
        (None, _) => anyhow::bail!("name a test, or give its id"),
    };
    let test: TestSummary = server.post(&format!("/v1/tests/{}/quarantine", test.id), &decision)?;
    app.show(&test, |screen| {
        let lease = test.quarantine.as_ref().map_or_else(|| "none".to_owned(), describe);
        screen.line(format_args!("{} is {}. Quarantine: {lease}", title_of(&test), test.state));
    })
}

/// Extends what can be, and names the rest. Each lease keeps its own owner.
fn extend_team(mut decision: Decision, repo: &RepoFlag, app: &App) -> anyhow::Result<Exit> {
    let (server, repo) = (app.server()?, repo.find(&app.env).map(Text::from));
    let query = TestQuery {
        repo,
        owner: decision.owner.take(),
        status: Some(Status::Active),
        ..TestQuery::default()
    };
    let tests = server.tests(&query)?;
    anyhow::ensure!(!tests.is_empty(), "that owner has no active lease");
    let extend = |test: &TestSummary| {
        let lease_version = test.quarantine.as_ref().map(|lease| lease.version);
        server.post(
            &format!("/v1/tests/{}/quarantine", test.id),
            &Decision { lease_version, ..decision.clone() },
        )
    };
    let threads = rayon::ThreadPoolBuilder::new().num_threads(IN_FLIGHT).build()?;
    let outcomes: Vec<Result<TestSummary, _>> = threads.install(|| tests.par_iter().map(extend).collect());
    let (mut extended, mut exit) = (Vec::new(), Exit::Passed);
    for (test, outcome) in tests.iter().zip(outcomes) {
        match outcome.map_err(anyhow::Error::from) {
            Ok(test) => extended.push(test),
            Err(error) => {
                output::warn(format_args!("{} was not extended: {error}", title_of(test)));
                exit = Exit::of_error(&error);
            }
        }
    }
    app.show(&extended, |screen| write_list(&extended, screen)).map(|_| exit)
}

/// `active, owned by @acme/pay until 2027-01-18 10:00 UTC, covering 1 signature`.
pub fn describe(lease: &Lease) -> String {
    let mut text = lease.status.to_string();
    if let (Status::Active, Some(owner), Some(expiry)) = (lease.status, &lease.owner, lease.expires_at) {
        let covered = count(lease.signatures.len() + lease.pins.len(), "signature");
        text += &format!(", owned by {owner} until {}, covering {covered}", expiry.to_minute());
    } else {
        text += &format!(" since {}", lease.since.to_minute());
    }
    if !lease.pending.is_empty() {
        text += &format!("; {} more to approve", lease.pending.len());
    }
    text
}

fn write_list(tests: &[TestSummary], screen: &mut Screen) {
    let mut table = Table::new(["id", "status", "owner", "expires", "pass rate", "test"]);
    for (test, title) in titles(tests) {
        let Some(lease) = &test.quarantine else { continue };
        let awaiting = if lease.pending.is_empty() { "" } else { ", more proposed" };
        table.row([
            test.id.to_string(),
            format!("{}{awaiting}", lease.status),
            test.owner.as_deref().unwrap_or_default().to_owned(),
            lease.expires_at.map(|expiry| expiry.to_minute()).unwrap_or_default(),
            percent(test.pass_rate),
            title,
        ]);
    }
    table.write(screen);
}
