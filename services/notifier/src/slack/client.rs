//! Slack's incoming webhooks and Web API.

use flakeline_core::time::{MINUTE, Time};
use reqwest::redirect::Policy;
use reqwest::{RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::message::Message;
use super::routes::Place;
use crate::outside;
use crate::text::line;
use crate::trouble::Trouble;

/// Looking for a channel or a message gives up after so many pages.
const MAX_PAGES: usize = 20;

/// A message that can be edited.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Posted {
    /// Its id.
    pub channel: String,
    pub ts: String,
}

pub struct Client {
    http: reqwest::Client,
    api_url: String,
    bot_token: Option<SecretString>,
}

fn body(message: &Message) -> Value {
    let Message { text, blocks } = message;
    json!({"text": text, "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
}

fn trouble(code: &str) -> Trouble {
    let said = format!("Slack answered {}", line(code, 100));
    match code {
        "ratelimited" | "rate_limited" | "message_limit_exceeded" => Trouble::Limited(MINUTE),
        "invalid_auth" | "not_authed" | "token_revoked" | "token_expired" | "account_inactive"
        | "invalid_token" | "no_service" | "no_active_hooks" => Trouble::Unauthorized(said),
        "invalid_blocks"
        | "invalid_blocks_format"
        | "invalid_payload"
        | "invalid_arguments"
        | "msg_too_long"
        | "msg_blocks_too_long"
        | "no_text"
        | "message_not_found"
        | "cant_update_message"
        | "edit_window_closed" => Trouble::Refused(said),
        "internal_error" | "fatal_error" | "service_unavailable" | "request_timeout" => {
            Trouble::Unavailable(said)
        }
        "not_in_channel" | "channel_not_found" => {
            Trouble::Misconfigured(format!("{said}; check the channel's name, and invite the app to it"))
        }
        _ => Trouble::Misconfigured(said),
    }
}

async fn send(request: RequestBuilder) -> Result<Response, Trouble> {
    let response = request.send().await?;
    match response.status().as_u16() {
        200..300 => Ok(response),
        429 => Err(Trouble::limited_by(&response)),
        408 | 500.. => Err(Trouble::Unavailable(format!("Slack answered {}", response.status()))),
        // Anything but one of Slack's codes is some other server's page, which may quote the secret URL.
        _ => {
            let (status, text) = (response.status().to_string(), response.text().await?);
            let is_code =
                !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
            Err(trouble(if is_code { &text } else { &status }))
        }
    }
}

/// The Web API reports most errors under HTTP 200.
async fn call(request: RequestBuilder, token: Option<&SecretString>) -> Result<Value, Trouble> {
    let token = token.map(ExposeSecret::expose_secret).unwrap_or_default();
    let answer: Value = send(request.bearer_auth(token)).await?.json().await?;
    if answer["ok"] == true {
        Ok(answer)
    } else {
        Err(trouble(answer["error"].as_str().unwrap_or("nothing")))
    }
}

impl Client {
    pub fn new(settings: &flakeline_settings::Slack) -> reqwest::Result<Self> {
        let api_url = settings.api_url.trim_end_matches('/').to_owned();
        Ok(Client { http: outside::client(Policy::none())?, api_url, bot_token: settings.bot_token.clone() })
    }

    pub async fn post(&self, place: Place<'_>, message: &Message) -> Result<Option<Posted>, Trouble> {
        let mut body = body(message);
        match place {
            Place::Webhook(url) => send(self.http.post(url.expose_secret()).json(&body)).await.map(|_| None),
            Place::Channel(channel) => {
                body["channel"] = channel.into();
                Ok(serde_json::from_value(self.write("chat.postMessage", &body).await?).ok())
            }
        }
    }

    pub async fn update(&self, posted: &Posted, message: &Message) -> Result<(), Trouble> {
        let body = json!({"channel": posted.channel, "ts": posted.ts, "text": message.text, "blocks": message.blocks});
        self.write("chat.update", &body).await.map(drop)
    }

    /// To the URL that came with a press.
    pub async fn reply(&self, response_url: &str, reply: &Value) -> Result<(), Trouble> {
        send(self.http.post(response_url).json(reply)).await.map(drop)
    }

    /// The address of a new Socket Mode connection, which is a secret.
    pub async fn open_socket(&self, app_token: &SecretString) -> Result<String, Trouble> {
        let answer =
            call(self.http.post(format!("{}/apps.connections.open", self.api_url)), Some(app_token)).await?;
        Ok(answer["url"].as_str().unwrap_or_default().to_owned())
    }

    /// The message, posted no earlier than about `since`, whose first block has this id.
    pub async fn find(&self, channel: &str, block_id: &str, since: Time) -> Result<Option<Posted>, Trouble> {
        let Some(channel) = self.channel_id(channel).await? else { return Ok(None) };
        let oldest = ((since - MINUTE).0 / 1000).to_string();
        let is_it = |message: &Value| message["blocks"][0]["block_id"] == block_id;
        let query = [("channel", channel.as_str()), ("oldest", &oldest)];
        let found = self.search("conversations.history", &query, "messages", is_it).await?;
        Ok(found.and_then(|message| Some(Posted { channel, ts: message["ts"].as_str()?.to_owned() })))
    }

    /// Names are in lower case, and ids are not.
    async fn channel_id(&self, channel: &str) -> Result<Option<String>, Trouble> {
        if channel.starts_with(|c: char| c.is_ascii_uppercase()) {
            return Ok(Some(channel.to_owned()));
        }
        let is_it = |listed: &Value| listed["name"] == channel.trim_start_matches('#');
        let query = [("types", "public_channel,private_channel"), ("exclude_archived", "true")];
        let found = self.search("users.conversations", &query, "channels", is_it).await?;
        Ok(found.and_then(|listed| listed["id"].as_str().map(str::to_owned)))
    }

    async fn write(&self, method: &str, body: &Value) -> Result<Value, Trouble> {
        let request = self.http.post(format!("{}/{method}", self.api_url));
        call(
            request.header("content-type", "application/json; charset=utf-8").json(body),
            self.bot_token.as_ref(),
        )
        .await
    }

    async fn search(
        &self,
        method: &str,
        query: &[(&str, &str)],
        key: &str,
        is_it: impl Fn(&Value) -> bool,
    ) -> Result<Option<Value>, Trouble> {
        let mut cursor = String::new();
        for _ in 0..MAX_PAGES {
            let request = self.http.get(format!("{}/{method}", self.api_url)).query(query);
            let page = call(request.query(&[("limit", "200"), ("cursor", &cursor)]), self.bot_token.as_ref())
                .await?;
            let found = page[key].as_array().into_iter().flatten().find(|item| is_it(item));
            cursor = page["response_metadata"]["next_cursor"].as_str().unwrap_or_default().to_owned();
            if found.is_some() || cursor.is_empty() {
                return Ok(found.cloned());
            }
        }
        Ok(None)
    }
}
