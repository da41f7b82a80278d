//! Named tokens, by their hashes.

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::access::{Grant, Role};
use flakeline_core::time::Time;
use serde::{Deserialize, Serialize};

use crate::{Result, Store};

/// All that is kept of a token, apart from its hash.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Token {
    pub name: Text,
    pub role: Role,
    /// None for every repository.
    pub repos: Option<Vec<Text>>,
    pub created_at: Time,
    pub created_by: Text,
    pub expires_at: Option<Time>,
    pub revoked_at: Option<Time>,
}

impl Token {
    pub fn is_live(&self, now: Time) -> bool {
        self.revoked_at.is_none() && self.expires_at.is_none_or(|expiry| now < expiry)
    }

    pub fn grant(&self) -> Grant {
        Grant { name: self.name.clone(), role: self.role, repos: self.repos.clone() }
    }
}

#[derive(Row, Serialize, Deserialize)]
struct TokenRow {
    hash: String,
    name: Text,
    role: Text,
    repos: Vec<Text>,
    created_at: Time,
    created_by: Text,
    expires_at: Option<Time>,
    revoked_at: Option<Time>,
    revoked: u8,
}

impl Store {
    /// Adds a token, or records its revocation.
    pub async fn write_token(&self, hash: &str, token: &Token) -> Result<()> {
        let Token { name, role, repos, created_at, created_by, expires_at, revoked_at } = token.clone();
        let row = TokenRow {
            hash: hash.to_owned(),
            name,
            role: role.name().into(),
            repos: repos.unwrap_or_default(),
            created_at,
            created_by,
            expires_at,
            revoked_at,
            revoked: revoked_at.is_some().into(),
        };
        self.insert_rows("tokens", &[row]).await
    }

    /// Every token with its hash, by name. One with a role that this version does not know is left out.
    pub async fn tokens(&self) -> Result<Vec<(String, Token)>> {
        let query = self.query("SELECT * FROM tokens FINAL ORDER BY name, created_at");
        let token = |row: TokenRow| {
            let TokenRow { hash, name, role, repos, created_at, created_by, expires_at, revoked_at, .. } =
                row;
            let (role, repos) = (role.parse().ok()?, (!repos.is_empty()).then_some(repos));
            Some((hash, Token { name, role, repos, created_at, created_by, expires_at, revoked_at }))
        };
        Ok(query.fetch_all().await?.into_iter().filter_map(token).collect())
    }
}
