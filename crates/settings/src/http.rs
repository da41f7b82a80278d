use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use crate::{Error, require};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    /// Host and port. Port 0 takes any free one.
    pub listen: String,
    /// Where people reach the pages, for links. A server that serves them defaults it to its own address.
    pub public_url: Option<String>,
}

impl Default for Http {
    fn default() -> Self {
        Http { listen: "127.0.0.1:7680".to_owned(), public_url: None }
    }
}

impl Http {
    /// The public address of `path`, which starts with a slash.
    pub fn link(&self, path: &str) -> Option<String> {
        self.public_url.as_ref().map(|base| format!("{}{path}", base.trim_end_matches('/')))
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        let whole = self
            .listen
            .rsplit_once(':')
            .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok());
        require(whole, "http.listen", "expected a host and a port, such as 0.0.0.0:7680")?;
        self.public_url.as_deref().map_or(Ok(()), |url| check_url("http.public_url", url))
    }
}

/// An address that is itself a credential.
pub(crate) fn check_secret_url(key: &str, secret: &SecretString) -> Result<(), Error> {
    parse_url(key, secret.expose_secret()).map(drop)
}

/// A secret that is sent in a header.
pub(crate) fn check_token(key: &str, token: Option<&SecretString>) -> Result<(), Error> {
    let fits = |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    require(token.is_none_or(|it| fits(it.expose_secret())), key, "expected ASCII text without spaces")
}

fn parse_url(key: &str, text: &str) -> Result<Url, Error> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::at(key, "expected a URL that starts with http:// or https://"))
}

/// An address that is safe to print: it carries no credentials.
pub(crate) fn check_url(key: &str, text: &str) -> Result<(), Error> {
    let url = parse_url(key, text)?;
    let bare = url.username().is_empty() && url.password().is_none() && url.query().is_none();
    require(bare, key, "expected a URL without a user, password or query")
}
