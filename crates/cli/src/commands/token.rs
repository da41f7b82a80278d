//! `flakeline token`.

use std::time::{Duration, SystemTime};

use flakeline_core::access::Role;
use flakeline_core::time::Time;
use serde_json::{Value, json};

use crate::app::{App, Exit, one_of, parse_duration};
use crate::output::{Screen, Table};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a token and print it. It cannot be shown again
    #[command(group = clap::ArgGroup::new("reach").required(true))]
    Create {
        /// What the audit trail calls its holder
        name: String,
        /// upload sends reports and asks the gate; operate reads and decides; admin also manages tokens
        #[arg(long, value_parser = one_of(Role::ALL, Role::name))]
        role: Role,
        /// A repository that it reaches; may be repeated
        #[arg(long = "repo", value_name = "REPO", group = "reach", value_delimiter = ',')]
        repos: Vec<String>,
        /// Reach every repository, now and later
        #[arg(long, group = "reach")]
        all_repos: bool,
        /// How long it lasts, such as 90d [default: until it is revoked]
        #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
        life: Option<Duration>,
    },
    /// List them, without their secrets
    List,
    /// End a token, and the browser sessions that began with it
    Revoke {
        /// From `token list`
        name: String,
    },
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let server = app.server()?;
    match args.command {
        Command::Create { name, role, repos, all_repos, life } => {
            let expires_at = life.map(|life| Time::from(SystemTime::now()) + life);
            let repos = (!all_repos).then_some(repos);
            let body = json!({"name": name, "role": role, "repos": repos, "expires_at": expires_at});
            let created: Value = server.post("/v1/tokens", &body)?;
            app.show(&created, |screen| screen.line(text(&created["secret"])))
        }
        Command::List => {
            let tokens: Vec<Value> = server.get("/v1/tokens", &())?;
            app.show(&tokens, |screen| write(&tokens, screen))
        }
        Command::Revoke { name } => {
            let name: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
            let token: Value = server.ask(&format!("/v1/tokens/{name}/revoke"), &())?;
            app.show(&token, |screen| write(std::slice::from_ref(&token), screen))
        }
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn write(tokens: &[Value], screen: &mut Screen) {
    let mut table = Table::new(["name", "role", "created", "by", "expires", "revoked", "repositories"]);
    for token in tokens {
        let time = |field| text(&token[field]).parse().map(Time::to_minute).unwrap_or_default();
        let repos =
            token["repos"].as_array().map(|repos| repos.iter().map(text).collect::<Vec<_>>().join(" "));
        table.row([
            text(&token["name"]),
            text(&token["role"]),
            time("created_at"),
            text(&token["created_by"]),
            time("expires_at"),
            time("revoked_at"),
            repos.unwrap_or_else(|| "all".to_owned()),
        ]);
    }
    table.write(screen);
}
