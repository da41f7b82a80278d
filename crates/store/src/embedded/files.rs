//! The engine's folder, which only its owner can read.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flakeline_settings::{ClickHouse, Settings};
use tempfile::NamedTempFile;

const USER: &str = "flakeline";
const CONNECTION: &str = "connection.toml";
const LOG: &str = "engine.log";

/// 256 bits from the operating system, in hexadecimal.
pub fn random_secret() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the operating system has a source of randomness");
    hex::encode(bytes)
}

pub fn create_private_dir(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)
}

/// Replaces the file in one step, and is never readable by others on the way.
pub fn write_private(path: &Path, text: &str) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    file.write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}

pub struct Folder(PathBuf);

impl Folder {
    pub fn create(dir: &Path) -> Result<Self> {
        create_private_dir(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        let folder = Folder(dir.canonicalize()?);
        File::create(folder.0.join(LOG))?;
        Ok(folder)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Writes the engine's configuration with a new password, and returns the way in.
    pub fn configure(&self, port: u16, settings: &ClickHouse) -> Result<ClickHouse> {
        let password = random_secret();
        for (name, template) in
            [("config.xml", include_str!("config.xml")), ("users.xml", include_str!("users.xml"))]
        {
            let text = template.replace("{port}", &port.to_string()).replace("{user}", USER);
            write_private(&self.0.join(name), &text.replace("{password}", &password))?;
        }
        let ClickHouse { database, timeout_seconds, .. } = settings;
        let connection = format!(
            "[clickhouse]\nurl = \"http://127.0.0.1:{port}\"\nuser = \"{USER}\"\npassword = \"{password}\"\n\
             database = \"{database}\"\ntimeout_seconds = {timeout_seconds}\n"
        );
        write_private(&self.0.join(CONNECTION), &connection)?;
        Folder::connection_in(&self.0)
    }

    pub fn connection_in(dir: &Path) -> Result<ClickHouse> {
        let path = dir.join(CONNECTION);
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Settings::parse(&text)?.clickhouse)
    }

    pub fn open_log(&self) -> io::Result<File> {
        File::options().append(true).create(true).open(self.0.join(LOG))
    }

    /// The last line that the engine wrote, and where the rest are.
    pub fn last_words(&self) -> String {
        let path = self.0.join(LOG);
        let log = fs::read(&path).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let last = log.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it wrote nothing");
        format!("{last} (see {})", path.display())
    }
}
