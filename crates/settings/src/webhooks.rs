use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flakeline_core::Text;
use flakeline_core::policy::Patterns;
use flakeline_core::transition::Kind;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::http::check_secret_url;
use crate::{Error, require};

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: SecretString,
    /// Signs each request: `whsec_` and Base64, or any other text as it stands.
    pub secret: SecretString,
    /// `failure`, and kinds of transition. Every event when empty.
    #[serde(default)]
    pub events: Vec<Text>,
    /// Every repository when absent.
    pub repos: Option<Patterns>,
}

impl Webhook {
    /// Empty only for a secret that the check refuses.
    pub fn key(&self) -> Vec<u8> {
        let secret = self.secret.expose_secret();
        match secret.strip_prefix("whsec_") {
            Some(encoded) => BASE64_STANDARD.decode(encoded).unwrap_or_default(),
            None => secret.into(),
        }
    }

    pub(crate) fn check(&self, name: &str) -> Result<(), Error> {
        check_secret_url(&format!("webhooks.{name}.url"), &self.url)?;
        let expected = "expected whsec_ and then Base64, or other text that is not empty";
        require(!self.key().is_empty(), &format!("webhooks.{name}.secret"), expected)?;
        self.events.iter().filter(|event| *event != "failure").try_for_each(|event| {
            let unknown = |error| Error::at(&format!("webhooks.{name}.events"), format!("{error}, failure"));
            event.parse::<Kind>().map(drop).map_err(unknown)
        })
    }
}
