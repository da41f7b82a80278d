//! `flakeline proposal`.

use std::path::PathBuf;

use flakeline_core::Text;
use flakeline_core::id::EventId;
use flakeline_core::proposal::{Acceptance, Kind, Proposal, ProposalQuery, Review, Status, Submission};
use serde_json::json;

use crate::app::{App, Exit, one_of};
use crate::context::RepoFlag;
use crate::output::{Screen, Table, brief, percent};
use crate::text_file;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    repo: RepoFlag,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Record one for a person to review
    Submit {
        #[arg(value_parser = one_of(Kind::ALL, Kind::name))]
        kind: Kind,
        title: String,
        /// The agent or person who made it
        #[arg(long)]
        author: Text,
        /// Its pull request's number or address
        #[arg(long)]
        pr: Option<Text>,
        /// The test that it is about
        #[arg(long)]
        test: Option<String>,
        /// A file with the plan, the reasoning or the diff
        #[arg(long, value_name = "FILE")]
        details: Option<PathBuf>,
    },
    /// List them, the newest first
    List {
        #[arg(long, value_parser = one_of(Status::ALL, Status::name))]
        status: Option<Status>,
    },
    /// Show one, with its details
    Show { id: EventId },
    /// Accept one. A quarantine then takes effect
    Accept(Verdict),
    /// Decline one
    Decline(Verdict),
    /// Show how many are accepted, by kind and author
    Acceptance,
}

#[derive(clap::Args)]
struct Verdict {
    /// From `proposal list`
    id: EventId,
    /// Why
    #[arg(long, alias = "reason")]
    note: Option<String>,
    /// Of the lease, for a quarantine
    #[arg(long)]
    owner: Option<Text>,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let server = app.server()?;
    let review = |Verdict { id, note, owner }, accept| {
        server.ask(&format!("/v1/proposals/{id}/review"), &Review { accept, note, owner, by: app.user() })
    };
    let proposal: Proposal = match args.command {
        Command::List { status } => {
            let query = ProposalQuery {
                repo: args.repo.find(&app.env).map(Text::from),
                status,
                limit: Some(1000),
                offset: 0,
            };
            let proposals: Vec<Proposal> = server.get("/v1/proposals", &query)?;
            return app.show(&proposals, |screen| write(&proposals, screen));
        }
        Command::Acceptance => {
            let lines: Vec<Acceptance> =
                server.get("/v1/proposals/acceptance", &json!({"repo": args.repo.find(&app.env)}))?;
            return app.show(&lines, |screen| write_acceptance(&lines, screen));
        }
        Command::Submit { kind, title, author, pr, test, details } => {
            let test = test
                .map(|test| {
                    test.parse().or_else(|_| server.find_test(&test, &args.repo, &app.env).map(|it| it.id))
                })
                .transpose()?;
            let details = details.map(|path| text_file::read(&path, 1)).transpose()?.unwrap_or_default();
            let repo = args.repo.require(&app.env)?.into();
            server.ask("/v1/proposals", &Submission { repo, kind, author, title, details, pr, test })?
        }
        Command::Show { id } => server.get(&format!("/v1/proposals/{id}"), &())?,
        Command::Accept(verdict) => review(verdict, true)?,
        Command::Decline(verdict) => review(verdict, false)?,
    };
    app.show(&proposal, |screen| {
        write(std::slice::from_ref(&proposal), screen);
        proposal.submission.details.lines().for_each(|line| screen.line(format_args!("  {line}")));
    })
}

fn write(proposals: &[Proposal], screen: &mut Screen) {
    let mut table = Table::new(["id", "kind", "author", "pull request", "status", "title"]);
    for Proposal { id, submission, status, reviewed_by, .. } in proposals {
        table.row([
            id.to_string(),
            submission.kind.to_string(),
            submission.author.to_string(),
            submission.pr.as_deref().unwrap_or("-").to_owned(),
            reviewed_by.as_ref().map_or_else(|| status.to_string(), |by| format!("{status} by {by}")),
            brief(&submission.title, 100),
        ]);
    }
    table.write(screen);
}

fn write_acceptance(lines: &[Acceptance], screen: &mut Screen) {
    let mut table = Table::new(["kind", "author", "open", "accepted", "declined", "rate", "of late"]);
    for line in lines {
        let [rate, recent] =
            [line.rate, line.recent_rate].map(|rate| rate.map_or_else(|| "-".to_owned(), percent));
        let [open, accepted, declined] = [line.open, line.accepted, line.declined].map(|it| it.to_string());
        let recent = if line.dropped { format!("{recent}, a drop") } else { recent };
        table.row([line.kind.to_string(), line.author.to_string(), open, accepted, declined, rate, recent]);
    }
    table.write(screen);
}
