//! `flakeline rename`.

use anyhow::Context;
use flakeline_core::rename::{Map, Progress, Request};

use crate::app::{App, Exit};
use crate::context::RepoFlag;
use crate::output::count;

#[derive(clap::Args)]
pub struct Args {
    /// Prefixes of suite::name, before and after the move (repeatable)
    #[arg(long = "map", required = true, value_name = "OLD=NEW", value_parser = parse_map)]
    maps: Vec<Map>,
    /// Show what would move, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    repo: RepoFlag,
}

fn parse_map(text: &str) -> Result<Map, &'static str> {
    let (old, new) = text.split_once('=').ok_or("expected OLD=NEW")?;
    Ok(Map { old: old.to_owned(), new: new.to_owned() })
}

pub fn run(Args { maps, dry_run, repo }: Args, app: &App) -> anyhow::Result<Exit> {
    let (server, repo) = (app.server()?, repo.find(&app.env).context("name the repository with --repo")?);
    let mut request = Request { repo: repo.into(), maps, dry_run, after: None, by: app.user() };
    let moves = loop {
        let progress: Progress = server.ask("/v1/renames", &request)?;
        let Some(after) = progress.after else { break progress.moves };
        request.after = Some(after);
    };
    anyhow::ensure!(!moves.is_empty(), "no test of {} has a suite::name that starts so", request.repo);
    app.show(&moves, |screen| {
        moves.iter().for_each(|moved| screen.line(format_args!("{} -> {}", moved.from, moved.to)));
        screen.line(format_args!(
            "{} {}",
            if dry_run { "Would move" } else { "Moved" },
            count(moves.len(), "test")
        ));
    })
}
