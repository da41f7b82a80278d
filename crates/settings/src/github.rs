use flakeline_core::Text;
use flakeline_core::policy::Patterns;
use flakeline_core::test::TestInfo;
use regex::Regex;
use secrecy::SecretString;
use serde::Deserialize;

use crate::http::{check_token, check_url};
use crate::{Error, require};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GitHub {
    pub token: Option<SecretString>,
    /// An App's id or client id, in place of a token.
    pub app_id: Option<Text>,
    /// The App's key, as PEM.
    pub private_key: Option<SecretString>,
    /// For Enterprise Server, `https://HOST/api/v3`.
    pub api_url: String,
    /// Every repository named `owner/name` when absent.
    pub repos: Option<Patterns>,
    pub issues: bool,
    /// On pull requests.
    pub comments: bool,
    pub group_pattern: Option<GroupPattern>,
    /// In each repository.
    pub max_open_issues: u32,
    /// A test without a lease gets an issue once this share of its runs in `noise_days` has failed.
    pub noise_floor: f64,
    pub noise_days: u32,
    /// The file name of a workflow to dispatch for each new issue.
    pub remediation_workflow: Option<Text>,
}

impl Default for GitHub {
    fn default() -> Self {
        GitHub {
            token: None,
            app_id: None,
            private_key: None,
            api_url: "https://api.github.com".to_owned(),
            repos: None,
            issues: true,
            comments: true,
            group_pattern: None,
            max_open_issues: 20,
            noise_floor: 0.2,
            noise_days: 3,
            remediation_workflow: None,
        }
    }
}

impl GitHub {
    pub fn is_on(&self) -> bool {
        self.token.is_some() || self.app_id.is_some()
    }

    /// A name with anything else in it could lead a request out of its repository.
    pub fn covers(&self, repo: &str) -> bool {
        let is_name = |name: &str| {
            !name.trim_matches('.').is_empty()
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        repo.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name))
            && self.repos.as_ref().is_none_or(|repos| repos.matches(repo))
    }

    pub fn base_name(&self, test: &TestInfo) -> String {
        flakeline_core::issue::base_name(test, self.group_pattern.as_ref().map(|pattern| &pattern.0))
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        check_url("github.api_url", &self.api_url)?;
        check_token("github.token", self.token.as_ref())?;
        require(self.token.is_none() || self.app_id.is_none(), "github", "set token or app_id, not both")?;
        let is_whole = self.app_id.is_some() == self.private_key.is_some();
        require(is_whole, "github", "an App needs both app_id and private_key")?;
        require(
            (0.0..=1.0).contains(&self.noise_floor),
            "github.noise_floor",
            "expected a share from 0 to 1",
        )?;
        require(self.noise_days > 0, "github.noise_days", "expected at least 1")?;
        require(
            self.remediation_workflow.as_ref().is_none_or(|name| !name.is_empty() && !name.contains('/')),
            "github.remediation_workflow",
            "expected a file name without its folder, such as fix-flaky.yml",
        )
    }
}

/// Matched against `suite::name`. Its first group, or else all that it matches, is the test's base name.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct GroupPattern(pub Regex);

impl TryFrom<String> for GroupPattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        // The lines before the last draw the pattern.
        let cause = |error: regex::Error| error.to_string().lines().last().unwrap_or_default().to_owned();
        Regex::new(&pattern).map(GroupPattern).map_err(cause)
    }
}
