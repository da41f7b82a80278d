//! `/healthz`, `/readyz` and `/metrics`. They need no token, so they name what is wrong and leave why to the logs.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use flakeline_bus::Pulse;
use prometheus::{TEXT_FORMAT, TextEncoder};
use tokio::time::timeout;

use crate::Context;

/// Well over the longest that a batch can wait on a store or a destination, since a restart cures no outage.
const HANG: Duration = Duration::from_secs(10 * 60);
const PING_TIMEOUT: Duration = Duration::from_secs(2);

/// The consume loops of this process.
#[derive(Clone, Default)]
pub(crate) struct Loops(Arc<Mutex<Vec<(String, Pulse)>>>);

impl Loops {
    pub(crate) fn watch(&self, group: String) -> Pulse {
        let pulse = Pulse::default();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((group, pulse.clone()));
        pulse
    }

    fn each(&self, is_well: impl Fn(&Pulse) -> bool) -> Vec<(String, bool)> {
        let loops = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        loops.iter().map(|(group, pulse)| (group.clone(), is_well(pulse))).collect()
    }
}

/// What must work, beside the log, for a process to be ready.
#[derive(Clone, Copy)]
pub struct Needs {
    pub store: bool,
    /// Not in a process that takes requests: an outage at Slack must not take the gate out of service.
    pub loops: bool,
}

pub fn router(context: &Context, needs: Needs) -> Router {
    let (loops, context) = (context.loops.clone(), context.clone());
    Router::new()
        .route("/healthz", get(async move || verdict(loops.each(|pulse| pulse.silence() < HANG))))
        .route("/readyz", get(async move || verdict(readiness(&context, needs).await)))
        .route("/metrics", get(metrics))
}

async fn readiness(context: &Context, needs: Needs) -> Vec<(String, bool)> {
    async fn answers<T, E>(ping: impl Future<Output = Result<T, E>>) -> bool {
        matches!(timeout(PING_TIMEOUT, ping).await, Ok(Ok(_)))
    }
    let store = async { !needs.store || answers(context.store.ping()).await };
    let (log, store) = tokio::join!(answers(context.log.ping()), store);
    let mut checks = context.loops.each(|pulse| !needs.loops || pulse.trouble().is_none());
    checks.extend([("log".to_owned(), log), ("clickhouse".to_owned(), store)]);
    checks
}

fn verdict(checks: Vec<(String, bool)>) -> (StatusCode, String) {
    let failing: Vec<_> = checks.into_iter().filter(|(_, is_well)| !is_well).map(|(name, _)| name).collect();
    if failing.is_empty() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, format!("failing: {}\n", failing.join(", ")))
    }
}

/// Prometheus asks each process directly. What comes through a proxy may come from anywhere.
async fn metrics(headers: HeaderMap) -> Result<impl IntoResponse, StatusCode> {
    if headers.contains_key("x-forwarded-for") || headers.contains_key(header::FORWARDED) {
        return Err(StatusCode::NOT_FOUND);
    }
    let text = TextEncoder::new().encode_to_string(&prometheus::gather());
    Ok(([(header::CONTENT_TYPE, TEXT_FORMAT)], text.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?))
}
