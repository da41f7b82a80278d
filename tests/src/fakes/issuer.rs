//! An OpenID issuer: GitHub's for Actions jobs, and a company's for people.

use std::collections::HashMap;
use std::time::SystemTime;

use axum::response::{IntoResponse, Redirect, Response};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use flakeline_core::time::Time;
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::rsa::Rsa;
use openssl::sign::Signer;
use serde_json::{Value, json};
use url::Url;

use super::server::{Fake, Request, Service, json};

pub const CLIENT_ID: &str = "flakeline";
pub const CLIENT_SECRET: &str = "client-secret";
pub const REQUEST_TOKEN: &str = "the-jobs-request-token";

pub type Issuer = Fake<State>;

#[derive(Debug)]
pub struct State {
    url: String,
    key: PKey<Private>,
    key_id: u32,
    /// Of the job or the person that asks next.
    pub claims: Value,
    /// How often its keys were fetched.
    pub fetches: usize,
    /// The query of each sign-in whose code is unused.
    codes: HashMap<String, HashMap<String, String>>,
}

fn new_key() -> PKey<Private> {
    Rsa::generate(2048).and_then(PKey::from_rsa).expect("a key")
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

impl Issuer {
    pub fn start() -> Issuer {
        let (key, claims, codes) = (new_key(), json!({}), HashMap::new());
        Fake::serve(|url| State { url: url.to_owned(), key, key_id: 1, claims, fetches: 0, codes })
    }

    /// The variables of a job that has the permission `id-token: write`.
    pub fn job_variables(&self) -> [(&'static str, String); 2] {
        [
            ("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/idtoken?api-version=2.0", self.url())),
            ("ACTIONS_ID_TOKEN_REQUEST_TOKEN", REQUEST_TOKEN.to_owned()),
        ]
    }
}

impl State {
    pub fn rotate_key(&mut self) {
        (self.key, self.key_id) = (new_key(), self.key_id + 1);
    }

    /// A token that is good for five minutes, unless its claims or `more` say otherwise.
    pub fn sign(&self, more: &Value) -> String {
        let now = Time::from(SystemTime::now()).0 / 1000;
        let mut claims = json!({"iss": self.url, "sub": "subject", "iat": now, "nbf": now, "exp": now + 300});
        for (name, value) in [more, &self.claims].into_iter().rev().flat_map(Value::as_object).flatten() {
            claims[name] = value.clone();
        }
        let header = json!({"alg": "RS256", "typ": "JWT", "kid": self.key_id.to_string()});
        let signed = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        let signer = Signer::new(MessageDigest::sha256(), &self.key);
        let signature = signer.and_then(|mut it| it.sign_oneshot_to_vec(signed.as_bytes()));
        format!("{signed}.{}", encode(signature.expect("a signature")))
    }

    fn authorize(&mut self, request: &Request) -> Response {
        let expected =
            [("response_type", "code"), ("client_id", CLIENT_ID), ("code_challenge_method", "S256")];
        let is_openid = request.param("scope").split(' ').any(|scope| scope == "openid");
        if !is_openid || expected.iter().any(|(name, value)| request.param(name) != *value) {
            return json(400, json!({"error": "invalid_request"}));
        }
        let code = fastrand::u64(..).to_string();
        let answer = [("code", &*code), ("state", request.param("state"))];
        let back = Url::parse_with_params(request.param("redirect_uri"), answer).expect("a URL");
        self.codes.insert(code, request.query.clone());
        Redirect::to(back.as_str()).into_response()
    }

    fn redeem(&mut self, request: &Request) -> Option<Value> {
        let form: HashMap<_, _> = url::form_urlencoded::parse(&request.body).collect();
        let asked = self.codes.remove(&**form.get("code")?)?;
        let client = format!("Basic {}", BASE64_STANDARD.encode(format!("{CLIENT_ID}:{CLIENT_SECRET}")));
        let is_right = request.header("authorization") == client
            && form.get("grant_type")? == "authorization_code"
            && *form.get("redirect_uri")? == asked["redirect_uri"]
            && encode(openssl::sha::sha256(form.get("code_verifier")?.as_bytes())) == asked["code_challenge"];
        let id_token = self.sign(&json!({"aud": CLIENT_ID, "nonce": asked["nonce"]}));
        is_right.then(|| json!({"token_type": "Bearer", "access_token": "unused", "id_token": id_token}))
    }
}

impl Service for State {
    fn answer(&mut self, request: &Request) -> Option<Response> {
        let url = &self.url;
        let body = match request.path.as_str() {
            "/.well-known/openid-configuration" => json!({
                "issuer": url,
                "jwks_uri": format!("{url}/keys"),
                "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
            }),
            "/keys" => {
                self.fetches += 1;
                let rsa = self.key.rsa().expect("an RSA key");
                let (n, e, kid) =
                    (encode(rsa.n().to_vec()), encode(rsa.e().to_vec()), self.key_id.to_string());
                json!({"keys": [{"kty": "RSA", "use": "sig", "alg": "RS256", "kid": kid, "n": n, "e": e}]})
            }
            "/idtoken" if request.bearer() == REQUEST_TOKEN => {
                json!({"value": self.sign(&json!({"aud": request.param("audience")}))})
            }
            "/authorize" => return Some(self.authorize(request)),
            "/token" => match self.redeem(request) {
                Some(tokens) => tokens,
                None => return Some(json(400, json!({"error": "invalid_grant"}))),
            },
            _ => return Some(json(401, json!({"error": "unauthorized"}))),
        };
        Some(json(200, body))
    }
}
