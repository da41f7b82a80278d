//! The two programs under test, and how to run them unaffected by the machine's environment.

use std::env;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::LazyLock;

use flakeline_store::embedded::cache_dir;
use serde_json::Value;
use tokio::process::Command;

use crate::PATIENCE;

/// Set by `cargo xtask test`, which has just built them.
const BUILT: &str = "FLAKELINE_TEST_BUILT";
/// What a program needs to find its tools and caches. In particular, nothing by which it could detect a CI.
const INHERITED: [&str; 4] = ["HOME", "XDG_CACHE_HOME", "TMPDIR", "LD_LIBRARY_PATH"];

static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let program = env::current_exe().expect("the program's own path");
    // The benchmark is built beside them, and a test somewhere below.
    let Some(folder) = program.ancestors().skip(2).find(|folder| folder.ends_with("debug")) else {
        return program.with_file_name("");
    };
    if env::var_os(BUILT).is_none() {
        let mut cargo = std::process::Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--package=flakeline", "--package=flakeline-server"]);
        // Cargo set these for the test, and build scripts that watch them would all run again.
        let about_this_package =
            |name: &str| ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|it| name.starts_with(it));
        for (name, _) in env::vars_os().filter(|(name, _)| about_this_package(&name.to_string_lossy())) {
            cargo.env_remove(name);
        }
        assert!(
            cargo.current_dir(project_root()).status().expect("cargo runs").success(),
            "the build failed"
        );
    }
    folder.to_owned()
});

pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the tests are in the workspace")
}

pub fn client_binary() -> PathBuf {
    FOLDER.join("flakeline")
}

pub fn server_binary() -> PathBuf {
    FOLDER.join("flakeline-server")
}

/// A command with next to no environment.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let inherited = INHERITED.iter().filter_map(|name| Some((name, env::var_os(name)?)));
    // `cargo xtask setup` puts there the tools that the system's packages lack.
    let tools = cache_dir().expect("a cache folder").join("tools/bin");
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(env::split_paths(&path).chain([tools])).expect("a PATH");
    command.env_clear().env("PATH", path).envs(inherited).stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Runs it to its end.
pub async fn run(command: &mut Command) -> Output {
    run_within(command, PATIENCE).await
}

/// For a program that itself runs many tests.
pub async fn run_patiently(command: &mut Command) -> Output {
    run_within(command, PATIENCE * 5).await
}

async fn run_within(command: &mut Command, patience: std::time::Duration) -> Output {
    let output = tokio::time::timeout(patience, command.output()).await;
    let program = command.as_std().get_program();
    let output = output.unwrap_or_else(|_| panic!("{program:?} did not end"));
    let output = output.unwrap_or_else(|error| panic!("cannot run {program:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

#[derive(Debug)]
pub struct Output {
    /// None when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that either stream has these words.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        let Output { stdout, stderr, .. } = &self;
        assert!(stdout.contains(words) || stderr.contains(words), "no {words:?} in\n{stdout}{stderr}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(json) => json,
            Err(error) => panic!("{error} in {self:#?}"),
        }
    }
}
