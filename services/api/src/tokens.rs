//! Creates, lists and revokes named tokens. An admin of some repositories manages only the tokens within them.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use flakeline_core::Text;
use flakeline_core::access::Role;
use flakeline_core::time::Time;
use flakeline_core::transition::RULES;
use flakeline_http::{Caller, Id, JsonBody, Rejection, Result, tokens};
use flakeline_runtime::Context;
use flakeline_store::Token;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const MAX_NAME_BYTES: usize = 64;
/// As many as fit in one parameter of a query.
const MAX_REPOS_BYTES: usize = 100_000;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    name: Text,
    role: Role,
    /// Every repository when absent.
    repos: Option<Vec<Text>>,
    expires_at: Option<Time>,
}

#[derive(Serialize, JsonSchema)]
pub struct CreatedToken {
    /// Shown this once.
    secret: String,
    token: Token,
}

#[derive(Serialize, JsonSchema)]
pub struct Identity {
    name: Text,
    role: Role,
    repos: Option<Vec<Text>>,
}

pub async fn whoami(caller: Caller) -> Json<Identity> {
    Json(Identity { name: caller.0.name, role: caller.0.role, repos: caller.0.repos })
}

pub async fn list(State(context): State<Context>, caller: Caller) -> Result<Json<Vec<Token>>> {
    caller.require(Role::Admin)?;
    let tokens = context.store.tokens().await?.into_iter().map(|(_, token)| token);
    Ok(Json(tokens.filter(|token| manages(&caller, token).is_ok()).collect()))
}

pub async fn create(
    State(context): State<Context>,
    caller: Caller,
    JsonBody(NewToken { name, role, repos, expires_at }): JsonBody<NewToken>,
) -> Result<Json<CreatedToken>> {
    let (now, created_by) = (context.clock.now(), caller.0.name.clone());
    let token = Token { name, role, repos, created_at: now, created_by, expires_at, revoked_at: None };
    manages(&caller, &token)?;
    check(&token).map_err(Rejection::bad_request)?;
    if context.store.tokens().await?.iter().any(|(_, other)| other.name == token.name && other.is_live(now)) {
        let message = format!("a token is already named {}; revoke it, or choose another name", token.name);
        return Err(Rejection::new(StatusCode::CONFLICT, message));
    }
    let (secret, hash) = tokens::mint();
    context.store.write_token(&hash, &token).await?;
    tracing::info!("{} created the {role} token {}", token.created_by, token.name);
    Ok(Json(CreatedToken { secret, token }))
}

/// Two tokens share a name if both were created at once, and then both go.
pub async fn revoke(
    State(context): State<Context>,
    caller: Caller,
    Id(name): Id<Text>,
) -> Result<Json<Token>> {
    caller.require(Role::Admin)?;
    let mut named = context.store.tokens().await?;
    named.retain(|(_, token)| token.name == name && manages(&caller, token).is_ok());
    for (hash, token) in named.iter_mut().filter(|(_, token)| token.revoked_at.is_none()) {
        token.revoked_at = Some(context.clock.now());
        context.store.write_token(hash, token).await?;
        tracing::info!("{} revoked the token {name}", caller.0.name);
    }
    tokens::catch_up(&context).await;
    named.pop().map(|(_, token)| Json(token)).ok_or_else(|| Rejection::not_found("no token has this name"))
}

fn manages(caller: &Caller, token: &Token) -> Result<()> {
    caller.require(Role::Admin)?;
    match &token.repos {
        Some(repos) => repos.iter().try_for_each(|repo| caller.require_in(Role::Admin, Some(repo))),
        None => caller.require_in(Role::Admin, None),
    }
}

fn check(Token { name, repos, created_at, expires_at, .. }: &Token) -> std::result::Result<(), String> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if !is_plain || name.len() > MAX_NAME_BYTES {
        return Err(format!(
            "name: expected up to {MAX_NAME_BYTES} letters, digits, dots, dashes or underscores"
        ));
    }
    if [tokens::ADMIN, RULES].iter().any(|taken| name.eq_ignore_ascii_case(taken)) {
        return Err(format!("name: {name} is taken in the audit trail"));
    }
    if let Some(repos) = repos {
        if repos.is_empty()
            || repos.iter().any(|repo| repo.is_empty() || repo.trim() != repo || repo.contains('*'))
        {
            return Err("repos: expected exact names such as acme/shop, or null for all".to_owned());
        }
        if repos.iter().map(|repo| repo.len() + 4).sum::<usize>() > MAX_REPOS_BYTES {
            return Err(format!("repos: must be at most {MAX_REPOS_BYTES} bytes in all"));
        }
    }
    if expires_at.is_some_and(|expiry| expiry <= *created_at) {
        return Err("expires_at: must be in the future".to_owned());
    }
    Ok(())
}
