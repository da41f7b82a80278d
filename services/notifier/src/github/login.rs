//! The token for a repository: the configured one, or an App's for its installation there.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use flakeline_core::Text;
use flakeline_core::time::Time;
use flakeline_settings::GitHub;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;

pub enum Login {
    Token(SecretString),
    App(App),
}

pub struct App {
    id: Text,
    key: PKey<Private>,
}

impl Login {
    /// None if the settings give neither.
    pub fn new(settings: &GitHub) -> anyhow::Result<Option<Login>> {
        let Some((id, pem)) = settings.app_id.clone().zip(settings.private_key.as_ref()) else {
            return Ok(settings.token.clone().map(Login::Token));
        };
        let key = PKey::private_key_from_pem_passphrase(pem.expose_secret().as_bytes(), b"");
        let key = key.map_err(|_| anyhow::anyhow!("github.private_key: expected the App's key, as PEM"))?;
        Ok(Some(Login::App(App { id, key })))
    }
}

impl App {
    /// A JSON Web Token, dated a minute back against drift, and within GitHub's ten minutes.
    pub fn token(&self, now: Time) -> Result<SecretString, ErrorStack> {
        let now = now.0 / 1000;
        let parts = [
            json!({"alg": "RS256", "typ": "JWT"}),
            json!({"iat": now - 60, "exp": now + 480, "iss": self.id}),
        ];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature = openssl::sign::Signer::new(MessageDigest::sha256(), &self.key)?
            .sign_oneshot_to_vec(signed.as_bytes())?;
        Ok(format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature)).into())
    }
}
