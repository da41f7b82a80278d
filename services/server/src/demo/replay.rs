//! Sends the demo's history as CI would have, with the clock following event time.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use flakeline_actions::{Parcel, await_classified, await_scored};
use flakeline_core::api::{GateBody, LogPlace};
use flakeline_core::gate::{Options, Request, Verdict};
use flakeline_core::time::{DAY, HOUR, Time};
use flakeline_core::upload::{Run, Totals, Upload};
use flakeline_core::wire::Packed;
use flakeline_runtime::Context;
use flakeline_synth::Plan;
use indicatif::{ProgressBar, ProgressStyle};
use secrecy::ExposeSecret;
use tokio::task::JoinHandle;

use super::{DAYS, REPO};

/// What pytest and Playwright wrote for a small suite, retries included.
const REPORTS: [(&str, &[u8]); 2] = [
    ("pytest", include_bytes!("pytest-reruns.junit.xml")),
    ("playwright", include_bytes!("playwright-retry.json")),
];
pub const REPORTS_REPO: &str = "acme/tools";

/// The clock runs no further ahead of the scorer than this, so that leases fall due in step with the runs.
const STRIDE: Duration = DAY;
const GATES_AT_ONCE: usize = 8;

#[derive(Default)]
pub struct Played {
    pub uploads: u64,
    pub results: u64,
    pub red: u64,
    pub saved: u64,
    pub took: Duration,
}

pub async fn play(context: &Context, url: &str, start: Time) -> Result<Played> {
    let plan = Plan {
        repo: REPO.into(),
        start,
        span: DAY * DAYS - HOUR,
        changes: 100,
        flaky_share: 0.012,
        trunk_regression_share: 0.05,
        ends_broken: true,
        ..Plan::default()
    };
    let style = ProgressStyle::with_template("Replaying a month of CI {wide_bar} day {pos} of {len}")?;
    let bar = ProgressBar::new(DAYS.into()).with_style(style);
    let http = reqwest::Client::builder().no_proxy().build()?;
    let mut player =
        Player { context, http, url, played: Played::default(), places: Vec::new(), gates: VecDeque::new() };
    let (began, mut caught_up) = (Instant::now(), start);
    for upload in plan.uploads() {
        if upload.run.at.since(caught_up) > STRIDE {
            await_scored(context, &std::mem::take(&mut player.places)).await?;
            caught_up = upload.run.at;
            bar.set_position(caught_up.since(start).as_secs() / DAY.as_secs());
        }
        context.clock.set(upload.run.at);
        player.send(&upload).await?;
    }
    player.await_gates(0).await?;
    context.clock.resume();
    for (job, report) in REPORTS {
        player.send(&sample(job, report, context.clock.now())).await?;
    }
    player.await_gates(0).await?;
    await_classified(context, &player.places).await?;
    bar.finish_and_clear();
    Ok(Played { took: began.elapsed(), ..player.played })
}

fn sample(job: &str, report: &[u8], at: Time) -> Upload {
    let reading = flakeline_reports::read_bytes(job, report, &Default::default());
    let (repo, branch, commit, id) = (REPORTS_REPO.into(), "main".into(), "5a3c9e1".into(), "1".into());
    let run = Run { repo, branch, commit, id, attempt: 1, job: job.into(), at, ..Run::default() };
    Upload { run, results: reading.results, errors: reading.errors, ..Upload::default() }
}

struct Player<'a> {
    context: &'a Context,
    http: reqwest::Client,
    url: &'a str,
    played: Played,
    /// Of the uploads that nobody has waited for yet.
    places: Vec<LogPlace>,
    gates: VecDeque<JoinHandle<reqwest::Result<Verdict>>>,
}

impl Player<'_> {
    async fn send(&mut self, upload: &Upload) -> Result<()> {
        let receipt =
            Parcel::new(Packed::new(upload), self.context.clock.now())?.publish(self.context).await?;
        self.played.uploads += 1;
        self.played.results += receipt.results;
        self.places.extend(&receipt.places);
        if Totals::of(&upload.results).failed > 0 {
            let request = Request::new(upload, Options { ran_all: true, ..Options::default() });
            let token = self.context.admin_token().map_or("", ExposeSecret::expose_secret);
            let asking = self.http.post(format!("{}/v1/gate", self.url)).bearer_auth(token);
            let asking = asking.json(&GateBody { request, places: receipt.places });
            self.gates
                .push_back(tokio::spawn(async { asking.send().await?.error_for_status()?.json().await }));
            self.await_gates(GATES_AT_ONCE).await?;
        }
        Ok(())
    }

    async fn await_gates(&mut self, left_open: usize) -> Result<()> {
        for gate in self.gates.drain(..self.gates.len().saturating_sub(left_open)) {
            self.played.red += 1;
            self.played.saved += u64::from(gate.await??.passed);
        }
        Ok(())
    }
}
