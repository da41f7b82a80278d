//! Presses that Slack posts to us, signed.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use flakeline_core::time::Time;
use flakeline_http::{Rejection, with_body};
use flakeline_runtime::Context;
use hmac::{Hmac, KeyInit, Mac};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::Slack;
use crate::outside::real_time;

const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_AGE_SECONDS: u64 = 300;

pub fn router(context: &Context) -> anyhow::Result<Router> {
    let Some((secret, slack)) =
        context.settings.slack.signing_secret.clone().zip(Slack::new(&context.settings)?)
    else {
        return Ok(Router::new());
    };
    let (context, slack) = (context.clone(), Arc::new(slack));
    let take = async move |request: Request| {
        let headers = request.headers().clone();
        let payload = with_body(request, MAX_BODY_BYTES, move |body| {
            if is_signed(&secret, &headers, body, real_time()) != Some(true) {
                return Err(Rejection::new(StatusCode::UNAUTHORIZED, "the signature is wrong or too old"));
            }
            let form: HashMap<_, _> = url::form_urlencoded::parse(body).collect();
            Ok(form
                .get("payload")
                .and_then(|json| serde_json::from_str::<Value>(json).ok())
                .unwrap_or_default())
        });
        let payload = payload.await?;
        // Slack waits three seconds, and a decision may take longer.
        tokio::spawn(async move { slack.press(&context, &payload).await });
        Ok::<_, Rejection>(StatusCode::OK)
    };
    Ok(Router::new().route("/slack/actions", post(move |request| take.clone()(request))))
}

fn is_signed(secret: &SecretString, headers: &HeaderMap, body: &[u8], now: Time) -> Option<bool> {
    let header = |name| headers.get(name)?.to_str().ok();
    let (timestamp, signature) =
        (header("x-slack-request-timestamp")?, header("x-slack-signature")?.strip_prefix("v0=")?);
    let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.expose_secret().as_bytes()).ok()?;
    let mac = mac.chain_update(format!("v0:{timestamp}:")).chain_update(body);
    let is_fresh = timestamp.parse::<i64>().ok()?.abs_diff(now.0 / 1000) <= MAX_AGE_SECONDS;
    Some(is_fresh && mac.verify_slice(&hex::decode(signature).ok()?).is_ok())
}
