//! The folder of the embedded stack.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use flakeline_store::embedded::{create_private_dir, random_secret, write_private};
use secrecy::SecretString;
use tokio::time::{Instant, sleep};

/// A server that was killed an instant ago may not have let go yet.
const PATIENCE: Duration = Duration::from_secs(1);

const URL: &str = "url";

/// Held by one process at a time.
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

pub fn engine_dir(data_dir: &Path) -> PathBuf {
    data_dir.join("clickhouse")
}

/// In a folder of its own, since `data_dir` itself may be open to others.
pub fn log_file(data_dir: &Path) -> PathBuf {
    data_dir.join("log/log.sqlite")
}

pub fn token_file(data_dir: &Path) -> PathBuf {
    data_dir.join("admin-token")
}

impl DataDir {
    pub async fn lock(path: &Path) -> Result<Self> {
        let lock = create_private_dir(path).and_then(|()| File::create(path.join("lock")));
        let lock = lock.with_context(|| {
            format!("set data_dir to a folder that you can write to, not {}", path.display())
        })?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(DataDir { path: path.to_owned(), _lock: lock }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => sleep(PATIENCE / 20).await,
                Err(TryLockError::WouldBlock) => bail!(
                    "another flakeline-server is using {}; stop it, or set FLAKELINE_DATA_DIR to another folder",
                    path.display()
                ),
                Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
            }
        }
    }

    /// Makes its folder.
    pub fn log_file(&self) -> Result<PathBuf> {
        create_private_dir(&self.path.join("log"))?;
        Ok(log_file(&self.path))
    }

    /// Tells a client on this machine where the generated token is good, for as long as this is held.
    pub fn announce(&self, url: &str) -> Result<()> {
        Ok(write_private(&self.path.join(URL), &format!("{url}\n"))?)
    }

    /// Generates it on the first start.
    pub fn admin_token(&self) -> Result<SecretString> {
        let path = token_file(&self.path);
        let token = match fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let token = random_secret();
                write_private(&path, &format!("{token}\n")).map(|()| token)
            }
            read => read,
        };
        let token = token.with_context(|| format!("cannot keep the admin token in {}", path.display()))?;
        ensure!(!token.trim().is_empty(), "{} is empty; delete it to get a new token", path.display());
        tracing::info!("the admin token is in {}", path.display());
        Ok(token.trim().into())
    }
}

impl Drop for DataDir {
    fn drop(&mut self) {
        _ = fs::remove_file(self.path.join(URL));
    }
}
