//! Verifies the tokens that an OpenID issuer signs, with the keys that it publishes.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use flakeline_core::time::{HOUR, MINUTE, Time};
use flakeline_runtime::Context;
use flakeline_settings::is_protected;
use openssl::bn::BigNum;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Public};
use openssl::rsa::Rsa;
use openssl::sign::Verifier;
use reqwest::{Client, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::unauthorized;
use crate::{Rejection, Result};

/// How far the issuer's clock may be from ours.
const SKEW: Duration = MINUTE;
const KEPT_FOR: Duration = HOUR;
/// Tokens with unknown keys make us ask the issuer no more often than this.
const SHORTEST_GAP: Duration = Duration::from_secs(10);
/// Two requests fit in the 10 seconds that a client gives the gate.
const PATIENCE: Duration = Duration::from_secs(4);
const MAX_ANSWER_BYTES: usize = 1 << 20;
const MIN_KEY_BITS: u32 = 2048;

/// What an issuer publishes.
pub struct Published {
    pub discovery: Discovery,
    keys: Vec<(Option<String>, PKey<Public>)>,
}

#[derive(Deserialize)]
pub struct Discovery {
    issuer: String,
    jwks_uri: String,
    #[serde(default)]
    pub authorization_endpoint: String,
    #[serde(default)]
    pub token_endpoint: String,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Value>,
}

#[derive(Deserialize)]
struct Header {
    alg: String,
    kid: Option<String>,
    crit: Option<Value>,
}

/// By the addresses in the configuration. A token never chooses whom we ask.
#[derive(Default)]
struct Issuers(Mutex<HashMap<String, Arc<Cache>>>);

#[derive(Default)]
struct Cache {
    published: Mutex<Option<(Time, Arc<Published>)>>,
    /// Locked while the issuer is being asked.
    asked_at: tokio::sync::Mutex<Option<Time>>,
}

pub fn is_jwt(token: &str) -> bool {
    token.split('.').count() == 3
}

/// Asks the issuer only if what is known is old or does not `suffice`. If it is down, what is known stands.
pub async fn published(
    context: &Context,
    issuer: &str,
    suffices: impl Fn(&Published) -> bool,
) -> Result<Arc<Published>> {
    let issuers = context.shared::<Issuers>();
    let cache = Arc::clone(
        issuers.0.lock().unwrap_or_else(PoisonError::into_inner).entry(issuer.into()).or_default(),
    );
    let known = || cache.published.lock().unwrap_or_else(PoisonError::into_inner).clone();
    let now = context.clock.now();
    let mut asked_at = match known().filter(|(_, published)| suffices(published)) {
        Some((at, published)) => match cache.asked_at.try_lock() {
            Ok(asked_at) if now.since(at) >= KEPT_FOR => asked_at,
            _ => return Ok(published),
        },
        None => cache.asked_at.lock().await,
    };
    if asked_at.is_none_or(|at| now.since(at) >= SHORTEST_GAP) {
        *asked_at = Some(now);
        match ask(issuer).await {
            Ok(new) => {
                *cache.published.lock().unwrap_or_else(PoisonError::into_inner) = Some((now, new.into()))
            }
            Err(problem) => tracing::warn!("the keys of {issuer} cannot be read: {problem}"),
        }
    }
    let unreachable =
        || Rejection::unavailable(format!("{issuer} did not give its keys; the server's log says why"));
    known().map(|(_, published)| published).ok_or_else(unreachable)
}

async fn ask(issuer: &str) -> std::result::Result<Published, String> {
    let address = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
    let discovery: Discovery = exchange(&address, Client::get).await?;
    if discovery.issuer != issuer {
        return Err(format!("it calls itself {:?}, so the configuration must too", discovery.issuer));
    }
    let set: KeySet = exchange(&discovery.jwks_uri, Client::get).await?;
    Ok(Published { discovery, keys: set.keys.iter().filter_map(signing_key).collect() })
}

/// A request to one of an issuer's endpoints, and its JSON answer.
pub async fn exchange<T: DeserializeOwned>(
    address: &str,
    request: impl FnOnce(&Client, Url) -> RequestBuilder,
) -> std::result::Result<T, String> {
    let url = Url::parse(address).ok().filter(is_protected).ok_or(format!("{address:?} is no https URL"))?;
    let failed = |error: reqwest::Error| format!("{:#}", anyhow::Error::new(error));
    let client = Client::builder().timeout(PATIENCE).redirect(reqwest::redirect::Policy::none());
    let client = if url.scheme() == "https" { client } else { client.no_proxy() };
    let client =
        client.user_agent(concat!("flakeline/", env!("CARGO_PKG_VERSION"))).build().map_err(failed)?;
    let (mut answer, mut body) = (request(&client, url).send().await.map_err(failed)?, Vec::new());
    while let Some(chunk) = answer.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(format!("the answer of {address} is too long"));
        }
    }
    if !answer.status().is_success() {
        let code = serde_json::from_slice::<Value>(&body).unwrap_or_default()["error"].clone();
        return Err(format!("{address} answered {}, error {code}", answer.status()));
    }
    serde_json::from_slice(&body)
        .map_err(|_| format!("{address} does not answer as OpenID Connect specifies"))
}

fn signing_key(key: &Value) -> Option<(Option<String>, PKey<Public>)> {
    let number = |name| BigNum::from_slice(&decode(key.get(name)?.as_str()?.trim_end_matches('='))?).ok();
    let public = PKey::from_rsa(Rsa::from_public_components(number("n")?, number("e")?).ok()?).ok()?;
    let signs = key["kty"] == "RSA" && key.get("use").is_none_or(|it| it == "sig");
    (signs && public.bits() >= MIN_KEY_BITS).then(|| (key["kid"].as_str().map(str::to_owned), public))
}

fn decode(part: &str) -> Option<Vec<u8>> {
    BASE64_URL_SAFE_NO_PAD.decode(part).ok()
}

fn parse(token: &str) -> Option<(Header, Value, &str, Vec<u8>)> {
    let (signed, signature) = token.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let header = serde_json::from_slice(&decode(header)?).ok()?;
    Some((header, serde_json::from_slice(&decode(claims)?).ok()?, signed, decode(signature)?))
}

/// The claims of a current token that `issuer` signed for an audience that is ours.
pub async fn verify(
    context: &Context,
    issuer: &str,
    token: &str,
    is_ours: impl Fn(&str) -> bool,
) -> Result<Value> {
    let refuse = |why: &str| Err(unauthorized(format!("this identity token {why}")));
    let Some((header, claims, signed, signature)) = parse(token) else { return refuse("is malformed") };
    if header.alg != "RS256" || header.crit.is_some() {
        return refuse("must be signed with plain RS256");
    }
    if claims["iss"] != issuer {
        return refuse(&format!("is not from {issuer}"));
    }
    let is_named = |id: &Option<String>| header.kid.is_none() || *id == header.kid;
    let published = published(context, issuer, |it| it.keys.iter().any(|(id, _)| is_named(id))).await?;
    let verifies =
        |key| Verifier::new(MessageDigest::sha256(), key)?.verify_oneshot(&signature, signed.as_bytes());
    if !published.keys.iter().any(|(id, key)| is_named(id) && verifies(key).unwrap_or(false)) {
        return refuse("is not signed by its issuer");
    }
    let (now, time) =
        (context.clock.now(), |name| claims[name].as_f64().map(|it| Time((it * 1000.0) as i64)));
    if time("exp").is_none_or(|expiry| expiry + SKEW <= now) || time("nbf").is_some_and(|it| now + SKEW < it)
    {
        return refuse("has expired, or is not valid yet");
    }
    if !texts(&claims["aud"]).any(is_ours) {
        return refuse(&format!("is meant for {}, which is not this server", claims["aud"]));
    }
    Ok(claims)
}

/// The values of a claim that is a text or a list of them.
pub fn texts(claim: &Value) -> impl Iterator<Item = &str> {
    claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice).iter().filter_map(Value::as_str)
}
