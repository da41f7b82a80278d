//! Every route of the OpenAPI document, and every page, against every role and another repository's token.

use flakeline_tests::{Stack, send};
use reqwest::Method;
use serde_json::{Value, json};

use super::new_token;
use crate::ci::{self, REPO};

/// Who may call what. The document must agree, and list nothing else.
const ALLOWED: [(&str, &str); 5] = [
    ("upload admin", "post /v1/uploads, post /v1/wait, post /v1/gate, post /v1/snapshots"),
    ("upload read operate admin", "post /v1/snapshots/find, post /v1/proposals, get /v1/whoami"),
    (
        "read operate admin",
        "get /v1/repos, get /v1/trend, get /v1/tests, get /v1/tests/{id}, get /v1/tests/{id}/bundle, get /v1/runs/{id}, \
         get /v1/export, get /v1/feedback, get /v1/incidents, get /v1/proposals, get /v1/proposals/acceptance, \
         get /v1/proposals/{id}, get /, get /tests, get /tests/{id}, get /runs/{id}, get /quarantine",
    ),
    (
        "operate admin",
        "post /v1/tests/{id}/quarantine, post /v1/renames, post /v1/tests/{id}/feedback, post /v1/incidents, \
         post /v1/incidents/{id}/end, post /v1/proposals/{id}/review",
    ),
    ("admin", "get /v1/tokens, post /v1/tokens, post /v1/tokens/{name}/revoke"),
];
/// These are about no repository.
const GENERAL: [&str; 4] = ["post /v1/wait", "get /v1/whoami", "get /v1/repos", "get /v1/tokens"];

fn body_for(path: &str, stack: &Stack) -> Value {
    let run = ci::run(stack, json!({}));
    match path.rsplit('/').next().unwrap() {
        "uploads" => json!({"run": run, "results": []}),
        "wait" => json!({"places": []}),
        "gate" => {
            json!({"request": {"run": run, "failing": [], "totals": {"executed": 1, "failed": 0}}, "places": []})
        }
        "snapshots" => json!({"run": run, "snapshots": []}),
        "find" => json!({"repo": REPO, "tests": []}),
        "proposals" => json!({"repo": REPO, "kind": "repair", "author": "healer", "title": "Wait"}),
        "quarantine" => json!({"action": "approve"}),
        "renames" => json!({"repo": REPO, "maps": [{"old": "tests", "new": "checks"}], "dry_run": true}),
        "feedback" => json!({"opinion": "correct"}),
        "incidents" => json!({"repo": REPO, "title": "The database is down"}),
        "review" => json!({"accept": true}),
        "tokens" => json!({"name": "made", "role": "read", "repos": [REPO]}),
        _ => json!({}),
    }
}

#[tokio::test]
async fn each_route_admits_its_roles_in_their_own_repository_and_nobody_else() {
    let stack = Stack::embedded("").await;
    ci::flake(&stack, &["test_total"]).await;
    let explained = ci::explain(&stack, "test_total").await;
    let made = async |path| stack.post(path, &body_for(path, &stack)).await["id"].clone();
    let ids = json!({
        "tests": explained["test"]["id"], "runs": explained["history"][0]["origin"]["job_run"],
        "incidents": made("/v1/incidents").await, "proposals": made("/v1/proposals").await,
    });
    let mut callers = vec![("nobody", String::new())];
    for role in ["upload", "read", "operate", "admin"] {
        callers.push((role, new_token(&stack, &format!("own-{role}"), role, json!([REPO])).await));
    }
    callers.insert(1, ("stranger", new_token(&stack, "stranger", "admin", json!(["acme/other"])).await));

    let mut documented = stack.get("/openapi.json").await["paths"].clone();
    for (roles, route) in
        ALLOWED.iter().flat_map(|(roles, routes)| routes.split(", ").map(move |it| (roles, it)))
    {
        let (method, path) = route.split_once(' ').unwrap();
        if path.starts_with("/v1") {
            assert_eq!(
                documented[path][method].take()["x-roles"],
                Value::from_iter(roles.split(' ')),
                "{route}"
            );
        }
        let id = ids[path.trim_start_matches("/v1").split('/').nth(1).unwrap()].as_str().unwrap_or_default();
        let query =
            if method == "get" && !path.contains('{') { format!("?repo={REPO}") } else { String::new() };
        let url = path.replace("{id}", id).replace("{name}", "made") + &query;
        for (who, token) in &callers {
            let request = stack.anonymous(if method == "get" { Method::GET } else { Method::POST }, &url);
            let (status, body) = send(request.bearer_auth(token).json(&body_for(path, &stack))).await;
            let is_right = match *who {
                "nobody" => status == 401,
                "stranger" if GENERAL.contains(&route) => status < 300 && !body.contains(REPO),
                "stranger" => [403, 404].contains(&status) && !body.contains("test_total"),
                // The role before may have taken the same decision.
                role if roles.contains(role) => status < 300 || status == 409 && role == "admin",
                _ => status == 403,
            };
            assert!(is_right, "{route} answered {who} with {status}: {body}");
        }
    }
    let operations =
        documented.as_object().unwrap().values().flat_map(|methods| methods.as_object().unwrap().values());
    assert_eq!(Vec::from_iter(operations.filter(|it| !it.is_null())), [&Value::Null; 0]);
    for path in ["/v1/tests", "/v1/incidents", "/v1/proposals", "/", "/tests", "/quarantine"] {
        let (status, body) = send(stack.anonymous(Method::GET, path).bearer_auth(&callers[1].1)).await;
        assert!(status == 200 && !body.contains(REPO), "{path}: {body}");
    }
}
