//! `flakeline incident`.

use flakeline_core::Text;
use flakeline_core::api::{IncidentEnd, NewIncident};
use flakeline_core::id::EventId;
use flakeline_core::time::Time;
use flakeline_core::triage::Incident;
use serde_json::json;

use crate::app::{App, Exit, parse_time};
use crate::context::RepoFlag;
use crate::output::{Screen, Table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// For every repository
    #[arg(long, global = true)]
    all_repos: bool,
    #[command(flatten)]
    repo: RepoFlag,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Declare one. Triage takes it as evidence for the environment; it excuses nothing
    #[command(alias = "add", alias = "start")]
    Declare {
        /// What was wrong
        title: String,
        /// In RFC 3339, or a span before now such as 2h [default: now]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        start: Option<Time>,
        /// If it is over already
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        end: Option<Time>,
    },
    /// Say that one is over
    End {
        /// From `incident list`
        id: EventId,
        /// In RFC 3339, or a span before now such as 2h [default: now]
        #[arg(long, value_name = "TIME", value_parser = parse_time)]
        at: Option<Time>,
    },
    /// List them, the newest first
    List,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let server = app.server()?;
    let incident: Incident = match args.command {
        Command::List => {
            let repo = if args.all_repos { None } else { args.repo.find(&app.env) };
            let incidents: Vec<Incident> = server.get("/v1/incidents", &json!({"repo": repo}))?;
            return app.show(&incidents, |screen| write(&incidents, screen));
        }
        Command::Declare { title, start, end } => {
            let repo = (!args.all_repos).then(|| args.repo.require(&app.env)).transpose()?.map(Text::from);
            server.post("/v1/incidents", &NewIncident { repo, title, start, end })?
        }
        Command::End { id, at } => {
            server.post(&format!("/v1/incidents/{id}/end"), &IncidentEnd { end: at })?
        }
    };
    app.show(&incident, |screen| write(std::slice::from_ref(&incident), screen))
}

fn write(incidents: &[Incident], screen: &mut Screen) {
    let mut table = Table::new(["id", "repository", "start", "end", "by", "title"]);
    for incident in incidents {
        table.row([
            incident.id.to_string(),
            incident.repo.as_deref().unwrap_or("all").to_owned(),
            incident.start.to_minute(),
            incident.end.map_or_else(|| "ongoing".to_owned(), Time::to_minute),
            incident.by.to_string(),
            incident.title.clone(),
        ]);
    }
    table.write(screen);
}
