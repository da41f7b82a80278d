//! Slack: incoming webhooks, the Web API, response URLs and Socket Mode.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use axum::response::{IntoResponse, Response};
use futures_util::{SinkExt, StreamExt};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio_tungstenite::tungstenite::Message as Frame;

use super::blocks;
use super::server::{Fake, Request, Service, json, listen, status, text};

pub const BOT_TOKEN: &str = "xoxb-fake";
pub const APP_TOKEN: &str = "xapp-fake";
pub const SIGNING_SECRET: &str = "fake-signing-secret";

/// A channel takes a message a second, and short bursts.
const BURST: f64 = 3.0;
/// Slack may return fewer items than were asked for.
const PAGE: usize = 2;

pub type Slack = Fake<Workspace>;

#[derive(Debug, Default)]
pub struct Workspace {
    pub messages: Vec<Message>,
    /// What was sent to response URLs.
    pub replies: Vec<String>,
    /// Every error that a caller was given.
    pub errors: Vec<String>,
    /// Channels that the bot is in. Any name will do for a webhook.
    pub channels: Vec<String>,
    /// Channels that answer every post with an error, such as `channel_is_archived`.
    pub dead: BTreeMap<String, &'static str>,
    /// What befalls the next posts.
    pub faults: VecDeque<Fault>,
    pub token_revoked: bool,
    /// Socket Mode: how many connections were made, and which envelopes were acknowledged.
    pub connections: usize,
    pub acknowledged: Vec<String>,
    socket: Option<mpsc::UnboundedSender<Value>>,
    socket_url: String,
    allowances: HashMap<String, (f64, Instant)>,
    barred_until: Option<Instant>,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// 429 to every post for so many seconds.
    RateLimited(u64),
    /// `ok: false` from the API, and a 400 from a webhook.
    Error(&'static str),
    Status(u16),
    /// The message is posted, and the answer never comes.
    Unanswered,
}

#[derive(Clone, Debug)]
pub struct Message {
    /// Its name, without `#`.
    pub channel: String,
    pub ts: String,
    pub body: Value,
    pub edits: u32,
}

impl Message {
    /// All that it says, in Slack's markup, a text to a line.
    pub fn text(&self) -> String {
        blocks::objects(&self.body).iter().filter_map(|it| it["text"].as_str()).collect::<Vec<_>>().join("\n")
    }

    pub fn says(&self, words: &str) -> bool {
        self.text().to_lowercase().contains(&words.to_lowercase())
    }
}

impl Slack {
    pub fn start() -> Slack {
        let slack = Fake::serve(|_| Workspace::default());
        let (listener, address) = listen(&slack.runtime);
        slack.change(|it| it.socket_url = format!("ws://{address}/link?ticket=fake"));
        let state = Arc::clone(&slack.state);
        slack.runtime.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve_socket(stream, Arc::clone(&state)));
            }
        });
        slack
    }

    /// Posts to the channel `general`.
    pub fn webhook_url(&self) -> String {
        self.webhook_url_of("general")
    }

    pub fn webhook_url_of(&self, channel: &str) -> String {
        format!("{}/services/{channel}", self.url())
    }

    pub fn api_url(&self) -> String {
        format!("{}/api", self.url())
    }

    pub fn messages(&self) -> Vec<Message> {
        self.read(|it| it.messages.clone())
    }

    /// Waits for the first message that says all of these, in any case.
    pub async fn hears(&self, words: &[&str]) -> Message {
        let says_all = |message: &&Message| words.iter().all(|words| message.says(words));
        self.until(&format!("a message with {words:?}"), |it| it.messages.iter().find(says_all).cloned())
            .await
    }

    /// What Slack sends when `user` picks the button or menu option with this label, having typed `typed`.
    pub fn press(&self, message: &Message, label: &str, user: &str, typed: Option<&str>) -> Value {
        let objects = blocks::objects(&message.body["blocks"]);
        let is_it = |it: &&Value| it["text"]["text"] == label;
        let action = objects.iter().find_map(|element| {
            match text(&element["type"]) {
            "button" if is_it(element) => Some((*element).clone()),
            "overflow" => element["options"].as_array()?.iter().find(is_it).map(|option| {
                json!({"type": "overflow", "action_id": element["action_id"], "selected_option": option})
            }),
            _ => None,
        }
        });
        let mut values = json!({});
        for input in objects.iter().filter(|block| block["type"] == "input") {
            values[text(&input["block_id"])][text(&input["element"]["action_id"])] =
                json!({"type": "plain_text_input", "value": typed});
        }
        json!({
            "type": "block_actions",
            "user": {"id": user, "username": user.to_lowercase()},
            "response_url": format!("{}/actions/{}", self.url(), message.ts),
            "state": {"values": values},
            "actions": [action.unwrap_or_else(|| panic!("no {label} in {message:#?}"))],
        })
    }

    /// Sends a payload to a request URL, signed as of `at`, and returns the status.
    pub async fn request(url: &str, payload: &Value, secret: &str, at: SystemTime) -> u16 {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        let body = form.append_pair("payload", &payload.to_string()).finish();
        let timestamp = at.duration_since(UNIX_EPOCH).expect("after 1970").as_secs();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).expect("any key fits");
        let digest = mac.chain_update(format!("v0:{timestamp}:{body}")).finalize().into_bytes();
        let request = (reqwest::Client::new().post(url).body(body))
            .header("content-type", "application/x-www-form-urlencoded")
            .header("x-slack-request-timestamp", timestamp)
            .header("x-slack-signature", format!("v0={}", hex::encode(digest)));
        request.send().await.expect("the request URL answers").status().as_u16()
    }

    /// Sends a payload over Socket Mode, and waits for it to be acknowledged.
    pub async fn push(&self, payload: &Value) {
        let id = format!("envelope-{}", self.read(|it| it.acknowledged.len()));
        let socket = self.until("a Socket Mode connection", |it| it.socket.clone()).await;
        let envelope = json!({"type": "interactive", "envelope_id": id, "payload": payload});
        socket.send(envelope).expect("the connection is open");
        self.until("an acknowledgement", |it| it.acknowledged.contains(&id).then_some(())).await;
    }

    /// Asks for a new connection, as Slack does every few hours.
    pub fn refresh_socket(&self) {
        self.change(|it| {
            let socket = it.socket.take().expect("a connection");
            socket.send(json!({"type": "disconnect", "reason": "refresh_requested"})).expect("it is open");
        });
    }
}

async fn serve_socket(
    stream: tokio::net::TcpStream,
    state: Arc<watch::Sender<Workspace>>,
) -> anyhow::Result<()> {
    let mut socket = tokio_tungstenite::accept_async(stream).await?;
    socket.send(Frame::text(json!({"type": "hello"}).to_string())).await?;
    let (sender, mut envelopes) = mpsc::unbounded_channel::<Value>();
    state.send_modify(|it| (it.socket, it.connections) = (Some(sender), it.connections + 1));
    loop {
        tokio::select! {
            Some(envelope) = envelopes.recv() => socket.send(Frame::text(envelope.to_string())).await?,
            frame = socket.next() => match frame.transpose()? {
                Some(Frame::Text(answer)) => {
                    let answer: Value = serde_json::from_str(&answer)?;
                    state.send_modify(|it| it.acknowledged.push(text(&answer["envelope_id"]).to_owned()));
                }
                Some(_) => {}
                None => return Ok(()),
            },
        }
    }
}

enum Failure {
    Error(String),
    RateLimited(u64),
    Status(u16),
    Unanswered,
}

fn error<T>(code: &str) -> Result<T, Failure> {
    Err(Failure::Error(code.to_owned()))
}

impl Service for Workspace {
    fn answer(&mut self, request: &Request) -> Option<Response> {
        let (area, name) = request.path[1..].split_once('/').unwrap_or_default();
        let outcome = match area {
            "services" => self.post(name, request.json()),
            "api" => self.call(name, request),
            "actions" => {
                self.replies.push(text(&request.json()["text"]).to_owned());
                Ok(json!({}))
            }
            _ => Err(Failure::Status(404)),
        };
        Some(match outcome {
            Ok(mut answer) if area == "api" => {
                answer["ok"] = true.into();
                json(200, answer)
            }
            Ok(_) => "ok".into_response(),
            Err(Failure::Unanswered) => return None,
            Err(Failure::Status(code)) => status(code).into_response(),
            Err(Failure::RateLimited(seconds)) => {
                self.errors.push("ratelimited".to_owned());
                (status(429), [("retry-after", seconds.to_string())], "rate_limited").into_response()
            }
            Err(Failure::Error(problem)) => {
                self.errors.push(problem.clone());
                let code = problem.split(':').next().unwrap_or_default().to_owned();
                match code.as_str() {
                    _ if area == "api" => json(200, json!({"ok": false, "error": code})),
                    "invalid_token" | "action_prohibited" => (status(403), code).into_response(),
                    "channel_not_found" | "no_service" => (status(404), code).into_response(),
                    "channel_is_archived" => (status(410), code).into_response(),
                    _ => (status(400), code).into_response(),
                }
            }
        })
    }
}

impl Workspace {
    fn call(&mut self, method: &str, request: &Request) -> Result<Value, Failure> {
        let token = if method == "apps.connections.open" { APP_TOKEN } else { BOT_TOKEN };
        match request.bearer() {
            "" => return error("not_authed"),
            given if given != token => return error("invalid_auth"),
            _ if self.token_revoked => return error("token_revoked"),
            _ => {}
        }
        let body = request.json();
        match method {
            "apps.connections.open" => Ok(json!({"url": self.socket_url})),
            "chat.postMessage" => self.post(&self.channel(text(&body["channel"]), true)?, body),
            "chat.update" => self.update(body),
            "users.conversations" => {
                let entry = |name: &String| json!({"id": id_of(name), "name": name});
                Ok(page("channels", self.channels.iter().map(entry).collect(), request))
            }
            "conversations.history" => {
                let channel = self.channel(request.param("channel"), false)?;
                let oldest: f64 = request.param("oldest").parse().unwrap_or_default();
                let is_wanted =
                    |it: &&Message| it.channel == channel && it.ts.parse().is_ok_and(|ts: f64| ts > oldest);
                let entry =
                    |it: &Message| json!({"ts": it.ts, "text": it.body["text"], "blocks": it.body["blocks"]});
                Ok(page(
                    "messages",
                    self.messages.iter().rev().filter(is_wanted).map(entry).collect(),
                    request,
                ))
            }
            _ => error("unknown_method"),
        }
    }

    /// Only `chat.postMessage` takes a name in place of an id.
    fn channel(&self, given: &str, by_name: bool) -> Result<String, Failure> {
        let is_it =
            |name: &&String| id_of(name) == given || by_name && *name == given.trim_start_matches('#');
        self.channels.iter().find(is_it).cloned().map_or_else(|| error("channel_not_found"), Ok)
    }

    fn post(&mut self, channel: &str, body: Value) -> Result<Value, Failure> {
        if let Some(code) = self.dead.get(channel) {
            return error(code);
        }
        let now = Instant::now();
        if let Some(until) = self.barred_until.filter(|&until| now < until) {
            return Err(Failure::RateLimited((until - now).as_secs() + 1));
        }
        let fault = self.faults.pop_front();
        match fault {
            Some(Fault::RateLimited(seconds)) => {
                self.barred_until = Some(now + std::time::Duration::from_secs(seconds));
                return Err(Failure::RateLimited(seconds));
            }
            Some(Fault::Error(code)) => return error(code),
            Some(Fault::Status(code)) => return Err(Failure::Status(code)),
            Some(Fault::Unanswered) | None => {}
        }
        check(&body, 40_000)?;
        let (allowance, counted_at) = self.allowances.entry(channel.to_owned()).or_insert((BURST, now));
        (*allowance, *counted_at) = (BURST.min(*allowance + (now - *counted_at).as_secs_f64()), now);
        if *allowance < 1.0 {
            return Err(Failure::RateLimited(1));
        }
        *allowance -= 1.0;
        let seconds = SystemTime::now().duration_since(UNIX_EPOCH).expect("after 1970").as_secs();
        let ts = format!("{seconds}.{:06}", self.messages.len());
        self.messages.push(Message { channel: channel.to_owned(), ts: ts.clone(), body, edits: 0 });
        fault.map_or_else(|| Ok(json!({"channel": id_of(channel), "ts": ts})), |_| Err(Failure::Unanswered))
    }

    fn update(&mut self, body: Value) -> Result<Value, Failure> {
        let channel = self.channel(text(&body["channel"]), false)?;
        check(&body, 4000)?;
        let Some(message) = self.messages.iter_mut().find(|it| it.channel == channel && body["ts"] == it.ts)
        else {
            return error("message_not_found");
        };
        (message.body, message.edits) = (body, message.edits + 1);
        Ok(json!({"channel": id_of(&channel), "ts": message.ts}))
    }
}

fn check(body: &Value, max_text: usize) -> Result<(), Failure> {
    match text(&body["text"]).chars().count() {
        _ if !body.is_object() => error("invalid_payload"),
        0 if body["blocks"].is_null() => error("no_text"),
        length if length > max_text => error("msg_too_long"),
        _ => blocks::check(&body["blocks"]).or_else(|problem| error(&format!("invalid_blocks: {problem}"))),
    }
}

fn id_of(channel: &str) -> String {
    format!("C{}", hex::encode_upper(channel))
}

fn page(key: &str, items: Vec<Value>, request: &Request) -> Value {
    let from: usize = request.param("cursor").parse().unwrap_or_default();
    let next = if from + PAGE < items.len() { (from + PAGE).to_string() } else { String::new() };
    let items: Vec<_> = items.into_iter().skip(from).take(PAGE).collect();
    json!({key: items, "has_more": !next.is_empty(), "response_metadata": {"next_cursor": next}})
}
