//! Named tokens. Each process keeps a copy of the whole table, so a request costs no query and needs no ClickHouse.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use flakeline_core::access::Grant;
use flakeline_runtime::Context;
use flakeline_store::Token;
use flakeline_store::embedded::random_secret;
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::unauthorized;
use crate::{Rejection, Result};

/// What the audit trail calls the holder of `auth.admin_token`.
pub const ADMIN: &str = "admin";
/// Lets secret scanners know a token.
const PREFIX: &str = "flk_";
/// A revocation reaches every process within about this time.
const REFRESH: Duration = Duration::from_secs(2);
/// Unknown tokens bring the next reading forward, but no closer to the last than this.
const SHORTEST_GAP: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Known {
    copy: watch::Sender<Reading>,
    wanted: Notify,
}

#[derive(Default)]
struct Reading {
    tokens: HashMap<String, Token>,
    /// When the last reading began.
    read_at: Option<Instant>,
    /// Whether that reading failed, so that these are the tokens of an earlier one.
    is_stale: bool,
}

/// A new token, and its hash.
pub fn mint() -> (String, String) {
    let token = format!("{PREFIX}{}", random_secret());
    let hash = digest(&token);
    (token, hash)
}

fn digest(token: &str) -> String {
    hex::encode(openssl::sha::sha256(token.as_bytes()))
}

pub(super) fn hash_of(token: &str) -> Result<String> {
    token.starts_with(PREFIX).then(|| digest(token)).ok_or_else(unknown)
}

fn unknown() -> Rejection {
    unauthorized("this token is not known here")
}

/// Keeps this process's copy up to date until shutdown. A process that takes requests calls it once.
pub fn follow(context: &Context) {
    let (known, store) = (context.shared::<Known>(), context.store.clone());
    tokio::spawn(context.shutdown.clone().run_until_cancelled_owned(async move {
        loop {
            let read_at = Some(Instant::now());
            let tokens = timeout(PATIENCE, store.tokens()).await.ok().and_then(flakeline_store::Result::ok);
            known.copy.send_modify(|copy| {
                if tokens.is_none() && !copy.is_stale {
                    tracing::warn!(
                        "the tokens cannot be read from ClickHouse; those already known stay good"
                    );
                }
                (copy.read_at, copy.is_stale) = (read_at, tokens.is_none());
                if let Some(tokens) = tokens {
                    copy.tokens = tokens.into_iter().collect();
                }
            });
            sleep(SHORTEST_GAP).await;
            _ = timeout(REFRESH - SHORTEST_GAP, known.wanted.notified()).await;
        }
    }));
}

/// Waits until this process's copy has all that was written before now, and says whether it does.
pub async fn catch_up(context: &Context) -> bool {
    let (known, now): (Arc<Known>, _) = (context.shared(), Some(Instant::now()));
    known.wanted.notify_one();
    let mut copy = known.copy.subscribe();
    timeout(PATIENCE, copy.wait_for(|copy| copy.read_at >= now))
        .await
        .is_ok_and(|it| it.is_ok_and(|it| !it.is_stale))
}

pub(super) async fn grant_of(context: &Context, hash: &str) -> Result<Grant> {
    let known = context.shared::<Known>();
    let find = || {
        let copy = known.copy.borrow();
        copy.tokens.get(hash).map(|token| match token {
            token if token.is_live(context.clock.now()) => Ok(token.grant()),
            Token { revoked_at: Some(_), .. } => Err(unauthorized("this token has been revoked")),
            _ => Err(unauthorized("this token has expired")),
        })
    };
    if let Some(found) = find() {
        return found;
    }
    // It may have been made a moment ago, through another process.
    if !catch_up(context).await {
        return Err(Rejection::unavailable("this token cannot be checked until ClickHouse answers"));
    }
    find().unwrap_or_else(|| Err(unknown()))
}
