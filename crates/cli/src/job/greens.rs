//! What a browser test's elements looked like when it last passed on trunk. The server keeps that.

use std::path::Path;
use std::time::{Duration, Instant};

use flakeline_core::browser::{GreenRun, GreenSnapshot, MAX_SNAPSHOTS, Portrait, SnapshotQuery};
use flakeline_core::secrets::Masker;
use flakeline_core::time::Time;
use flakeline_core::upload::{Run, TestResult};
use flakeline_reports::GreenTrace;
use rayon::prelude::*;

use super::traces;
use crate::checkout::Checkout;
use crate::context::{Context, RunFlags};
use crate::env::Env;
use crate::output;
use crate::server::Server;

/// They only sharpen a label, so a job does not wait long for them.
const PATIENCE: Duration = Duration::from_secs(2);
const READING_TIME: Duration = Duration::from_secs(10);

pub struct Greens<'a> {
    /// None asks no server.
    pub run: Option<&'a RunFlags>,
    pub checkout: &'a Checkout,
    pub env: &'a Env,
}

impl Greens<'_> {
    /// A list for each test, empty where none was kept or the server does not answer.
    pub fn of(&self, tests: &[&TestResult]) -> Vec<Vec<Portrait>> {
        self.ask(tests).unwrap_or_else(|| vec![Vec::new(); tests.len()])
    }

    fn ask(&self, tests: &[&TestResult]) -> Option<Vec<Vec<Portrait>>> {
        let flags = self.run?;
        let run =
            Context::discover(flags, self.env, self.checkout).into_run(flags, Time::default(), String::new);
        let ids: Vec<_> = tests.iter().map(|test| run.test_id(test)).collect();
        let query =
            SnapshotQuery { repo: run.repo, tests: ids.iter().copied().take(MAX_SNAPSHOTS).collect() };
        let server = Server::new(self.env, PATIENCE).ok()?;
        let kept: Vec<GreenSnapshot> = server.post("/v1/snapshots/find", &query).ok()?;
        let of = |id| kept.iter().find(|it| it.test == id).map(|it| it.portraits.clone()).unwrap_or_default();
        Some(ids.into_iter().map(of).collect())
    }
}

/// Sends what the traces of passes show. Only trunk's are kept, and a failure here changes nothing else.
pub fn keep(run: &Run, green: &[GreenTrace], env: &Env) {
    if green.is_empty() || run.pr.is_some() {
        return;
    }
    let (started, checkout, masker) = (Instant::now(), Checkout::find(env), Masker::new(env.iter()));
    let portray = |GreenTrace { test, path }: &GreenTrace| {
        let path = traces::locate(path, Path::new("report"), &checkout)
            .filter(|_| started.elapsed() < READING_TIME)?;
        let mut portraits = traces::read(&path)?.portraits();
        portraits.iter_mut().for_each(|portrait| masker.mask(&mut portrait.label));
        (!portraits.is_empty()).then(|| GreenSnapshot { test: run.test_id(test), portraits })
    };
    let snapshots: Vec<_> = green.par_iter().filter_map(portray).collect();
    let send = |some: &[GreenSnapshot]| {
        let body = GreenRun { run: run.clone(), snapshots: some.to_vec() };
        anyhow::Ok(Server::new(env, PATIENCE)?.post::<()>("/v1/snapshots", &body)?)
    };
    if let Err(error) = snapshots.chunks(MAX_SNAPSHOTS).try_for_each(send) {
        output::warn(format_args!("no snapshots were kept for locator repair: {error:#}"));
    }
}
