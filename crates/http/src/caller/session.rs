//! A browser's session: a signed cookie that names a credential, whose rights are looked up at each request.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, header};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use flakeline_core::Text;
use flakeline_core::access::Role;
use flakeline_core::time::{HOUR, Time};
use flakeline_runtime::Context;
use flakeline_store::embedded::random_secret;
use hmac::{Hmac, KeyInit, Mac};
use openssl::hash::MessageDigest;
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use subtle::ConstantTimeEq;

use super::{Caller, admin, is_admin_token, oidc, tokens, unauthorized};
use crate::Result;

const SESSION: Cookie = Cookie { name: "flakeline_session", life: HOUR.saturating_mul(12) };
const LINK_LIFE: Duration = HOUR;
/// Whoever has a cookie can test guesses at the admin token against it, so each guess is made dear.
const KEY_ROUNDS: usize = 100_000;

#[derive(Serialize, Deserialize)]
pub struct Session {
    holder: Holder,
    /// Every form carries it, and no other site can read it.
    pub form_key: String,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Holder {
    Admin,
    Link,
    Token { hash: String },
    Person { name: Text, rule: u64 },
}

impl Session {
    pub(super) fn new(holder: Holder) -> Session {
        Session { holder, form_key: random_secret() }
    }

    pub async fn for_token(context: &Context, token: &str) -> Result<Session> {
        let is_admin = is_admin_token(context, token);
        let session = Session::new(if is_admin {
            Holder::Admin
        } else {
            Holder::Token { hash: tokens::hash_of(token)? }
        });
        session.caller(context).await?.require(Role::Read)?;
        Ok(session)
    }

    pub fn for_link(context: &Context, code: &str) -> Result<Session> {
        let links = context.shared::<Links>();
        let mut links = links.0.lock().unwrap_or_else(PoisonError::into_inner);
        match links.remove_entry(&openssl::sha::sha256(code.as_bytes())) {
            Some((hash, link @ (Uses::Many, _))) => _ = links.insert(hash, link),
            Some((_, (Uses::One, made))) if made.elapsed() < LINK_LIFE => {}
            _ => return Err(unauthorized("this link has been used, or is too old; sign in with a token")),
        }
        Ok(Session::new(Holder::Link))
    }

    pub fn of(context: &Context, headers: &HeaderMap) -> Option<Session> {
        SESSION.open(context, headers)
    }

    pub async fn caller(&self, context: &Context) -> Result<Caller> {
        let grant = match &self.holder {
            Holder::Admin => admin(Role::Admin),
            Holder::Link => admin(Role::Operate),
            Holder::Token { hash } => tokens::grant_of(context, hash).await?,
            Holder::Person { name, rule } => oidc::grant_of(context, name, *rule)?,
        };
        Caller::admit(context, grant, None)
    }

    pub fn made_form(&self, form_key: &str) -> bool {
        self.form_key.as_bytes().ct_eq(form_key.as_bytes()).into()
    }

    /// The `Set-Cookie` header that begins it.
    pub fn begin(&self, context: &Context) -> String {
        SESSION.seal(context, self)
    }

    /// The `Set-Cookie` header that ends a session.
    pub fn end(context: &Context) -> String {
        SESSION.clear(context)
    }
}

/// How long a sign-in link is good.
#[derive(Clone, Copy)]
pub enum Uses {
    /// Once, within an hour.
    One,
    /// Until this process ends. For data that is no secret, such as the demo's.
    Many,
}

#[derive(Default)]
struct Links(Mutex<HashMap<[u8; 32], (Uses, Instant)>>);

/// A link that signs a browser in to this process, at `url`, with the role `operate`. It holds no token.
pub fn sign_in_link(context: &Context, url: &str, uses: Uses) -> String {
    let (code, links) = (&random_secret()[..32], context.shared::<Links>());
    let hash = openssl::sha::sha256(code.as_bytes());
    links.0.lock().unwrap_or_else(PoisonError::into_inner).insert(hash, (uses, Instant::now()));
    format!("{}/sign-in/link?code={code}", url.trim_end_matches('/'))
}

/// A cookie that its holder can read and cannot change.
pub(super) struct Cookie {
    pub name: &'static str,
    pub life: Duration,
}

/// Derived from the admin token, which all replicas share. Changing that ends every session.
#[derive(Default)]
struct Key(OnceLock<[u8; 32]>);

impl Cookie {
    pub fn seal(&self, context: &Context, value: &impl Serialize) -> String {
        let content = serde_json::to_vec(&(context.clock.now() + self.life, value)).expect("valid JSON");
        let signature = self.signer(context, &content).finalize().into_bytes();
        let [content, signature] = [&content[..], &signature[..]].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it));
        self.header(context, &format!("{content}.{signature}"), self.life)
    }

    pub fn clear(&self, context: &Context) -> String {
        self.header(context, "", Duration::ZERO)
    }

    pub fn open<T: DeserializeOwned>(&self, context: &Context, headers: &HeaderMap) -> Option<T> {
        let name = self.full_name(context);
        let cookies =
            headers.get_all(header::COOKIE).iter().flat_map(|it| it.as_bytes().split(|&byte| byte == b';'));
        cookies
            .filter_map(|it| str::from_utf8(it).ok()?.trim().strip_prefix(&name)?.strip_prefix('='))
            .find_map(|value| {
                let (content, signature) = value.split_once('.')?;
                let content = BASE64_URL_SAFE_NO_PAD.decode(content).ok()?;
                self.signer(context, &content)
                    .verify_slice(&BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?)
                    .ok()?;
                let (until, value): (Time, T) = serde_json::from_slice(&content).ok()?;
                (context.clock.now() < until).then_some(value)
            })
    }

    fn signer(&self, context: &Context, content: &[u8]) -> Hmac<Sha256> {
        let derive = || {
            let secret = context.admin_token().map_or_else(random_secret, |it| it.expose_secret().to_owned());
            let (mut key, digest) = ([0; 32], MessageDigest::sha256());
            openssl::pkcs5::pbkdf2_hmac(
                secret.as_bytes(),
                b"flakeline cookies",
                KEY_ROUNDS,
                digest,
                &mut key,
            )
            .expect("OpenSSL has SHA-256");
            key
        };
        let key = *context.shared::<Key>().0.get_or_init(derive);
        let signer = Hmac::<Sha256>::new_from_slice(&key).expect("a key may have any length");
        signer.chain_update(self.name).chain_update(content)
    }

    /// The prefix keeps other hosts of the same site from planting one.
    fn full_name(&self, context: &Context) -> String {
        format!("{}{}", if is_secure(context) { "__Host-" } else { "" }, self.name)
    }

    /// Lax, so that a link from Slack or CI arrives signed in.
    fn header(&self, context: &Context, value: &str, life: Duration) -> String {
        let (name, secure) = (self.full_name(context), if is_secure(context) { "; Secure" } else { "" });
        format!("{name}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", life.as_secs())
    }
}

fn is_secure(context: &Context) -> bool {
    context.settings.http.public_url.as_ref().is_some_and(|url| url.starts_with("https:"))
}
