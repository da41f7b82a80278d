//! Sends uploads over HTTP, waits until they are scored, and checks the counts.

use std::time::{Duration, Instant};

use flakeline_core::api::{LogPlace, Receipt, Wait};
use flakeline_core::wire;
use flakeline_tests::Stack;
use futures_util::{StreamExt, stream};
use reqwest::{RequestBuilder, Response, StatusCode};

use crate::workload::{Body, Expected};

/// The sender keeps no more results than this ahead of the scorers, so that the rate is one that can be kept up.
const WINDOW: u64 = 8_000_000;
/// How many tests have their executions checked through the API.
const CHECKED_TESTS: usize = 20;

pub struct Sender {
    http: reqwest::Client,
    collector: String,
    api: String,
    token: String,
}

#[derive(Clone, Copy)]
pub struct Pace {
    pub at_once: usize,
    /// Nothing more is sent after this.
    pub longest: Duration,
    /// None for as fast as the system takes them.
    pub results_a_second: Option<u64>,
}

impl Pace {
    pub const ALL: Pace = Pace { at_once: 16, longest: Duration::MAX, results_a_second: None };
}

pub struct Sent<'a> {
    pub bodies: &'a [Body],
    /// From the first byte until the last result is stored, scored and triaged.
    pub took: Duration,
}

impl Sent<'_> {
    pub fn results(&self) -> u64 {
        self.bodies.iter().map(|body| body.results).sum()
    }
}

impl Sender {
    /// `collector` names the process that takes the uploads.
    pub fn new(stack: &Stack, collector: &str) -> Sender {
        let http = reqwest::Client::builder().no_proxy().build().expect("an HTTP client");
        Sender { http, collector: stack.url_of(collector), api: stack.url(), token: stack.token().to_owned() }
    }

    /// Asks again while the server is busy or behind, as the client does.
    async fn answer(&self, request: impl Fn() -> RequestBuilder) -> Response {
        loop {
            let response = request().bearer_auth(&self.token).send().await.expect("an answer");
            match response.status() {
                StatusCode::GATEWAY_TIMEOUT => {}
                StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
                status if status.is_success() => return response,
                status => panic!("{status}: {}", response.text().await.unwrap_or_default()),
            }
        }
    }

    pub async fn post(&self, path: &str, body: &impl serde::Serialize) -> Response {
        self.answer(|| self.http.post(format!("{}{path}", self.api)).json(body)).await
    }

    pub async fn get(&self, path: &str) -> Response {
        self.answer(|| self.http.get(format!("{}{path}", self.api))).await
    }

    pub async fn upload(&self, body: &Body) -> Receipt {
        let request = || {
            let request = self.http.post(format!("{}/v1/uploads", self.collector)).body(body.bytes.clone());
            request.header("Content-Type", wire::CONTENT_TYPE).header("Content-Encoding", "zstd")
        };
        self.answer(request).await.json().await.expect("a receipt")
    }

    pub async fn send<'a>(&self, bodies: &'a [Body], pace: Pace) -> Sent<'a> {
        let start = Instant::now();
        let mut before = 0;
        let uploads = bodies.iter().take_while(|_| start.elapsed() < pace.longest).map(|body| {
            let due = pace
                .results_a_second
                .map(|rate| start + Duration::from_secs_f64(before as f64 / rate as f64));
            before += body.results;
            async move {
                if let Some(due) = due {
                    tokio::time::sleep_until(due.into()).await;
                }
                self.upload(body).await
            }
        });
        let mut receipts = stream::iter(uploads).buffered(pace.at_once);
        let (mut sent, mut in_half, mut newest, mut earlier) = (0, 0, Vec::<LogPlace>::new(), Vec::new());
        while let Some(receipt) = receipts.next().await {
            (sent, in_half) = (sent + 1, in_half + receipt.results);
            newest.extend(receipt.places);
            newest.sort_by_key(|place| (place.partition, -place.offset));
            newest.dedup_by_key(|place| place.partition);
            if in_half > WINDOW / 2 {
                let places = std::mem::replace(&mut earlier, newest.clone());
                self.post("/v1/wait", &Wait { places }).await;
                in_half = 0;
            }
        }
        self.post("/v1/wait", &Wait { places: newest }).await;
        Sent { bodies: &bodies[..sent], took: start.elapsed() }
    }

    /// Panics unless the store holds exactly what was sent.
    pub async fn check(&self, stack: &Stack, expected: &Expected) {
        let stored = stack.sql(
            "SELECT (SELECT count() FROM uploads FINAL), (SELECT sum(length(durations)) FROM results FINAL),
                (SELECT count() FROM failures FINAL)",
        );
        let Expected { uploads, results, failures, executions } = expected;
        assert_eq!(
            stored.await,
            format!("{uploads}\t{results}\t{failures}"),
            "uploads, results and failures"
        );
        for (test, job_runs) in executions.iter().take(CHECKED_TESTS) {
            let explained: serde_json::Value =
                self.get(&format!("/v1/tests/{test}")).await.json().await.expect("JSON");
            assert_eq!(explained["test"]["executions"], job_runs.len(), "executions of {test}");
        }
    }
}
