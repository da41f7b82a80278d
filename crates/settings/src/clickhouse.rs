use std::path::PathBuf;

use secrecy::SecretString;
use serde::Deserialize;

use crate::http::check_url;
use crate::{Error, require};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClickHouse {
    /// The HTTP interface. Unset, the embedded engine runs.
    pub url: Option<String>,
    pub user: String,
    pub password: Option<SecretString>,
    pub database: String,
    /// PEM certificates to trust beside the system's.
    pub ca: Option<String>,
    /// The cluster whose replicas each keep a copy of every table.
    pub cluster: Option<String>,
    /// How long a request may go without a byte in either direction.
    pub timeout_seconds: u32,
    /// The embedded engine's `libchdb.so`. Unset, it is fetched into the user's cache.
    pub library: Option<PathBuf>,
}

impl Default for ClickHouse {
    fn default() -> Self {
        ClickHouse {
            url: None,
            user: "default".to_owned(),
            password: None,
            database: "flakeline".to_owned(),
            ca: None,
            cluster: None,
            timeout_seconds: 60,
            library: None,
        }
    }
}

impl ClickHouse {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let made_of = |name: &str, marks: &str| {
            !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
        };
        require(made_of(&self.database, "_-"), "clickhouse.database", "expected letters, digits, _ and -")?;
        require(
            self.cluster.as_deref().is_none_or(|cluster| made_of(cluster, "_-{}")),
            "clickhouse.cluster",
            "expected a cluster's name, or a macro such as {cluster}",
        )?;
        require(self.timeout_seconds > 0, "clickhouse.timeout_seconds", "expected at least 1")?;
        match &self.url {
            Some(url) => check_url("clickhouse.url", url),
            // Otherwise a forgotten URL would send a team's data to a local folder without a word.
            None => require(
                self.password.is_none() && self.cluster.is_none() && self.ca.is_none(),
                "clickhouse.url",
                "it must be set when clickhouse.password, .ca or .cluster is",
            ),
        }
    }
}
