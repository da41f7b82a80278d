//! Who may do what.

mod routes;
mod tokens;
mod workflows;

use flakeline_tests::{Stack, send};
use reqwest::Method;
use serde_json::{Value, json};

/// A run on trunk in which one test passes on a retry, which proves it flaky.
pub fn upload(stack: &Stack, repo: &str) -> Value {
    json!({
        "run": {"repo": repo, "branch": "main", "commit": "c1", "id": "1", "at": stack.now()},
        "results": [{"suite": "cart", "name": "test_total", "owner": "@acme/cart", "attempts": [
            {"outcome": "failed", "type": "TimeoutError", "message": "the cart did not load"},
            {"outcome": "passed"},
        ]}],
    })
}

pub async fn new_token(stack: &Stack, name: &str, role: &str, repos: Value) -> String {
    let created = stack.post("/v1/tokens", &json!({"name": name, "role": role, "repos": repos})).await;
    created["secret"].as_str().unwrap().to_owned()
}

async fn send_upload(stack: &Stack, token: &str, upload: &Value) -> (u16, String) {
    send(stack.anonymous(Method::POST, "/v1/uploads").bearer_auth(token).json(upload)).await
}
