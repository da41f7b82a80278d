//! Sends every triage event to a URL, signed as the Standard Webhooks specification lays down.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flakeline_core::Text;
use flakeline_core::event::TriageEvent;
use flakeline_core::id::TestId;
use flakeline_core::test::State;
use flakeline_settings::{Http, Settings};
use flakeline_store::Letter;
use futures_util::future::join_all;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::redirect::Policy;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::destination::{Destination, Draft};
use crate::lane::{Courier, Opened, Queue};
use crate::outside::{self, real_time};
use crate::trouble::Trouble;

const PAGE: usize = 1000;
/// So many requests go at once. One test's events go one after another.
const AT_ONCE: u64 = 8;
/// What has been sent is recorded at least this often, which bounds what a crash repeats.
const RECORD_EVERY: Duration = Duration::from_secs(2);

pub struct Webhook {
    name: Text,
    own: flakeline_settings::Webhook,
    site: Http,
    http: reqwest::Client,
}

fn kind_of(event: &TriageEvent) -> &'static str {
    event.transition.as_ref().map_or("failure", |transition| transition.kind.name())
}

fn body(event: &TriageEvent, site: &Http) -> Value {
    let (state, source) = (&event.state, event.source.as_ref());
    let failure = event.failure.as_ref().map(|sample| {
        let evidence = &sample.evidence;
        json!({
            "outcome": sample.outcome, "signature": sample.signature.id, "outage": sample.outage,
            "type": evidence.error_type, "message": evidence.message, "trace": evidence.trace,
        })
    });
    json!({
        "id": event.id,
        "type": kind_of(event),
        "timestamp": event.at,
        "data": {
            "test": state.test,
            "state": State::of(state.assessment.health, state.lease.as_ref(), event.at),
            "health": state.assessment.health,
            "pass_rate": state.assessment.recent.pass_rate(),
            "quarantine": state.lease,
            "transition": event.transition,
            "run": source.map(|source| &source.run),
            "failure": failure,
            "triage": event.triage,
            "test_url": site.link(&format!("/tests/{}", state.test.id)),
            "run_url": source.and_then(|source| site.link(&format!("/runs/{}", source.origin.job_run))),
        },
    })
}

/// The part of a [`body`] that says which test it is about.
#[derive(Deserialize)]
struct About {
    data: AboutData,
}

#[derive(Deserialize)]
struct AboutData {
    test: AboutTest,
}

#[derive(Deserialize)]
struct AboutTest {
    id: TestId,
}

fn signature(key: &[u8], id: &str, timestamp: i64, body: &str) -> String {
    let mac = Hmac::<sha2::Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    let digest = mac.chain_update(format!("{id}.{timestamp}.")).chain_update(body).finalize();
    format!("v1,{}", BASE64_STANDARD.encode(digest.into_bytes()))
}

impl Webhook {
    pub fn new(name: &str, own: &flakeline_settings::Webhook, settings: &Settings) -> reqwest::Result<Self> {
        // Following a redirect would turn the POST into a GET, whose success means nothing.
        let http = outside::client(Policy::none())?;
        Ok(Webhook {
            name: format!("webhook:{name}").into(),
            own: own.clone(),
            site: settings.http.clone(),
            http,
        })
    }

    pub async fn send(&self, id: &str, body: &str) -> Result<(), Trouble> {
        let timestamp = real_time().0 / 1000;
        let request = (self.http.post(self.own.url.expose_secret()).body(body.to_owned()))
            .header("content-type", "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signature(&self.own.key(), id, timestamp, body));
        let response = request.send().await?;
        let answer = format!("the webhook answered {}", response.status());
        match response.status().as_u16() {
            200..300 => Ok(()),
            429 => Err(Trouble::limited_by(&response)),
            401 | 403 => Err(Trouble::Unauthorized(answer)),
            400 | 409 | 413 | 422 => Err(Trouble::Refused(answer)),
            408 | 500.. => Err(Trouble::Unavailable(answer)),
            _ => Err(Trouble::Misconfigured(answer)),
        }
    }

    /// Stops at the first trouble that is not about one letter alone.
    async fn send_in_order<'a>(
        &self,
        queue: &Queue,
        letters: impl Iterator<Item = &'a Letter>,
    ) -> Vec<(&'a Letter, Result<(), Trouble>)> {
        let (start, mut outcomes) = (tokio::time::Instant::now(), Vec::new());
        for letter in letters {
            if queue.stop.is_cancelled() || start.elapsed() > RECORD_EVERY {
                break;
            }
            let outcome = self.send(&letter.id.to_string(), &letter.payload).await;
            let may_go_on = matches!(outcome, Ok(()) | Err(Trouble::Refused(_)));
            outcomes.push((letter, outcome));
            if !may_go_on {
                break;
            }
        }
        outcomes
    }
}

impl Destination for Webhook {
    fn name(&self) -> Text {
        self.name.clone()
    }

    fn drafts(&self, events: &[&TriageEvent]) -> Vec<(usize, Draft)> {
        let is_wanted = |event: &TriageEvent| {
            (self.own.events.is_empty() || self.own.events.iter().any(|kind| kind == kind_of(event)))
                && self.own.repos.as_ref().is_none_or(|repos| repos.matches(&event.state.test.repo))
        };
        let draft = |event: &TriageEvent| Draft {
            id: event.id,
            lane: Text::default(),
            payload: body(event, &self.site).to_string(),
        };
        events
            .iter()
            .enumerate()
            .filter(|(_, event)| is_wanted(event))
            .map(|(index, it)| (index, draft(it)))
            .collect()
    }

    fn courier(self: Arc<Self>) -> Box<dyn Courier> {
        Box::new(self)
    }
}

#[async_trait]
impl Courier for Arc<Webhook> {
    async fn round(&mut self, queue: &Queue) -> Result<Option<Duration>, Trouble> {
        let waiting: Vec<Opened<About>> = queue.waiting(PAGE).await?;
        let mut strands = vec![Vec::new(); AT_ONCE as usize];
        waiting.iter().for_each(|it| strands[(it.data.test.id.0 % AT_ONCE) as usize].push(&it.letter));
        let sending: Vec<_> =
            strands.into_iter().map(|it| self.send_in_order(queue, it.into_iter())).collect();
        let (mut delivered, mut refused, mut objection, mut trouble) = (Vec::new(), Vec::new(), None, None);
        for (letter, outcome) in join_all(sending).await.into_iter().flatten() {
            match outcome {
                Ok(()) => delivered.push(letter),
                Err(Trouble::Refused(why)) => {
                    refused.push(letter);
                    objection = Some(why);
                }
                Err(_) if matches!(trouble, Some(Trouble::Limited(_))) => {}
                Err(other) => trouble = Some(other),
            }
        }
        let has_more = waiting.len() == PAGE || delivered.len() + refused.len() < waiting.len();
        queue.delivered(delivered).await?;
        if let Some(why) = objection {
            queue.refused(refused, why).await?;
        }
        trouble.map_or(Ok(has_more.then_some(Duration::ZERO)), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signs_as_the_published_example_of_standard_webhooks() {
        let key = BASE64_STANDARD.decode("MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw").unwrap();
        let signed =
            signature(&key, "msg_p5jXN8AQM9LWM0D4loKWxJek", 1_614_265_330, r#"{"test": 2432232314}"#);
        assert_eq!(signed, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
