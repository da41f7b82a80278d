//! A receiver of signed webhooks, which verifies them as the Standard Webhooks specification says to.

use std::time::{SystemTime, UNIX_EPOCH};

use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;

use super::server::{Fake, Request, Service, status};

pub const SECRET: &str = "whsec_ZmFrZS13ZWJob29rLWtleS1vZi0zMi1ieXRlcy4uLi4=";

pub type Webhook = Fake<Receiver>;

#[derive(Debug, Default)]
pub struct Receiver {
    /// The `webhook-id` and body of each request that was accepted.
    pub accepted: Vec<(String, Value)>,
    /// Answers every request with this status.
    pub failing: Option<u16>,
    pub turned_away: usize,
}

impl Webhook {
    pub fn start() -> Webhook {
        Fake::serve(|_| Receiver::default())
    }
}

impl Service for Receiver {
    fn answer(&mut self, request: &Request) -> Option<Response> {
        let code = self.failing.unwrap_or(if is_authentic(request) { 204 } else { 401 });
        match code {
            204 => self.accepted.push((request.header("webhook-id").to_owned(), request.json())),
            _ => self.turned_away += 1,
        }
        Some(status(code).into_response())
    }
}

fn is_authentic(request: &Request) -> bool {
    let (id, timestamp) = (request.header("webhook-id"), request.header("webhook-timestamp"));
    let key = BASE64_STANDARD.decode(&SECRET["whsec_".len()..]).expect("Base64");
    let mac = Hmac::<sha2::Sha256>::new_from_slice(&key).expect("any key fits");
    let digest = mac.chain_update(format!("{id}.{timestamp}.")).chain_update(&request.body).finalize();
    let expected = format!("v1,{}", BASE64_STANDARD.encode(digest.into_bytes()));
    let now = SystemTime::now().duration_since(UNIX_EPOCH).expect("after 1970").as_secs();
    timestamp.parse().is_ok_and(|then| now.abs_diff(then) <= 300)
        && request.header("webhook-signature").split(' ').any(|signature| signature == expected)
}
