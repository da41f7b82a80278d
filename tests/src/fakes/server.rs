//! Serves a fake on loopback from a thread of its own, and lets a test read, change and wait on its state.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::Query;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde_json::Value;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{oneshot, watch};

const PATIENCE: Duration = Duration::from_secs(90);

pub struct Request {
    pub method: Method,
    pub path: String,
    pub query: HashMap<String, String>,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    pub fn bearer(&self) -> &str {
        self.header("authorization").strip_prefix("Bearer ").unwrap_or_default()
    }

    pub fn param(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }
}

pub trait Service: std::fmt::Debug + Send + Sync + 'static {
    /// None leaves the caller waiting for ever.
    fn answer(&mut self, request: &Request) -> Option<Response>;
}

pub fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).expect("a status code")
}

pub fn json(code: u16, body: Value) -> Response {
    (status(code), axum::Json(body)).into_response()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Stops when dropped.
pub struct Fake<S> {
    url: String,
    pub(super) state: Arc<watch::Sender<S>>,
    pub(super) runtime: Handle,
    _stop: oneshot::Sender<()>,
}

impl<S: Service> Fake<S> {
    /// `service` is given the address at which it will be served.
    pub(super) fn serve(service: impl FnOnce(&str) -> S) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().expect("a runtime");
        let (listener, address) = listen(runtime.handle());
        let url = format!("http://{address}");
        let state = Arc::new(watch::Sender::new(service(&url)));
        let shared = Arc::clone(&state);
        let answer = move |method, uri: Uri, Query(query), headers, body| async move {
            let request = Request { method, path: uri.path().to_owned(), query, headers, body };
            let mut response = None;
            shared.send_modify(|service| response = service.answer(&request));
            match response {
                Some(response) => response,
                None => std::future::pending().await,
            }
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(answer)).into_future());
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::spawn(move || runtime.block_on(stopped));
        Fake { url, state, runtime: handle, _stop: stop }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn read<T>(&self, read: impl FnOnce(&S) -> T) -> T {
        read(&self.state.borrow())
    }

    pub fn change(&self, change: impl FnOnce(&mut S)) {
        self.state.send_modify(change);
    }

    /// Waits until `find` finds something, and otherwise panics with all that the fake has seen.
    pub async fn until<T>(&self, what: &str, mut find: impl FnMut(&S) -> Option<T>) -> T {
        let (mut changes, mut found) = (self.state.subscribe(), None);
        let is_found = |service: &S| {
            found = find(service);
            found.is_some()
        };
        drop(tokio::time::timeout(PATIENCE, changes.wait_for(is_found)).await);
        found.unwrap_or_else(|| panic!("waited in vain for {what}: {:#?}", *self.state.borrow()))
    }
}

pub fn listen(runtime: &Handle) -> (tokio::net::TcpListener, std::net::SocketAddr) {
    let _entered = runtime.enter();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").expect("a free port");
    listener.set_nonblocking(true).expect("a non-blocking socket");
    let address = listener.local_addr().expect("a bound socket");
    (tokio::net::TcpListener::from_std(listener).expect("a socket for tokio"), address)
}
