//! ClickHouse without installing it: chDB, its makers' library build, serving HTTP from a child process.
//!
//! The child runs until its standard input closes, so it cannot outlive its parent.

mod child;
mod files;
mod library;

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use flakeline_settings::ClickHouse;
use tokio::process::{Child, ChildStdin, Command};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

pub use self::child::serve;
use self::files::Folder;
pub use self::files::{create_private_dir, random_secret, write_private};
pub use self::library::{cache_dir, installed_library, library};
use crate::Store;

/// The subcommand with which the program must call [`serve`]. Its arguments are the library and the folder.
pub const CHILD_COMMAND: &str = "embedded-clickhouse";

const START_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
const RESTART_DELAY: Duration = Duration::from_secs(1);

/// A running engine. Dropping it ends the child too, without waiting for it.
pub struct Engine {
    connection: ClickHouse,
    stop: oneshot::Sender<()>,
    supervisor: JoinHandle<()>,
}

impl Engine {
    /// Starts `program` as the child, on the data in `dir`, and returns once it answers.
    pub async fn start(program: &Path, dir: &Path, settings: &ClickHouse) -> Result<Self> {
        let configured = settings.library.clone();
        let library = tokio::task::spawn_blocking(move || library(configured.as_deref())).await??;
        let folder = Folder::create(dir)?;
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port();
        let connection = folder.configure(port, settings)?;
        let launcher =
            Launcher { program: program.to_owned(), library, folder, store: Store::new(&connection)? };
        let running = launcher.launch().await?;
        let (stop, stopped) = oneshot::channel();
        Ok(Engine { connection, stop, supervisor: tokio::spawn(launcher.supervise(running, stopped)) })
    }

    /// What [`Store::new`] needs to reach it. It stays true when the child is restarted.
    pub fn connection(&self) -> &ClickHouse {
        &self.connection
    }

    /// The connection of the engine that another process runs on `dir`, or ran last.
    pub fn connection_in(dir: &Path) -> Result<ClickHouse> {
        Folder::connection_in(dir)
    }

    pub async fn stop(self) {
        drop(self.stop);
        _ = self.supervisor.await;
    }
}

struct Launcher {
    program: PathBuf,
    library: PathBuf,
    folder: Folder,
    store: Store,
}

struct Running {
    child: Child,
    /// Kept apart, because waiting on a child closes the input that it holds.
    input: Option<ChildStdin>,
}

impl Launcher {
    async fn launch(&self) -> Result<Running> {
        let log = self.folder.open_log()?;
        let mut command = Command::new(&self.program);
        command.arg(CHILD_COMMAND).arg(&self.library).arg(self.folder.path());
        command.stdin(Stdio::piped()).stdout(log.try_clone()?).stderr(log);
        // Ctrl-C goes to the terminal's whole group, and the services must finish their writes first.
        command.process_group(0);
        // The engine would take CLICKHOUSE_USER and its like, meant for some other server, as its own.
        for (name, _) in
            std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("CLICKHOUSE_"))
        {
            command.env_remove(name);
        }
        let mut child = command.spawn().with_context(|| format!("cannot run {}", self.program.display()))?;
        let input = child.stdin.take();
        let deadline = Instant::now() + START_TIMEOUT;
        while self.store.ping().await.is_err() {
            if let Some(status) = child.try_wait()? {
                bail!("the embedded ClickHouse ended ({status}): {}", self.folder.last_words());
            }
            if Instant::now() > deadline {
                child.kill().await?;
                bail!("the embedded ClickHouse did not start in time: {}", self.folder.last_words());
            }
            sleep(Duration::from_millis(20)).await;
        }
        tracing::debug!(pid = child.id(), "the embedded ClickHouse answers");
        Ok(Running { child, input })
    }

    async fn supervise(self, mut running: Running, mut stopped: oneshot::Receiver<()>) {
        tokio::select! {
            _ = &mut stopped => {}
            () = self.keep_running(&mut running) => {}
        }
        drop(running.input);
        if timeout(STOP_TIMEOUT, running.child.wait()).await.is_err() {
            _ = running.child.kill().await;
        }
    }

    async fn keep_running(&self, running: &mut Running) {
        loop {
            let status =
                running.child.wait().await.map_or_else(|error| error.to_string(), |end| end.to_string());
            tracing::warn!("the embedded ClickHouse ended ({status}); starting it again");
            match self.launch().await {
                Ok(again) => *running = again,
                Err(error) => tracing::error!("{error:#}"),
            }
            sleep(RESTART_DELAY).await;
        }
    }
}
