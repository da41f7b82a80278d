//! Runs git. Whatever it cannot answer is simply not known.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub struct Git<'a> {
    root: &'a Path,
}

impl<'a> Git<'a> {
    pub fn at(root: &'a Path) -> Self {
        Git { root }
    }

    pub fn root(&self) -> &Path {
        self.root
    }

    /// `input` is a line or so: it is written before any output is read.
    pub fn ask(&self, arguments: &[&str], input: &str) -> Option<String> {
        let mut child = self.command(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().ok()?;
        let written = child.stdin.take()?.write_all(input.as_bytes());
        let output = child.wait_with_output().ok()?;
        (written.is_ok() && output.status.success()).then(|| String::from_utf8_lossy(&output.stdout).into())
    }

    pub fn line(&self, arguments: &[&str]) -> Option<String> {
        self.ask(arguments, "")?.lines().next().map(str::to_owned)
    }

    /// For commands that are given `-z`.
    pub fn paths(&self, arguments: &[&str]) -> Option<Vec<String>> {
        Some(self.ask(arguments, "")?.split_terminator('\0').map(str::to_owned).collect())
    }

    /// A command that outlasts `patience` is left to finish, since killing it could leave a lock behind.
    pub fn succeeds_within(&self, arguments: &[&str], patience: Duration) -> bool {
        let Ok(mut child) = self.command(arguments).spawn() else { return false };
        let started = Instant::now();
        while started.elapsed() < patience {
            match child.try_wait() {
                Ok(None) => std::thread::sleep(Duration::from_millis(5)),
                ended => return matches!(ended, Ok(Some(status)) if status.success()),
            }
        }
        false
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("git");
        command.args(arguments).current_dir(self.root);
        command.env("GIT_TERMINAL_PROMPT", "0").env("GIT_OPTIONAL_LOCKS", "0");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}
