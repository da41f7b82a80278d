//! Running other programs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::Result;

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

/// The conda environment that holds the tools which Debian lacks. The tests look in the same place.
pub fn tools_dir() -> PathBuf {
    let home = env::home_dir().unwrap_or_default();
    let cache = match env::var_os("XDG_CACHE_HOME") {
        _ if cfg!(target_os = "macos") => home.join("Library/Caches"),
        Some(cache) => cache.into(),
        None => home.join(".cache"),
    };
    cache.join("flakeline/tools")
}

/// A line of words, to run at the root of the project.
pub fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().expect("a program"));
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).chain([tools_dir().join("bin")])).unwrap_or(path);
    command.args(words).current_dir(root()).env("PATH", path);
    // Cargo set these for xtask, and build scripts that watch them would all run again.
    let about_xtask = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| about_xtask(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    command
}

pub fn run(command: &mut Command) -> Result {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let line = words.map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    eprintln!("$ {line}");
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("`{line}` failed ({status})")),
        Err(error) => Err(format!("cannot run `{line}`: {error}")),
    }
}

pub fn succeeds(line: &str) -> bool {
    let status = command(line).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}
