//! `flakeline bundle`.

use flakeline_core::bundle::Bundle;

use crate::app::{App, Exit};
use crate::context::RepoFlag;

#[derive(clap::Args)]
pub struct Args {
    /// An id, or a name that matches one test
    test: String,
    #[command(flatten)]
    repo: RepoFlag,
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let server = app.server()?;
    let id = server.find_test(&args.test, &args.repo, &app.env)?.id;
    let bundle: Bundle = server.get(&format!("/v1/tests/{id}/bundle"), &())?;
    app.show(&bundle, |screen| bundle.markdown().lines().for_each(|line| screen.line(line)))
}
