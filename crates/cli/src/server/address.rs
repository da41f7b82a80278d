//! Where the server is, and the token to show it.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use url::{Host, Url};

use crate::env::Env;

const DEFAULT_URL: &str = "http://127.0.0.1:7680";

pub struct Address {
    pub url: Url,
    pub token: Option<String>,
    /// The embedded server's file that the token came from, if it did.
    pub token_file: Option<PathBuf>,
}

impl Address {
    pub fn find(env: &Env) -> anyhow::Result<Address> {
        let named = env.get("FLAKELINE_DATA_DIR").map(PathBuf::from);
        let data_dir = named.or_else(|| Some(dirs::data_local_dir()?.join("flakeline")));
        let embedded = data_dir.as_deref().and_then(embedded_url);
        let url = match env.get("FLAKELINE_URL") {
            Some(text) => parse_url(text)?,
            None => embedded.clone().map_or_else(|| parse_url(DEFAULT_URL), Ok)?,
        };
        let mut address = Address { url, token: env.first(&["FLAKELINE_TOKEN"]), token_file: None };
        // A forwarded port is local too, so only the embedded server's own address is shown its token.
        let is_embedded = embedded.is_some_and(|own| origin(&own) == origin(&address.url));
        if address.token.is_none() && is_embedded {
            let file = data_dir.unwrap_or_default().join("admin-token");
            address.token = std::fs::read_to_string(&file).ok().map(|text| text.trim().to_owned());
            address.token_file = address.token.is_some().then_some(file);
        }
        let is_plain = address.token.iter().all(|token| token.bytes().all(|byte| byte.is_ascii_graphic()));
        ensure!(is_plain, "FLAKELINE_TOKEN holds a blank or another character that no token has");
        Ok(address)
    }

    pub fn is_local(&self) -> bool {
        is_loopback(&self.url)
    }
}

/// Where the embedded server says that it listens, while it does.
fn embedded_url(data_dir: &Path) -> Option<Url> {
    parse_url(std::fs::read_to_string(data_dir.join("url")).ok()?.trim()).ok().filter(is_loopback)
}

/// The text is never quoted back, since it may hold a password.
fn parse_url(text: &str) -> anyhow::Result<Url> {
    let url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.context("FLAKELINE_URL must be an address that starts with http:// or https://")?;
    let is_bare = url.username().is_empty() && url.password().is_none() && url.query().is_none();
    ensure!(is_bare, "FLAKELINE_URL must hold no user, password or query: use FLAKELINE_TOKEN");
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

fn origin(url: &Url) -> String {
    url.origin().ascii_serialization().replace("//localhost:", "//127.0.0.1:")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_embedded_token_goes_only_to_the_embedded_server() {
        let data = tempfile::tempdir().unwrap();
        std::fs::write(data.path().join("url"), "http://127.0.0.1:7001\n").unwrap();
        std::fs::write(data.path().join("admin-token"), "local\n").unwrap();
        let token = |url: &str, given: &str| {
            let data = data.path().to_str().unwrap();
            let env = [("FLAKELINE_DATA_DIR", data), ("FLAKELINE_URL", url), ("FLAKELINE_TOKEN", given)];
            Address::find(&env.into_iter().collect()).unwrap().token
        };
        assert_eq!(token("", "").as_deref(), Some("local"));
        assert_eq!(token("http://localhost:7001/", "").as_deref(), Some("local"));
        assert_eq!(token("", "given").as_deref(), Some("given"));
        assert_eq!([token("http://127.0.0.1:7002", ""), token("http://ci.example:7001", "")], [None, None]);
    }

    #[test]
    fn a_bad_address_is_not_quoted() {
        for text in ["ci.example:7680/hunter2", "https://ci:hunter2@ci.example"] {
            assert!(!format!("{:#}", parse_url(text).unwrap_err()).contains("hunter2"));
        }
    }
}
