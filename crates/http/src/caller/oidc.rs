//! Signs people in through OpenID Connect: the authorization code flow, with PKCE.

use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use flakeline_core::Text;
use flakeline_core::access::Grant;
use flakeline_core::id::hash_parts;
use flakeline_core::time::MINUTE;
use flakeline_runtime::Context;
use flakeline_settings::{Oidc, People, is_protected};
use flakeline_store::embedded::random_secret;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::session::{Cookie, Holder, Session};
use super::{forbidden, issuer, unauthorized};
use crate::{Rejection, Result};

pub const CALLBACK: &str = "/sign-in/callback";
const ATTEMPT: Cookie = Cookie { name: "flakeline_sign_in", life: MINUTE.saturating_mul(15) };

/// Ties the provider's answer to the browser that asked.
#[derive(Serialize, Deserialize)]
struct Attempt {
    state: String,
    nonce: String,
    verifier: String,
    next: String,
}

/// The query with which the provider sends a person back.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Answer {
    state: String,
    code: String,
    error: Option<String>,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
}

fn settings(context: &Context) -> Result<(&Oidc, String)> {
    let configured = context.settings.auth.oidc.as_ref().zip(context.settings.http.link(CALLBACK));
    configured.ok_or_else(|| Rejection::not_found("single sign-on is not configured here"))
}

fn provider_failed(problem: impl std::fmt::Display) -> Rejection {
    tracing::warn!("a sign-in failed: {problem}");
    Rejection::new(StatusCode::BAD_GATEWAY, "the identity provider failed; the server's log says why")
}

/// Where to send the browser, and the `Set-Cookie` header that goes with it.
pub async fn begin(context: &Context, next: String) -> Result<(String, String)> {
    let (oidc, callback) = settings(context)?;
    let published = issuer::published(context, &oidc.issuer, |_| true).await?;
    let url = Url::parse(&published.discovery.authorization_endpoint).ok().filter(is_protected);
    let mut url = url.ok_or_else(|| provider_failed("its authorization_endpoint is no https URL"))?;
    let attempt = Attempt { state: random_secret(), nonce: random_secret(), verifier: random_secret(), next };
    let scopes = oidc.scopes.iter().map(String::as_str).filter(|scope| *scope != "openid");
    url.query_pairs_mut().extend_pairs([
        ("response_type", "code"),
        ("client_id", &oidc.client_id),
        ("redirect_uri", &callback),
        ("scope", &["openid"].into_iter().chain(scopes).collect::<Vec<_>>().join(" ")),
        ("state", &attempt.state),
        ("nonce", &attempt.nonce),
        ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(openssl::sha::sha256(attempt.verifier.as_bytes()))),
        ("code_challenge_method", "S256"),
    ]);
    Ok((url.into(), ATTEMPT.seal(context, &attempt)))
}

/// The person's session, and the `next` that [`begin`] was given.
pub async fn finish(context: &Context, headers: &HeaderMap, answer: &Answer) -> Result<(Session, String)> {
    let (oidc, callback) = settings(context)?;
    let attempt = ATTEMPT.open::<Attempt>(context, headers).filter(|attempt| attempt.state == answer.state);
    let attempt =
        attempt.ok_or_else(|| unauthorized("this sign-in began in another browser, or too long ago"))?;
    if let Some(error) = &answer.error {
        return Err(forbidden(format!("the identity provider refused: {error}")));
    }
    let discovery = &issuer::published(context, &oidc.issuer, |_| true).await?.discovery;
    let mut form = vec![
        ("grant_type", "authorization_code"),
        ("code", &answer.code),
        ("redirect_uri", &callback),
        ("code_verifier", &attempt.verifier),
    ];
    let secret = oidc.client_secret.as_ref().map(ExposeSecret::expose_secret);
    let methods = discovery.token_endpoint_auth_methods_supported.as_ref();
    let basic = secret.filter(|_| methods.is_none_or(|all| all.iter().any(|it| it == "client_secret_basic")));
    if basic.is_none() {
        form.push(("client_id", &oidc.client_id));
        form.extend(secret.map(|secret| ("client_secret", secret)));
    }
    let encoded = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
    let tokens = issuer::exchange::<Tokens>(&discovery.token_endpoint, |client, url| match basic {
        Some(secret) => {
            client.post(url).form(&form).basic_auth(encoded(&oidc.client_id), Some(encoded(secret)))
        }
        None => client.post(url).form(&form),
    });
    let id_token = tokens.await.map_err(provider_failed)?.id_token;
    let claims =
        issuer::verify(context, &oidc.issuer, &id_token, |audience| audience == oidc.client_id).await?;
    if claims["nonce"] != attempt.nonce || claims.get("azp").is_some_and(|party| *party != oidc.client_id) {
        return Err(unauthorized("this identity token answers another sign-in"));
    }
    Ok((Session::new(holder(oidc, &claims)?), attempt.next))
}

/// An address counts only once the provider has verified it: with some, anyone may type any.
fn holder(oidc: &Oidc, claims: &Value) -> Result<Holder> {
    let is_verified = claims["email_verified"] == true || claims["email_verified"] == "true";
    let email = claims["email"].as_str().filter(|_| is_verified);
    let domain = email.and_then(|email| Some(email.rsplit_once('@')?.1));
    let lists = |list: &[String], own: Option<&str>| {
        own.is_some_and(|own| list.iter().any(|it| it.eq_ignore_ascii_case(own)))
    };
    let matches = |people: &&People| {
        lists(&people.emails, email)
            || lists(&people.domains, domain)
            || issuer::texts(&claims[&oidc.groups_claim])
                .any(|group| people.groups.iter().any(|it| it == group))
    };
    // The suffix keeps a name that its owner chose apart from verified addresses and from tokens' names.
    let chosen =
        || Some(format!("{} (SSO)", claims["preferred_username"].as_str().or(claims["sub"].as_str())?));
    let name =
        email.map(str::to_owned).or_else(chosen).ok_or_else(|| provider_failed("it names no subject"))?;
    match oidc.people.iter().find(matches) {
        Some(people) => Ok(Holder::Person { name: name.into(), rule: fingerprint(oidc, people) }),
        None => Err(forbidden(format!("{name} has no role here; an admin can add one to auth.oidc.people"))),
    }
}

fn fingerprint(oidc: &Oidc, people: &People) -> u64 {
    hash_parts(&[oidc.issuer.as_bytes(), format!("{people:?}").as_bytes()])
}

/// A session ends when the rule that let it in is changed.
pub(super) fn grant_of(context: &Context, name: &Text, rule: u64) -> Result<Grant> {
    let oidc = context.settings.auth.oidc.as_ref();
    let people = oidc.and_then(|oidc| oidc.people.iter().find(|people| fingerprint(oidc, people) == rule));
    let people = people.ok_or_else(|| unauthorized("the roles have changed; sign in again"))?;
    Ok(Grant { name: name.clone(), role: people.role, repos: people.repos.clone() })
}
