use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::{Error, require};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Auth {
    /// Unset, the embedded stack generates one and keeps it in the data folder.
    pub admin_token: Option<SecretString>,
}

impl Auth {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let fits_a_header =
            |token: &str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
        require(
            self.admin_token.as_ref().is_none_or(|token| fits_a_header(token.expose_secret())),
            "auth.admin_token",
            "expected ASCII text without spaces, such as the output of `openssl rand -hex 32`",
        )
    }
}
