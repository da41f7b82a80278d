//! GitHub's REST API.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use flakeline_core::Text;
use flakeline_core::time::{MINUTE, Time};
use flakeline_settings::Settings;
use reqwest::redirect::Policy;
use reqwest::{Method, RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::login::Login;
use crate::lane::Queue;
use crate::outside::{self, Pacer, real_time};
use crate::text::line;
use crate::trouble::{Trouble, number_in};

/// Of 100 items each.
const MAX_PAGES: usize = 500;

pub struct Client {
    pub settings: Arc<Settings>,
    http: reqwest::Client,
    login: Login,
    pacer: Pacer,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// A limit is the token's, so every lane keeps to it.
    limited_until: Time,
    installations: HashMap<Text, (SecretString, Time)>,
}

/// The client, for one repository.
#[derive(Clone, Copy)]
pub struct Repo<'a> {
    pub client: &'a Client,
    pub name: &'a str,
}

impl Client {
    /// None if the settings give no credentials.
    pub fn new(settings: &Arc<Settings>) -> anyhow::Result<Option<Client>> {
        let Some(login) = Login::new(&settings.github)? else { return Ok(None) };
        // A renamed repository redirects. The token is dropped from a request that leaves the host.
        let http = outside::client(Policy::limited(3))?;
        Ok(Some(Client {
            settings: Arc::clone(settings),
            http,
            login,
            pacer: Pacer::default(),
            known: Mutex::default(),
        }))
    }

    pub fn repo<'a>(&'a self, name: &'a str) -> Repo<'a> {
        Repo { client: self, name }
    }

    fn known(&self) -> std::sync::MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn url(&self, path: &str) -> String {
        format!("{}/{path}", self.settings.github.api_url.trim_end_matches('/'))
    }

    /// None for what does not exist, or no longer.
    async fn send(&self, request: RequestBuilder, token: &SecretString) -> Result<Option<Response>, Trouble> {
        let left = self.known().limited_until.since(real_time());
        if !left.is_zero() {
            return Err(Trouble::Limited(left));
        }
        let request =
            request.bearer_auth(token.expose_secret()).header("accept", "application/vnd.github+json");
        let response = request.header("x-github-api-version", "2022-11-28").send().await?;
        let trouble = match response.status().as_u16() {
            200..300 => return Ok(Some(response)),
            404 | 410 => return Ok(None),
            _ => trouble_in(response).await,
        };
        match trouble {
            Trouble::Limited(wait) => self.known().limited_until = real_time() + wait,
            Trouble::Unauthorized(_) => self.known().installations.clear(),
            _ => {}
        }
        Err(trouble)
    }
}

async fn trouble_in(response: Response) -> Trouble {
    let status = response.status().as_u16();
    let reset = number_in(&response, "x-ratelimit-reset")
        .filter(|_| number_in(&response, "x-ratelimit-remaining") == Some(0));
    let wait = number_in(&response, "retry-after")
        .or(reset.map(|at| at.saturating_sub(real_time().0 as u64 / 1000)));
    let body: Value = response.json().await.unwrap_or_default();
    let message = line(body["message"].as_str().unwrap_or_default(), 200);
    let said = format!("GitHub answered {status} {message}");
    match status {
        403 | 429 if status == 429 || wait.is_some() || message.contains("rate limit") => {
            Trouble::limited_for(wait.unwrap_or(60))
        }
        401 => Trouble::Unauthorized(said),
        403 if message.contains("locked") || message.contains("archived") => Trouble::Refused(said),
        400 | 409 | 422 => Trouble::Refused(said),
        408 | 500.. => Trouble::Unavailable(said),
        _ => Trouble::Misconfigured(said),
    }
}

impl Repo<'_> {
    pub fn missing(self) -> Trouble {
        Trouble::Misconfigured(format!(
            "GitHub shows these credentials no repository {} with issues; see github.repos",
            self.name
        ))
    }

    async fn token(self) -> Result<SecretString, Trouble> {
        let Client { login, http, .. } = self.client;
        let app = match login {
            Login::Token(token) => return Ok(token.clone()),
            Login::App(app) => app,
        };
        let held = self.client.known().installations.get(self.name).cloned();
        if let Some((token, _)) = held.filter(|(_, until)| real_time() + MINUTE * 5 < *until) {
            return Ok(token);
        }
        let own = app
            .token(real_time())
            .map_err(|_| Trouble::Misconfigured("github.private_key cannot sign".into()))?;
        let ask = async |request| {
            Ok::<Value, Trouble>(
                self.client.send(request, &own).await?.ok_or_else(|| self.missing())?.json().await?,
            )
        };
        let installation = ask(http.get(self.url("/installation"))).await?;
        let granted =
            ask(http
                .post(self.client.url(&format!("app/installations/{}/access_tokens", installation["id"]))))
            .await?;
        let token = SecretString::from(granted["token"].as_str().unwrap_or_default());
        let until = granted["expires_at"].as_str().and_then(|at| at.parse().ok()).unwrap_or_default();
        self.client.known().installations.insert(self.name.into(), (token.clone(), until));
        Ok(token)
    }

    fn url(self, path: &str) -> String {
        self.client.url(&format!("repos/{}{path}", self.name))
    }

    pub async fn get<T: DeserializeOwned>(
        self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Option<T>, Trouble> {
        match self
            .client
            .send(self.client.http.get(self.url(path)).query(query), &self.token().await?)
            .await?
        {
            Some(response) => Ok(Some(response.json().await?)),
            None => Ok(None),
        }
    }

    /// Every page.
    pub async fn list<T: DeserializeOwned>(
        self,
        path: &str,
        query: &[(&str, &str)],
    ) -> Result<Option<Vec<T>>, Trouble> {
        let (mut request, mut items) =
            (self.client.http.get(self.url(path)).query(query).query(&[("per_page", 100)]), Vec::new());
        for _ in 0..MAX_PAGES {
            let Some(response) = self.client.send(request, &self.token().await?).await? else {
                return Ok(None);
            };
            let next = next_page(&response).filter(|next| next.origin() == response.url().origin());
            items.extend(response.json::<Vec<T>>().await?);
            let Some(next) = next else { return Ok(Some(items)) };
            request = self.client.http.get(next);
        }
        Err(Trouble::Misconfigured(format!("{path} has over {MAX_PAGES} pages")))
    }

    /// `before` runs once it is this write's turn, to note that it is about to be made.
    pub async fn write(
        self,
        queue: &Queue,
        (method, path): (Method, &str),
        body: &Value,
        before: impl Future<Output = Result<(), Trouble>>,
    ) -> Result<Option<Value>, Trouble> {
        let (token, _turn) = (self.token().await?, queue.turn(&self.client.pacer).await?);
        before.await?;
        let Some(response) =
            self.client.send(self.client.http.request(method, self.url(path)).json(body), &token).await?
        else {
            return Ok(None);
        };
        Ok(Some(serde_json::from_slice(&response.bytes().await?).unwrap_or_default()))
    }

    /// A write that can be repeated.
    pub async fn patch(self, queue: &Queue, path: &str, body: &Value) -> Result<Option<Value>, Trouble> {
        self.write(queue, (Method::PATCH, path), body, async { Ok(()) }).await
    }

    pub async fn default_branch(self) -> Result<String, Trouble> {
        let about: Value = self.get("", &[]).await?.ok_or_else(|| self.missing())?;
        Ok(about["default_branch"].as_str().unwrap_or_default().to_owned())
    }
}

fn next_page(response: &Response) -> Option<reqwest::Url> {
    let links = response.headers().get("link")?.to_str().ok()?;
    let next = links
        .split('<')
        .filter_map(|link| link.split_once('>'))
        .find(|(_, rest)| rest.contains("rel=\"next\""))?;
    next.0.parse().ok()
}
