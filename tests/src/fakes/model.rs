//! A language model behind Anthropic's Messages API and OpenAI's Chat Completions.

use axum::response::Response;
use serde_json::json;

use super::server::{Fake, Request, Service, json, text};

pub const KEY: &str = "the-models-key";

pub type Model = Fake<State>;

#[derive(Debug)]
pub struct State {
    /// From the question. None hangs.
    reply: fn(&str) -> Option<String>,
    pub questions: Vec<String>,
}

impl Model {
    pub fn start(reply: fn(&str) -> Option<String>) -> Model {
        Fake::serve(|_| State { reply, questions: Vec::new() })
    }
}

impl Service for State {
    fn answer(&mut self, request: &Request) -> Option<Response> {
        let (body, is_anthropic) = (request.json(), request.path == "/v1/messages");
        let is_valid = if is_anthropic {
            request.header("x-api-key") == KEY
                && !request.header("anthropic-version").is_empty()
                && body["max_tokens"].is_u64()
        } else {
            request.bearer() == KEY && request.path == "/v1/chat/completions"
        };
        let Some(question) = body["messages"].as_array().and_then(|all| all.last()).filter(|_| is_valid)
        else {
            return Some(json(400, json!({"error": {"type": "invalid_request_error"}})));
        };
        self.questions.push(text(&question["content"]).to_owned());
        let answer = (self.reply)(text(&question["content"]))?;
        let body = if is_anthropic {
            json!({"content": [{"type": "text", "text": answer}], "usage": {"input_tokens": 300, "output_tokens": 40}})
        } else {
            json!({"choices": [{"message": {"content": answer}}], "usage": {"prompt_tokens": 300, "completion_tokens": 40}})
        };
        Some(json(200, body))
    }
}
