//! GitHub's REST API for one repository, under Enterprise Server's `/api/v3`.

use std::collections::VecDeque;
use std::time::{Duration, Instant, SystemTime};

use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use flakeline_core::time::{HOUR, MINUTE, Time};
use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use serde_json::{Value, json};

use super::server::{Fake, Request, Service, json, status, text};

pub const TOKEN: &str = "ghp_fake";
pub const APP_ID: &str = "4711";
const INSTALLATION_TOKEN: &str = "ghs_fake";

pub type GitHub = Fake<Repository>;

#[derive(Debug, Default)]
pub struct Repository {
    pub name: String,
    /// A name that it once had, which redirects.
    pub old_name: Option<String>,
    /// Pull requests are among them. An issue's number is its place, from 1.
    pub issues: Vec<Issue>,
    /// A comment's id is its place, from 1.
    pub comments: Vec<Comment>,
    /// On `main`, oldest first: each commit and the files that it changed.
    pub commits: Vec<(String, Vec<String>)>,
    /// The file name and inputs of each dispatched workflow.
    pub dispatches: Vec<(String, Value)>,
    /// What befalls the next writes.
    pub faults: VecDeque<Fault>,
    pub token_revoked: bool,
    /// Without push access, the labels of a new issue are dropped in silence.
    pub drops_labels: bool,
    /// The status and path of each request that got an error.
    pub errors: Vec<(u16, String)>,
    /// Requests that came while a rate limit said to wait.
    pub impatient: usize,
    api_url: String,
    app_key: Option<PKey<Private>>,
    writes: Vec<Instant>,
    barred: Option<(Fault, SystemTime)>,
}

#[derive(Clone, Debug, Default)]
pub struct Issue {
    pub title: String,
    pub body: String,
    pub labels: Vec<String>,
    pub is_pull_request: bool,
    /// When and why it was closed.
    pub closed: Option<(Time, String)>,
    pub updated_at: Time,
}

#[derive(Clone, Debug, Default)]
pub struct Comment {
    pub issue: usize,
    pub body: String,
    pub edits: u32,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// 403 for so many seconds, with `x-ratelimit-remaining: 0` and the time of the reset.
    Exhausted(u64),
    /// 429 for so many seconds, with `retry-after`.
    SecondaryLimit(u64),
    Status(u16),
    /// The write is made, and the answer never comes.
    Unanswered,
}

impl GitHub {
    pub fn start(repo: &str) -> GitHub {
        let api_url = |url| format!("{url}/api/v3");
        Fake::serve(|url| Repository {
            name: repo.to_owned(),
            api_url: api_url(url.to_owned()),
            ..Repository::default()
        })
    }

    pub fn api_url(&self) -> String {
        self.read(|it| it.api_url.clone())
    }

    /// Installs the App [`APP_ID`], and returns its private key as GitHub hands it out.
    pub fn install_app(&self) -> String {
        let key = openssl::rsa::Rsa::generate(2048).expect("a key");
        let pem = String::from_utf8(key.private_key_to_pem().expect("PEM")).expect("PEM is text");
        self.change(|it| it.app_key = PKey::from_rsa(key).ok());
        pem
    }

    /// Waits for an issue, other than a pull request, of which `holds` is true.
    pub async fn issue(&self, what: &str, holds: impl Fn(&Issue) -> bool) -> Issue {
        self.until(what, |it| it.issues.iter().find(|it| !it.is_pull_request && holds(it)).cloned()).await
    }
}

fn problem(code: u16, message: &str) -> Response {
    json(code, json!({"message": message}))
}

fn now() -> Time {
    SystemTime::now().into()
}

impl Service for Repository {
    fn answer(&mut self, request: &Request) -> Option<Response> {
        let is_write = request.method != "GET" && !request.path.ends_with("/access_tokens");
        let refusal = self.refusal(request, is_write);
        let fault = if is_write && refusal.is_none() { self.faults.pop_front() } else { None };
        let response = refusal.unwrap_or_else(|| match fault {
            Some(Fault::Status(code)) => problem(code, "Server Error"),
            Some(fault @ (Fault::Exhausted(seconds) | Fault::SecondaryLimit(seconds))) => {
                let until = SystemTime::now() + Duration::from_secs(seconds);
                self.barred = Some((fault, until));
                limited(fault, until)
            }
            Some(Fault::Unanswered) | None => {
                self.route(request).unwrap_or_else(|| problem(404, "Not Found"))
            }
        });
        if response.status().as_u16() >= 400 {
            self.errors.push((response.status().as_u16(), request.path.clone()));
        }
        (!matches!(fault, Some(Fault::Unanswered))).then_some(response)
    }
}

fn limited(fault: Fault, until: SystemTime) -> Response {
    if let Fault::SecondaryLimit(seconds) = fault {
        let headers = [("retry-after", seconds.to_string())];
        return (headers, problem(429, "You have exceeded a secondary rate limit")).into_response();
    }
    let reset = (Time::from(until).0 / 1000 + 1).to_string();
    let headers = [("x-ratelimit-remaining", "0".to_owned()), ("x-ratelimit-reset", reset)];
    (headers, problem(403, "API rate limit exceeded")).into_response()
}

impl Repository {
    fn refusal(&mut self, request: &Request, is_write: bool) -> Option<Response> {
        let is_of_app = request.path.ends_with("/installation") || request.path.ends_with("/access_tokens");
        let is_known = match (is_of_app, &self.app_key) {
            (true, key) => key.as_ref().is_some_and(|key| is_app(request.bearer(), key).unwrap_or(false)),
            (false, Some(_)) => request.bearer() == INSTALLATION_TOKEN,
            (false, None) => request.bearer() == TOKEN,
        };
        if request.header("user-agent").is_empty() {
            return Some(problem(403, "Please make sure your request has a User-Agent header"));
        }
        if !is_known || self.token_revoked {
            return Some(problem(401, "Bad credentials"));
        }
        if let Some((fault, until)) = self.barred.filter(|&(_, until)| is_write && SystemTime::now() < until)
        {
            self.impatient += 1;
            return Some(limited(fault, until));
        }
        let within = |span| self.writes.iter().filter(|at| at.elapsed() < span).count();
        if is_write && (within(MINUTE) >= 80 || within(HOUR) >= 500) {
            return Some(limited(Fault::SecondaryLimit(60), SystemTime::now()));
        }
        self.writes.extend(is_write.then(Instant::now));
        None
    }

    fn route(&mut self, request: &Request) -> Option<Response> {
        let path = request.path.strip_prefix("/api/v3/")?;
        if path == "app/installations/1/access_tokens" && request.method == "POST" {
            return Some(json(201, json!({"token": INSTALLATION_TOKEN, "expires_at": now() + HOUR})));
        }
        let under = |name: &String| path.strip_prefix(&format!("repos/{name}"));
        if let Some(rest) = self.old_name.as_ref().and_then(under) {
            let location = link(&format!("{}/repos/{}{rest}", self.api_url, self.name), request, None);
            let code = if request.method == "GET" { 301 } else { 307 };
            return Some((status(code), [("location", location)]).into_response());
        }
        let steps: Vec<_> = under(&self.name)?.split('/').skip(1).collect();
        let body = request.json();
        if text(&body["body"]).chars().count() > 65_536 || text(&body["title"]).chars().count() > 256 {
            return Some(problem(422, "Validation Failed"));
        }
        let place = |number: &str| number.parse::<usize>().ok()?.checked_sub(1);
        Some(match (request.method.as_str(), steps.as_slice()) {
            ("GET", []) => json(200, json!({"default_branch": "main"})),
            ("GET", ["installation"]) => json(200, json!({"id": 1})),
            ("GET", ["issues"]) => self.page(self.list_issues(request), request),
            ("POST", ["issues"]) => {
                let labels =
                    serde_json::from_value(body["labels"].clone()).ok().filter(|_| !self.drops_labels);
                self.issues.push(Issue { labels: labels.unwrap_or_default(), ..Issue::default() });
                json(201, self.edit_issue(self.issues.len() - 1, &body)?)
            }
            ("GET", ["issues", number]) => json(200, self.issue(place(number)?)?),
            ("PATCH", ["issues", number]) => json(200, self.edit_issue(place(number)?, &body)?),
            ("PATCH", ["issues", "comments", id]) => {
                let comment = self.comments.get_mut(place(id)?)?;
                (comment.body, comment.edits) = (text(&body["body"]).to_owned(), comment.edits + 1);
                json(200, json!({"id": place(id)? + 1, "body": body["body"]}))
            }
            ("GET", ["issues", number, "comments"]) => {
                let issue = place(number).filter(|&place| place < self.issues.len())? + 1;
                let own = self.comments.iter().zip(1..).filter(|(comment, _)| comment.issue == issue);
                self.page(own.map(|(comment, id)| json!({"id": id, "body": comment.body})).collect(), request)
            }
            ("POST", ["issues", number, "comments"]) => {
                let issue = place(number).filter(|&place| place < self.issues.len())? + 1;
                self.comments.push(Comment { issue, body: text(&body["body"]).to_owned(), edits: 0 });
                json(201, json!({"id": self.comments.len(), "body": body["body"]}))
            }
            ("GET", ["compare", range]) => json(200, self.compare(range)?),
            ("GET", ["commits"]) => {
                let path = request.param("path");
                let touching =
                    self.commits.iter().rev().filter(|(_, files)| files.iter().any(|it| it == path));
                self.page(touching.map(|(sha, _)| commit(sha)).collect(), request)
            }
            ("POST", ["actions", "workflows", file, "dispatches"]) if body["ref"] == "main" => {
                self.dispatches.push(((*file).to_owned(), body["inputs"].clone()));
                status(204).into_response()
            }
            // The workflow has the `run-name` that the manual gives it.
            ("GET", ["actions", "workflows", _, "runs"]) => {
                let run = |(_, inputs): &(_, Value)| json!({"display_title": format!("Fix #{}", text(&inputs["issue"]))});
                json(200, json!({"workflow_runs": self.dispatches.iter().rev().map(run).collect::<Vec<_>>()}))
            }
            _ => return None,
        })
    }

    fn issue(&self, place: usize) -> Option<Value> {
        let issue = self.issues.get(place)?;
        let (closed_at, reason) = issue.closed.clone().unzip();
        let mut json = json!({
            "number": place + 1,
            "title": issue.title,
            "body": Some(&issue.body).filter(|body| !body.is_empty()),
            "state": if closed_at.is_some() { "closed" } else { "open" },
            "state_reason": reason,
            "closed_at": closed_at,
            "repository_url": format!("{}/repos/{}", self.api_url, self.name),
        });
        if issue.is_pull_request {
            json["pull_request"] = json!({});
        }
        Some(json)
    }

    fn list_issues(&self, request: &Request) -> Vec<Value> {
        let since: Time = request.param("since").parse().unwrap_or_default();
        let is_wanted = |issue: &Issue| {
            issue.updated_at >= since && (issue.closed.is_none() || request.param("state") == "all")
        };
        let wanted = self.issues.iter().enumerate().filter(|(_, issue)| is_wanted(issue));
        let mut issues: Vec<_> = wanted.filter_map(|(place, _)| self.issue(place)).collect();
        if request.param("direction") != "asc" {
            issues.reverse();
        }
        issues
    }

    fn edit_issue(&mut self, place: usize, change: &Value) -> Option<Value> {
        let issue = self.issues.get_mut(place)?;
        for (field, name) in [(&mut issue.title, "title"), (&mut issue.body, "body")] {
            change[name].as_str().inspect(|&new| new.clone_into(field));
        }
        match text(&change["state"]) {
            "closed" => issue.closed = Some((now(), text(&change["state_reason"]).to_owned())),
            "open" => issue.closed = None,
            _ => {}
        }
        issue.updated_at = now();
        self.issue(place)
    }

    fn compare(&self, range: &str) -> Option<Value> {
        let place = |name: &str| match name {
            "main" => self.commits.len().checked_sub(1),
            _ => self.commits.iter().position(|(sha, _)| sha == name),
        };
        let (base, head) = range.split_once("...")?;
        let (base, head) = (place(base)?, place(head)?);
        let later = self.commits.get(base + 1..=head).unwrap_or_default();
        let files = later.iter().flat_map(|(_, files)| files).take(300);
        Some(json!({
            "status": if head > base { "ahead" } else if head == base { "identical" } else { "behind" },
            "total_commits": later.len(),
            "commits": later.iter().take(250).map(|(sha, _)| commit(sha)).collect::<Vec<_>>(),
            "files": files.map(|file| json!({"filename": file})).collect::<Vec<_>>(),
        }))
    }

    fn page(&self, items: Vec<Value>, request: &Request) -> Response {
        let size = request.param("per_page").parse().unwrap_or(30).clamp(1, 100);
        let page = request.param("page").parse().unwrap_or(1).max(1);
        let last = items.len().div_ceil(size);
        let mut response = json(200, items.into_iter().skip((page - 1) * size).take(size).collect());
        if page < last {
            let url = format!("{}{}", self.api_url, &request.path["/api/v3".len()..]);
            let [next, last] = [page + 1, last].map(|page| link(&url, request, Some(page)));
            let header = format!("<{next}>; rel=\"next\", <{last}>; rel=\"last\"");
            response.headers_mut().insert("link", header.parse().expect("a URL fits a header"));
        }
        response
    }
}

fn commit(sha: &str) -> Value {
    json!({"sha": sha, "commit": {"message": format!("Change {sha}\n\nWith a body."), "author": {"name": "author"}}})
}

/// `url` with the request's query, at another page.
fn link(url: &str, request: &Request, page: Option<usize>) -> String {
    let mut query = request.query.clone();
    query.extend(page.map(|page| ("page".to_owned(), page.to_string())));
    url::Url::parse_with_params(url, query).expect("a URL").into()
}

/// Whether this is the App's JSON Web Token, good now and for no more than ten minutes.
fn is_app(token: &str, key: &PKey<Private>) -> Option<bool> {
    let (signed, signature) = token.rsplit_once('.')?;
    let decode =
        |part: &str| serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    let (header, claims) =
        signed.split_once('.').and_then(|(header, claims)| decode(header).zip(decode(claims)))?;
    let mut verifier = openssl::sign::Verifier::new(MessageDigest::sha256(), key).ok()?;
    let is_signed =
        verifier.verify_oneshot(&BASE64_URL_SAFE_NO_PAD.decode(signature).ok()?, signed.as_bytes()).ok()?;
    let (now, issued, expires) = (now().0 / 1000, claims["iat"].as_i64()?, claims["exp"].as_i64()?);
    let is_current = issued <= now && (now..=now + 600).contains(&expires);
    Some(is_signed && is_current && header["alg"] == "RS256" && claims["iss"] == APP_ID)
}
