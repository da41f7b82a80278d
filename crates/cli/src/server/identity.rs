//! A GitHub Actions job's identity token, in place of a stored secret.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Deserialize;
use ureq::Agent;
use url::Url;

use super::ServerError;
use crate::env::Env;

/// Well inside the few minutes that one is valid.
const REUSED_FOR: Duration = Duration::from_secs(120);

pub struct Identity {
    url: Url,
    request_token: String,
    last: Mutex<Option<(Instant, String)>>,
}

#[derive(Deserialize)]
struct Answer {
    value: String,
}

impl Identity {
    /// Some in a job that has the permission `id-token: write`. The audience is the address that the token is
    /// sent to, never what that server asks for, so the server can show it to nobody else.
    pub fn find(env: &Env, server: &Url) -> Option<Identity> {
        let mut url = Url::parse(env.get("ACTIONS_ID_TOKEN_REQUEST_URL")?).ok()?;
        url.query_pairs_mut().append_pair("audience", server.as_str().trim_end_matches('/'));
        let request_token = env.first(&["ACTIONS_ID_TOKEN_REQUEST_TOKEN"])?;
        Some(Identity { url, request_token, last: Mutex::default() })
    }

    pub fn token(&self, agent: &Agent, time_left: Option<Duration>) -> Result<String, ServerError> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, token)) = last.as_ref().filter(|(at, _)| at.elapsed() < REUSED_FOR) {
            return Ok(token.clone());
        }
        let request =
            agent.get(self.url.as_str()).header("Authorization", format!("Bearer {}", self.request_token));
        let request =
            request.config().timeout_global(time_left.or(Some(REUSED_FOR))).http_status_as_error(true);
        let answer = request.build().call().and_then(|mut answer| answer.body_mut().read_json::<Answer>());
        let answer = answer.map_err(|cause| ServerError::Refused {
            status: if let ureq::Error::StatusCode(status @ 401..) = cause { status } else { 502 },
            reason: format!("GitHub Actions gave this job no identity token: {cause}"),
            retry_after: None,
        })?;
        Ok(last.insert((Instant::now(), answer.value)).1.clone())
    }
}
