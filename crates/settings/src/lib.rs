//! The configuration: one TOML file, overridden by `FLAKELINE_<SECTION>__<KEY>` variables.
//!
//! Each section has a file here. A section gets lists and numbers from the environment, and `<key>_file`,
//! without asking: see [`layers`] and [`typed`].

mod auth;
mod clickhouse;
mod github;
mod http;
mod kafka;
mod layers;
mod log;
mod model;
mod retention;
mod scorer;
mod slack;
#[cfg(test)]
mod tests;
mod typed;
mod webhooks;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use flakeline_core::policy::{Overrides, Policies, Policy, Quarantine, Rules, Trunk};
use serde::Deserialize;

pub use crate::auth::{Auth, GitHubActions, Oidc, People, is_protected};
pub use crate::clickhouse::ClickHouse;
pub use crate::github::{GitHub, GroupPattern};
pub use crate::http::Http;
pub use crate::kafka::{Kafka, Mechanism, Sasl, Tls};
pub use crate::log::{Log, LogFormat};
pub use crate::model::{Model, ModelApi};
pub use crate::retention::Retention;
pub use crate::scorer::Scorer;
pub use crate::slack::{Route, Slack, Weekly};
pub use crate::webhooks::Webhook;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where the embedded log, the embedded ClickHouse and the generated admin token are kept.
    pub data_dir: PathBuf,
    pub http: Http,
    pub auth: Auth,
    pub log: Log,
    pub kafka: Kafka,
    pub clickhouse: ClickHouse,
    pub retention: Retention,
    pub scorer: Scorer,
    pub slack: Slack,
    pub github: GitHub,
    pub model: Model,
    /// By name.
    pub webhooks: BTreeMap<String, Webhook>,

    /// What the four sections below add up to.
    #[serde(skip)]
    pub policies: Policies,
    trunk: Trunk,
    rules: Rules,
    quarantine: Quarantine,
    repos: Vec<Overrides>,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            data_dir: dirs::data_local_dir().unwrap_or_default().join("flakeline"),
            http: Http::default(),
            auth: Auth::default(),
            log: Log::default(),
            kafka: Kafka::default(),
            clickhouse: ClickHouse::default(),
            retention: Retention::default(),
            scorer: Scorer::default(),
            slack: Slack::default(),
            github: GitHub::default(),
            model: Model::default(),
            webhooks: BTreeMap::new(),
            policies: Policies::default(),
            trunk: Trunk::default(),
            rules: Rules::default(),
            quarantine: Quarantine::default(),
            repos: Vec::new(),
        }
    }
}

/// Why the configuration was refused, in one line that quotes no secret.
#[derive(Debug, thiserror::Error)]
#[error("bad configuration: {0}")]
pub struct Error(String);

impl Error {
    fn at(key: &str, problem: impl std::fmt::Display) -> Self {
        Error(format!("{key}: {problem}"))
    }
}

/// Refuses `key` unless `holds`.
fn require(holds: bool, key: &str, problem: &str) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::at(key, problem)) }
}

fn read_text(path: &Path) -> io::Result<String> {
    let bytes = fs::read(path)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (_, _, true) => Err(io::Error::other("it is not UTF-8 text")),
    }
}

fn read_file(path: Option<&Path>) -> Result<String, Error> {
    let Some(path) = path else { return Ok(String::new()) };
    read_text(path).map_err(|error| Error(format!("cannot read {}: {error}", path.display())))
}

impl Settings {
    /// Reads the file, if there is one, and this process's environment.
    pub fn load(file: Option<&Path>) -> Result<Self, Error> {
        Settings::from_sources(&read_file(file)?, env::vars_os())
    }

    /// Reads the text of a file, and no environment.
    pub fn parse(toml: &str) -> Result<Self, Error> {
        Settings::from_sources(toml, [])
    }

    /// Reads the text of a file, and these variables.
    pub fn from_sources(
        toml: &str,
        variables: impl IntoIterator<Item = (OsString, OsString)>,
    ) -> Result<Self, Error> {
        let settings = Settings::assemble(layers::merge(toml, variables, read_text)?)?;
        settings.check()?;
        Ok(settings)
    }

    /// Reads only what a backtest needs, so a server's file works on a machine that lacks its secret files.
    pub fn load_policies(file: Option<&Path>) -> Result<Policies, Error> {
        let unread = |path: &Path| read_text(path).or_else(|_| Ok(path.display().to_string()));
        Ok(Settings::assemble(layers::merge(&read_file(file)?, env::vars_os(), unread)?)?.policies)
    }

    fn assemble(merged: config::Value) -> Result<Self, Error> {
        let mut settings: Settings = typed::deserialize(merged)?;
        let Settings { trunk, rules, quarantine, repos, .. } = settings.clone();
        for (index, repo) in repos.iter().enumerate() {
            let first = repos[..index].iter().all(|earlier| earlier.name != repo.name);
            require(first, "repos", &format!("{} is listed twice", repo.name))?;
        }
        settings.policies = Policies::new(Policy { trunk, rules, quarantine }, repos)
            .map_err(|error| Error(error.to_string()))?;
        Ok(settings)
    }

    fn check(&self) -> Result<(), Error> {
        self.http.check()?;
        self.auth.check(&self.http)?;
        self.kafka.check()?;
        self.clickhouse.check()?;
        self.slack.check()?;
        self.github.check()?;
        self.model.check()?;
        self.retention.check()?;
        self.webhooks.iter().try_for_each(|(name, webhook)| webhook.check(name))?;
        Ok(())
    }
}
