use flakeline_core::Text;
use flakeline_core::access::Role;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use crate::http::{Http, check_url};
use crate::{Error, require};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// Unset, the embedded stack generates one and keeps it in the data folder.
    pub admin_token: Option<SecretString>,
    /// How many requests one token may make of one process in a second.
    pub max_rate: u32,
    /// How many requests one token may have open with one process.
    pub max_in_flight: u32,
    /// Lets GitHub Actions jobs upload and gate with no stored secret.
    pub github_actions: Option<GitHubActions>,
    /// Lets people sign in to the pages through OpenID Connect.
    pub oidc: Option<Oidc>,
}

impl Default for Auth {
    fn default() -> Self {
        Auth { admin_token: None, max_rate: 10_000, max_in_flight: 512, github_actions: None, oidc: None }
    }
}

/// Trust goes by id, since a name that is given up can be taken by anyone.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GitHubActions {
    /// Organizations and users, all of whose repositories are trusted.
    pub owner_ids: Vec<u64>,
    /// Single repositories that are trusted.
    pub repository_ids: Vec<u64>,
    /// Addresses that jobs use as `FLAKELINE_URL`, beside `http.public_url`.
    pub audiences: Vec<String>,
    /// For Enterprise Server, `https://HOST/_services/token`.
    pub issuer: String,
}

impl Default for GitHubActions {
    fn default() -> Self {
        GitHubActions {
            owner_ids: Vec::new(),
            repository_ids: Vec::new(),
            audiences: Vec::new(),
            issuer: "https://token.actions.githubusercontent.com".to_owned(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Oidc {
    /// Exactly as the provider's tokens spell it.
    pub issuer: String,
    /// This server's id at the provider.
    pub client_id: String,
    /// Unset for a public client.
    pub client_secret: Option<SecretString>,
    /// Asked for beside `openid`.
    pub scopes: Vec<String>,
    /// The claim of the ID token that lists a person's groups.
    pub groups_claim: String,
    /// The first that matches a person decides. Anyone else is refused.
    pub people: Vec<People>,
}

impl Default for Oidc {
    fn default() -> Self {
        Oidc {
            issuer: String::new(),
            client_id: String::new(),
            client_secret: None,
            scopes: vec!["email".to_owned(), "profile".to_owned()],
            groups_claim: "groups".to_owned(),
            people: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct People {
    /// `read`, `operate` or `admin`.
    pub role: Role,
    /// Every repository when absent.
    pub repos: Option<Vec<Text>>,
    /// Addresses that the provider has verified.
    #[serde(default)]
    pub emails: Vec<String>,
    /// Domains of such addresses.
    #[serde(default)]
    pub domains: Vec<String>,
    /// Values of the groups claim.
    #[serde(default)]
    pub groups: Vec<String>,
}

impl Auth {
    pub(crate) fn check(&self, http: &Http) -> Result<(), Error> {
        let fits_a_header =
            |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        require(
            self.admin_token.as_ref().is_none_or(|token| fits_a_header(token.expose_secret())),
            "auth.admin_token",
            "expected ASCII text without spaces, such as the output of `openssl rand -hex 32`",
        )?;
        require(self.max_rate > 0, "auth.max_rate", "must be at least 1")?;
        require(self.max_in_flight > 0, "auth.max_in_flight", "must be at least 1")?;
        self.github_actions.iter().try_for_each(|it| it.check(http))?;
        self.oidc.iter().try_for_each(|it| it.check(http))
    }
}

impl GitHubActions {
    fn check(&self, http: &Http) -> Result<(), Error> {
        check_issuer("auth.github_actions.issuer", &self.issuer)?;
        let trusts_some = !self.owner_ids.is_empty() || !self.repository_ids.is_empty();
        require(
            trusts_some,
            "auth.github_actions",
            "set owner_ids or repository_ids, to say who is trusted",
        )?;
        let has_audience = http.public_url.is_some() || !self.audiences.is_empty();
        require(has_audience, "auth.github_actions", "set http.public_url, or audiences, to the server's URL")
    }
}

impl Oidc {
    fn check(&self, http: &Http) -> Result<(), Error> {
        check_issuer("auth.oidc.issuer", &self.issuer)?;
        require(!self.client_id.is_empty(), "auth.oidc.client_id", "must be set")?;
        require(http.public_url.is_some(), "auth.oidc", "set http.public_url, to which people come back")?;
        require(!self.people.is_empty(), "auth.oidc.people", "must say who may sign in")?;
        self.people.iter().try_for_each(|People { role, emails, domains, groups, .. }| {
            require(*role != Role::Upload, "auth.oidc.people.role", "expected read, operate or admin")?;
            let names_some = [emails, domains, groups].iter().any(|list| !list.is_empty());
            require(names_some, "auth.oidc.people", "each needs emails, domains or groups")
        })
    }
}

/// Whether nobody on the network can read or forge what is exchanged with this address.
pub fn is_protected(url: &Url) -> bool {
    url.scheme() == "https" || matches!(url.host_str(), Some("127.0.0.1" | "[::1]" | "localhost"))
}

fn check_issuer(key: &str, issuer: &str) -> Result<(), Error> {
    check_url(key, issuer)?;
    require(Url::parse(issuer).is_ok_and(|url| is_protected(&url)), key, "must start with https://")
}
