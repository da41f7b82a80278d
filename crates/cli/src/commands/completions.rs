//! `flakeline completions`.

use clap::CommandFactory;

use crate::app::Exit;

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "flakeline", &mut script);
    crate::output::print_raw(&String::from_utf8(script)?);
    Ok(Exit::Passed)
}
