//! The requests in a trace, which Playwright records as HAR entries.

use flakeline_core::browser::FailedRequest;
use serde::Deserialize;

/// A request that the page gave up on after this long has timed out. Sooner, it was only not needed.
const GIVEN_UP_AFTER_MS: f64 = 1000.0;

#[derive(Deserialize)]
pub struct Exchange {
    /// How long it took, or -1 when it never ended.
    #[serde(default)]
    time: f64,
    #[serde(default, rename = "_monotonicTime")]
    pub started: f64,
    #[serde(rename = "_resourceType")]
    resource_type: Option<String>,
    request: Message,
    response: Message,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    method: String,
    url: String,
    status: i32,
    #[serde(rename = "_failureText")]
    failure: String,
    cookies: Vec<Field>,
    headers: Vec<Field>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Field {
    name: String,
    value: String,
}

impl Exchange {
    /// Takes the headers and cookies off, and gives the values among them that may be secret.
    pub fn take_secrets(&mut self) -> Vec<String> {
        if self.resource_type.is_none() {
            // Older traces do not say what a request was for, but the browser told the server.
            let destination =
                self.request.headers.iter().find(|it| it.name.eq_ignore_ascii_case("sec-fetch-dest"));
            self.resource_type = destination.map(|header| header.value.clone());
        }
        let is_secret =
            crate::pattern!("(?i)authoriz|auth$|token|key|secret|session|csrf|xsrf|signature|password");
        let mut secrets = Vec::new();
        for message in [&mut self.request, &mut self.response] {
            let headers =
                std::mem::take(&mut message.headers).into_iter().filter(|it| is_secret.is_match(&it.name));
            let values = headers.chain(std::mem::take(&mut message.cookies)).map(|field| field.value);
            // Without its scheme, as in `Bearer …`.
            secrets.extend(values.filter_map(|value| value.rsplit(' ').next().map(str::to_owned)));
        }
        secrets
    }

    /// How it had failed by `failed_at`, if it had. The page was last loaded at `loaded_at`.
    pub fn failure(&self, loaded_at: f64, failed_at: f64) -> Option<FailedRequest> {
        let purpose = self.resource_type.as_deref().unwrap_or_default();
        if self.started > failed_at || matches!(purpose, "websocket" | "eventsource") {
            return None;
        }
        let Message { status, failure, .. } = &self.response;
        let cancelled = crate::pattern!("(?i)abort|cancel").is_match(failure);
        let ended = self.time >= 0.0 && self.started + self.time <= failed_at;
        let (status, failure) = match *status {
            400.. if ended || self.time < 0.0 => (status.unsigned_abs(), ""),
            // An answer that is still streaming has begun to come.
            1.. if ended || self.time < 0.0 => return None,
            _ if !failure.is_empty() && !cancelled => (0, failure.as_str()),
            _ if ended && self.time >= GIVEN_UP_AFTER_MS => (0, "timed out"),
            _ if !ended && self.started >= loaded_at => (0, ""),
            _ => return None,
        };
        let url = self.request.url.clone();
        let is_ornament =
            matches!(purpose, "image" | "font" | "media" | "video" | "audio" | "manifest" | "ping")
                || crate::pattern!(r"(?i)\.(?:ico|png|jpe?g|gif|svg|webp|woff2?|map)(?:$|\?)").is_match(&url);
        let method = self.request.method.clone();
        Some(FailedRequest { method, url, status, failure: failure.to_owned(), essential: !is_ornament })
    }
}
