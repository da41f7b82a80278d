//! Stands between the services and ClickHouse, to make it fail and to catch a worker between two steps.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use flakeline_settings::ClickHouse;
use tokio::sync::oneshot;

use crate::http_client;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mood {
    #[default]
    Well,
    Down,
    Slow,
    /// Inserts succeed, and their answers are lost.
    Mute,
    DiskFull,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Before,
    After,
}

/// Dropping it lets the insert go on, or its answer go back.
pub type Held = oneshot::Sender<()>;

#[derive(Default)]
struct Plan {
    mood: Mood,
    trap: Option<(&'static str, Moment, oneshot::Sender<Held>)>,
}

#[derive(Clone)]
pub struct Proxy {
    /// The way to the database through it.
    pub database: ClickHouse,
    target: String,
    plan: Arc<Mutex<Plan>>,
    http: reqwest::Client,
}

impl Proxy {
    pub async fn start(database: &ClickHouse) -> Proxy {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let url = Some(format!("http://{}", listener.local_addr().expect("an address")));
        let target = database.url.clone().expect("a URL").trim_end_matches('/').to_owned();
        let proxy = Proxy {
            database: ClickHouse { url, ..database.clone() },
            target,
            plan: Arc::default(),
            http: http_client(),
        };
        // In a task of its own, a request goes on after its sender has died, as it would on a network.
        let pass = async |State(proxy): State<Proxy>, request| {
            tokio::spawn(proxy.pass(request)).await.ok().flatten().ok_or(StatusCode::BAD_GATEWAY)
        };
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(pass).with_state(proxy.clone())).into_future(),
        );
        proxy
    }

    pub fn feel(&self, mood: Mood) {
        self.plan.lock().unwrap().mood = mood;
    }

    /// Resolves once the next insert into this table is held.
    pub fn catch(&self, table: &'static str, moment: Moment) -> oneshot::Receiver<Held> {
        let (caught, waiting) = oneshot::channel();
        self.plan.lock().unwrap().trap = Some((table, moment, caught));
        waiting
    }

    async fn hold(&self, insert: &str, now: Moment) {
        let is_it = |(table, moment, _): &mut (&str, Moment, _)| {
            *moment == now && insert.starts_with(&format!("{table}("))
        };
        let trap = self.plan.lock().unwrap().trap.take_if(is_it);
        if let Some((.., caught)) = trap {
            let (held, released) = oneshot::channel();
            drop(caught.send(held));
            _ = released.await;
        }
    }

    async fn pass(self, request: Request) -> Option<Response> {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.ok()?;
        let mut parameters = url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes());
        let insert =
            parameters.find_map(|(_, value)| Some(value.strip_prefix("INSERT INTO ")?.replace('`', "")));
        let mood = self.plan.lock().unwrap().mood;
        match (mood, &insert) {
            (Mood::Down, _) => return None,
            (Mood::DiskFull, Some(_)) => {
                let said =
                    "Code: 243. DB::Exception: Cannot reserve 1.00 MiB, not enough space. (NOT_ENOUGH_SPACE)";
                return Some((StatusCode::INTERNAL_SERVER_ERROR, said).into_response());
            }
            (Mood::Slow, _) => tokio::time::sleep(Duration::from_millis(700)).await,
            _ => {}
        }
        let (table, mut headers) = (insert.clone().unwrap_or_default(), head.headers);
        headers.remove("transfer-encoding");
        self.hold(&table, Moment::Before).await;
        let answer = self
            .http
            .request(head.method, format!("{}{}", self.target, head.uri))
            .headers(headers)
            .body(body);
        let answer = answer.send().await.ok()?;
        let (status, mut headers) = (answer.status(), answer.headers().clone());
        headers.remove("transfer-encoding");
        let body = answer.bytes().await.ok()?;
        self.hold(&table, Moment::After).await;
        (mood != Mood::Mute || insert.is_none()).then(|| (status, headers, body).into_response())
    }
}
