//! The server's HTTP API, with retries.

mod address;
mod error;
mod identity;
mod queries;
#[cfg(test)]
mod tests;
mod uploads;

use std::io::{self, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use backon::{BackoffBuilder, ExponentialBuilder};
use flakeline_core::api::Problem;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request, Response};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};
use url::Url;

use self::address::Address;
pub use self::error::ServerError;
use self::identity::Identity;
pub use self::uploads::Sent;

/// How many requests may be in flight, and so how many connections are kept.
pub const IN_FLIGHT: usize = 8;
const MAX_ANSWER_BYTES: u64 = 256 << 20;
/// Long enough for a server to restart, and short enough to notice a wrong address.
const ABSENCE: Duration = Duration::from_secs(4);
const JSON: &[(&str, &str)] = &[("Content-Type", "application/json")];

pub struct Server {
    pub address: Address,
    /// Used when there is no token.
    identity: Option<Identity>,
    agent: Agent,
    /// How long one request may take, its retries included.
    patience: Duration,
    /// When all requests must be over.
    deadline: Option<Instant>,
}

struct Call<'a> {
    method: Method,
    url: Url,
    headers: &'static [(&'static str, &'static str)],
    body: &'a [u8],
    /// Which failures are worth another try.
    retry: fn(&ServerError) -> bool,
}

struct Answer<'a> {
    server: &'a Server,
    body: ureq::BodyReader<'static>,
}

impl Read for Answer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.body.read(buffer).map_err(|cause| io::Error::other(self.server.unreachable(cause.into())))
    }
}

impl Server {
    pub fn new(env: &crate::env::Env, patience: Duration) -> anyhow::Result<Server> {
        let address = Address::find(env)?;
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds quickly everywhere")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(provider));
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(ureq::Proxy::try_from_env().filter(|_| !address.is_local()))
            .user_agent(concat!("flakeline/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            // A redirect would turn an upload into a GET of some sign-in page, which answers 200.
            .max_redirects(0)
            .timeout_connect(Some(Duration::from_secs(5)))
            .max_idle_connections_per_host(IN_FLIGHT);
        let identity = Identity::find(env, &address.url).filter(|_| address.token.is_none());
        Ok(Server { address, identity, agent: config.build().new_agent(), patience, deadline: None })
    }

    /// Makes all requests from now on share `time`.
    pub fn within(self, time: Duration) -> Server {
        Server { deadline: Some(Instant::now() + time), ..self }
    }

    /// `query` is a flat struct or map, or `&()`.
    pub fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T, ServerError> {
        self.exchange(&self.reading(path, query), |body| self.parse(body))
    }

    /// For a request that must not take effect twice.
    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, ServerError> {
        self.post_json(path, body, ServerError::was_turned_away)
    }

    /// For a request that is harmless to repeat.
    pub fn ask<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T, ServerError> {
        self.post_json(path, body, ServerError::is_passing)
    }

    /// An answer of any length, which may take as long as it keeps coming. Its errors hold a [`ServerError`].
    pub fn stream(&self, path: &str, query: &impl Serialize) -> Result<impl Read, ServerError> {
        let call = self.reading(path, query);
        let response = self.retrying(&call, |_| self.send(&call, None))?;
        Ok(Answer { server: self, body: response.into_body().into_reader() })
    }

    fn reading(&self, path: &str, query: &impl Serialize) -> Call<'static> {
        let mut url = self.url(path);
        let query = serde_json::to_value(query).expect("a query is valid JSON");
        for (name, value) in query.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
            let text = if let Value::String(text) = value { text } else { &value.to_string() };
            url.query_pairs_mut().append_pair(name, text);
        }
        Call { method: Method::GET, url, headers: &[], body: &[], retry: ServerError::is_passing }
    }

    fn post_json<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
        retry: fn(&ServerError) -> bool,
    ) -> Result<T, ServerError> {
        let body = &serde_json::to_vec(body).expect("a request is valid JSON");
        let call = Call { method: Method::POST, url: self.url(path), headers: JSON, body, retry };
        self.exchange(&call, |body| self.parse(body))
    }

    /// The server may live below a path of its host.
    fn url(&self, path: &str) -> Url {
        let mut url = self.address.url.clone();
        url.set_path(&format!("{}{path}", self.address.url.path().trim_end_matches('/')));
        url
    }

    fn exchange<T>(
        &self,
        call: &Call<'_>,
        parse: impl Fn(&[u8]) -> Result<T, ServerError>,
    ) -> Result<T, ServerError> {
        self.retrying(call, |time_left| {
            let body = self.send(call, Some(time_left))?.into_body().into_with_config();
            parse(&body.limit(MAX_ANSWER_BYTES).read_to_vec().map_err(|cause| self.unreachable(cause))?)
        })
    }

    /// An empty answer reads as `()`.
    fn parse<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, ServerError> {
        serde_json::from_slice(if body.is_empty() { b"null" } else { body }).map_err(|cause| {
            ServerError::Garbled { url: self.address.url.to_string(), cause: cause.to_string() }
        })
    }

    fn retrying<T>(
        &self,
        call: &Call<'_>,
        attempt: impl Fn(Duration) -> Result<T, ServerError>,
    ) -> Result<T, ServerError> {
        let started = Instant::now();
        let deadline = self.deadline.unwrap_or(started + self.patience);
        let time_left = || deadline.saturating_duration_since(Instant::now());
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(50));
        let mut pauses =
            backoff.with_max_delay(Duration::from_secs(1)).with_jitter().without_max_times().build();
        loop {
            let error = match attempt(time_left()) {
                Err(error) if (call.retry)(&error) => error,
                settled => return settled,
            };
            let mut pause = pauses.next().unwrap_or_default();
            if let ServerError::Refused { retry_after: Some(asked), .. } = error {
                pause = pause.saturating_add(asked);
            }
            if pause >= time_left() || (error.is_absent() && started.elapsed() > ABSENCE) {
                return Err(error);
            }
            std::thread::sleep(pause);
        }
    }

    fn send(&self, call: &Call<'_>, time_left: Option<Duration>) -> Result<Response<Body>, ServerError> {
        let mut request = Request::builder().method(&call.method).uri(call.url.as_str());
        for (name, value) in call.headers {
            request = request.header(*name, *value);
        }
        let started = Instant::now();
        let proof = self.identity.as_ref().map(|it| it.token(&self.agent, time_left)).transpose()?;
        let time_left = time_left.map(|time| time.saturating_sub(started.elapsed()));
        if let Some(token) = self.address.token.as_ref().or(proof.as_ref()) {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let request = request.body(call.body).map_err(|cause| self.unreachable(cause.into()))?;
        let configured = self.agent.configure_request(request).timeout_global(time_left);
        let request = configured.timeout_per_read(Some(self.patience)).build();
        let response = self.agent.run(request).map_err(|cause| self.unreachable(cause))?;
        if response.status().is_success() { Ok(response) } else { Err(self.refusal(response)) }
    }

    fn unreachable(&self, cause: ureq::Error) -> ServerError {
        ServerError::Unreachable { url: self.address.url.to_string(), cause }
    }

    fn refusal(&self, mut response: Response<Body>) -> ServerError {
        let status = response.status();
        let seconds =
            response.headers().get("Retry-After").and_then(|value| value.to_str().ok()?.parse().ok());
        let said = response.body_mut().read_json::<Problem>().map(|problem| problem.error).ok();
        let url = &self.address.url;
        let reason = match (status.as_u16(), said) {
            (401, Some(said)) if self.identity.is_some() => {
                format!("{url} does not accept this job's identity, and FLAKELINE_TOKEN is not set: {said}")
            }
            (401, _) if self.address.token.is_none() => format!("{url} needs a token: set FLAKELINE_TOKEN"),
            (401, said) => {
                format!(
                    "{url} does not accept FLAKELINE_TOKEN: {}",
                    said.as_deref().unwrap_or("unauthorized")
                )
            }
            (300..=399, _) => format!("{url} redirects elsewhere: set FLAKELINE_URL to the final address"),
            (_, Some(said)) => said,
            (_, None) => format!("{url} answered {}", status.canonical_reason().unwrap_or("an error")),
        };
        ServerError::Refused {
            status: status.as_u16(),
            reason,
            retry_after: seconds.map(Duration::from_secs),
        }
    }
}
