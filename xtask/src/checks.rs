//! What a change must pass.

use std::process::Command;

use crate::Result;
use crate::shell::{command, root, run};

/// Cargo with Clippy as the compiler of our own crates. `cargo clippy` would go through every dependency a second
/// time, which on a small machine takes minutes.
fn linting_cargo(arguments: &str) -> Command {
    let mut cargo = command(&format!("cargo {arguments} --workspace --locked"));
    cargo.env("RUSTC_WORKSPACE_WRAPPER", "clippy-driver").env("CLIPPY_ARGS", "-Dwarnings");
    cargo
}

pub fn lint() -> Result {
    run(&mut command("cargo fmt --all --check"))?;
    run(&mut command("shellcheck .ci/run deploy/ci/install.sh deploy/ci/action.sh"))?;
    run(&mut command(
        "actionlint .github/workflows/ci.yml .github/workflows/release.yml deploy/ci/github-example.yml",
    ))?;
    run(&mut command("ruff check --no-cache --quiet tests/samples"))?;
    run(&mut command("biome lint --error-on-warnings tests/scripts tests/samples/playwright"))?;
    run(command("go vet ./...").current_dir(root().join("tests/samples/go")))?;
    run(&mut command("cargo-deny --locked --workspace check licenses sources"))?;
    run(&mut linting_cargo("build --all-targets"))
}

pub fn test(filter: &[&str]) -> Result {
    let mut test = linting_cargo("test --no-fail-fast");
    test.args(filter).env("FLAKELINE_TEST_BUILT", "1");
    // Most of an end-to-end test is waiting on other processes.
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        test.env("RUST_TEST_THREADS", (cores * 2).min(8).to_string());
    }
    run(&mut test)
}
