//! A known history, sent as CI would send it whatever happens to the servers.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use flakeline_core::api::{GateBody, LogPlace, Receipt, Wait};
use flakeline_core::gate::{Options, Request, Verdict};
use flakeline_core::time::{HOUR, Time};
use flakeline_core::wire::{self, Packed};
use flakeline_synth::{Cause, Plan};
use tokio::task::JoinSet;

use crate::{Stack, eventually, http_client};

pub struct Parcel {
    body: Bytes,
    pub results: usize,
    /// For a run with a failure that nothing may excuse.
    must_block: Option<Request>,
}

/// Every run is under a day old, so leases are granted and people are told.
pub fn history(seed: u64, tests: usize, changes: usize) -> Vec<Parcel> {
    let (start, span) = (Time::from(SystemTime::now()) - HOUR * 20, HOUR * 19);
    let flaky_share = (12.0 / tests as f64).max(0.002);
    let plan = Plan {
        seed,
        tests,
        changes,
        start,
        span,
        flaky_share,
        flake_rates: vec![0.02, 0.1, 0.3],
        regression_share: 0.3,
        ..Plan::default()
    };
    let parcel = |job: flakeline_synth::Job| {
        let is_real =
            job.failures.iter().any(|it| matches!(it.cause, Cause::Regression(it) if !it.usual_way));
        Parcel {
            body: zstd::bulk::compress(&Packed::new(&job.upload).encode(), 1).expect("a valid level").into(),
            results: job.upload.results.len(),
            must_block: is_real
                .then(|| Request::new(&job.upload, Options { ran_all: true, ..Options::default() })),
        }
    };
    plan.history().map(parcel).collect()
}

/// Sends one upload at a time, so that each partition has the same order in every run.
pub struct Feed {
    http: reqwest::Client,
    collector: String,
    api: String,
    token: String,
    places: Vec<LogPlace>,
    gates: JoinSet<Option<Verdict>>,
}

impl Feed {
    pub fn new(stack: &Stack) -> Feed {
        let (collector, api, token) = (stack.url_of("collector"), stack.url(), stack.token().to_owned());
        Feed { http: http_client(), collector, api, token, places: Vec::new(), gates: JoinSet::new() }
    }

    /// With a pause after each. Every tenth is sent twice, as by a client that lost the answer.
    pub async fn send(&mut self, parcels: &[Parcel], pause: Duration) {
        for (index, parcel) in parcels.iter().enumerate() {
            if index % 10 == 9 {
                self.upload(parcel).await;
            }
            let places = self.upload(parcel).await.places;
            self.places.extend(&places);
            if let Some(request) = parcel.must_block.clone() {
                let asking = self.http.post(format!("{}/v1/gate", self.api)).bearer_auth(&self.token);
                let asking = asking.json(&GateBody { request, places });
                self.gates.spawn(async { asking.send().await.ok()?.json().await.ok() });
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn upload(&self, parcel: &Parcel) -> Receipt {
        eventually("an upload to be acknowledged", async || {
            let request = self.http.post(format!("{}/v1/uploads", self.collector)).bearer_auth(&self.token);
            let request =
                request.header("Content-Type", wire::CONTENT_TYPE).header("Content-Encoding", "zstd");
            request.body(parcel.body.clone()).send().await.ok()?.json().await.ok()
        })
        .await
    }

    /// Waits until all that was acknowledged is scored. Returns how many real failures the gate gave a verdict on.
    pub async fn finish(mut self) -> usize {
        self.places.sort_by_key(|place| (place.partition, -place.offset));
        self.places.dedup_by_key(|place| place.partition);
        let wait = || {
            self.http
                .post(format!("{}/v1/wait", self.api))
                .bearer_auth(&self.token)
                .json(&Wait { places: self.places.clone() })
        };
        eventually("every acknowledged upload to be scored", async || {
            wait().send().await.ok()?.error_for_status().ok()
        })
        .await;
        let verdicts: Vec<_> = self.gates.join_all().await.into_iter().flatten().collect();
        assert_eq!(verdicts.iter().find(|verdict| verdict.passed), None, "the gate was wrongly green");
        verdicts.len()
    }
}
