//! Processes and folders that cannot outlive the tests, even when those are killed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::LazyLock;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use crate::eventually;

/// Runs `script` on `$1` once this process is gone, which the shell learns from the end of its input.
fn at_exit(script: &str, argument: impl AsRef<OsStr>) -> Child {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("read _; {script}"), "sh"]).arg(argument).process_group(0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("a shell")
}

/// An empty folder, removed when dropped or else when the tests end.
pub fn scratch() -> TempDir {
    static ROOT: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
        let root = TempDir::with_prefix("flakeline-tests-").expect("a temporary folder").keep();
        // The pause lets the servers in it finish dying.
        let cleaner = at_exit(r#"sleep 3; rm -rf "$1""#, &root);
        (root, cleaner)
    });
    TempDir::with_prefix_in("t", &ROOT.0).expect("a temporary folder")
}

/// A port that was free a moment ago, for servers that cannot take port 0.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr()).expect("a free port").port()
}

pub fn signal(pid: u32, signal: Signal) {
    kill(Pid::from_raw(pid.cast_signed()), signal).expect("the process is there");
}

/// A running server. Dropping it kills it, and shows its log if the test has failed.
pub struct Process {
    child: Child,
    watchdog: Child,
    log: PathBuf,
    /// Where this run's part of the log begins.
    log_start: usize,
}

impl Process {
    /// Both of its output streams are appended to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let file = File::options().create(true).append(true).open(log).expect("a log file");
        let log_start = fs::read(log).expect("the log file").len();
        command.stdout(file.try_clone().expect("a second handle")).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
        let watchdog = at_exit(r#"kill -9 "$1""#, child.id().to_string());
        Process { child, watchdog, log: log.to_owned(), log_start }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// A field of its status on Linux, such as `VmHWM`.
    pub fn megabytes(&self, field: &str) -> u64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.pid())).expect("Linux, and a live process");
        let line = status.lines().find(|line| line.starts_with(field)).expect("the field");
        line.split_whitespace().nth(1).and_then(|kib| kib.parse::<u64>().ok()).expect("a size") * 1024
            / 1_000_000
    }

    pub fn log(&self) -> String {
        let log = fs::read(&self.log).unwrap_or_default();
        String::from_utf8_lossy(log.get(self.log_start..).unwrap_or_default()).into_owned()
    }

    /// None while it runs.
    pub fn status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().expect("a child of ours");
        if status.is_some() {
            // Its pid is now free for some other process.
            _ = self.watchdog.kill();
        }
        status
    }

    /// Waits for `words` in its log, and returns the rest of that line.
    pub async fn logs(&mut self, words: &str) -> String {
        eventually(words, async || {
            let ended = self.status();
            let log = self.log();
            let rest = log.split_once(words).and_then(|(_, rest)| rest.split_once('\n'));
            assert!(rest.is_some() || ended.is_none(), "it ended with {ended:?} before it said {words:?}");
            rest.map(|(rest, _)| rest.to_owned())
        })
        .await
    }

    /// Waits until a `flakeline-server` says where it listens, in either format of log.
    pub async fn url(&mut self) -> String {
        self.logs("listening on ").await.split('"').take(1).collect()
    }

    pub async fn ends(&mut self) -> ExitStatus {
        eventually("the process to end", async || self.status()).await
    }

    pub async fn terminate(&mut self) -> ExitStatus {
        signal(self.pid(), Signal::SIGTERM);
        self.ends().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        for child in [&mut self.watchdog, &mut self.child] {
            _ = child.kill();
            _ = child.wait();
        }
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- {}\n{}", self.log.display(), lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}
