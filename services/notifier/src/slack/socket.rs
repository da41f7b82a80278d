//! Presses that come over Socket Mode, for a cluster that Slack cannot reach.

use std::sync::Arc;
use std::time::Duration;

use flakeline_core::time::MINUTE;
use flakeline_runtime::Context;
use futures_util::{SinkExt, StreamExt};
use secrecy::SecretString;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};
use tokio_tungstenite::tungstenite::Message;

use super::Slack;
use crate::lane::{backoff, report};
use crate::trouble::Trouble;

/// Slack pings every few seconds, so this long a silence is a dead connection.
const LONGEST_SILENCE: Duration = MINUTE.saturating_mul(2);

impl Slack {
    /// Connects again whenever the connection ends, for ever.
    pub async fn listen(self: Arc<Self>, context: &Context) {
        let Some(token) = &context.settings.slack.app_token else { return };
        let fresh_delays = || backoff(Duration::from_millis(500), MINUTE);
        let mut delays = fresh_delays();
        loop {
            let began = Instant::now();
            let ended = self.converse(context, token).await;
            if ended.is_ok() || began.elapsed() > MINUTE {
                delays = fresh_delays();
            }
            ended.as_ref().inspect_err(|trouble| report("slack", "socket", trouble)).ok();
            let delay = delays.next().unwrap_or(MINUTE);
            sleep(if let Err(Trouble::Limited(asked)) = ended { asked.max(delay) } else { delay }).await;
        }
    }

    /// Returns once Slack asks for a new connection.
    async fn converse(self: &Arc<Self>, context: &Context, token: &SecretString) -> Result<(), Trouble> {
        // The library's errors can quote the address, which holds a ticket.
        let lost = || Trouble::Unavailable("the Socket Mode connection failed".to_owned());
        let connecting = tokio_tungstenite::connect_async(self.client.open_socket(token).await?);
        let (mut socket, _) = timeout(MINUTE, connecting).await.ok().and_then(Result::ok).ok_or_else(lost)?;
        while let Ok(Some(Ok(message))) = timeout(LONGEST_SILENCE, socket.next()).await {
            let mut envelope: Value = serde_json::from_slice(&message.into_data()).unwrap_or_default();
            if envelope["type"] == "disconnect" {
                return Ok(());
            }
            if let Some(id) = envelope.get("envelope_id") {
                socket
                    .send(Message::text(json!({"envelope_id": id}).to_string()))
                    .await
                    .map_err(|_| lost())?;
            }
            if envelope["type"] == "interactive" {
                let (slack, context, payload) =
                    (Arc::clone(self), context.clone(), envelope["payload"].take());
                tokio::spawn(async move { slack.press(&context, &payload).await });
            }
        }
        Err(lost())
    }
}
