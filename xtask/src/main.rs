//! `cargo xtask`. It has no dependencies, since it runs before the machine can build them.

mod checks;
mod setup;
mod shell;

use std::env;
use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, String>;

const USAGE: &str = "usage: cargo xtask COMMAND

  test [FILTER]   setup, lint, then every test, or those whose name has FILTER in it
  lint            setup, then formatting, Clippy and the other linters
  bench [PART]    build for release, and run the benchmark or some parts of it
  setup           install what this machine lacks";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let outcome = match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["test", ref filter @ ..] => {
            setup::run().and_then(|()| checks::lint()).and_then(|()| checks::test(filter))
        }
        ["lint"] => setup::run().and_then(|()| checks::lint()),
        ["bench", ref parts @ ..] => setup::run().and_then(|()| bench(parts)),
        ["setup"] => setup::run(),
        _ => Err(USAGE.to_owned()),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn bench(parts: &[&str]) -> Result {
    shell::run(&mut shell::command("cargo build --release --workspace --bins"))?;
    shell::run(shell::command("cargo run --release --quiet --bin flakeline-bench --").args(parts))
}
