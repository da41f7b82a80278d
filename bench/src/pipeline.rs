//! The services as separate processes, on Kafka and ClickHouse.

use std::time::{Duration, Instant};

use flakeline_core::api::GateBody;
use flakeline_core::gate::{self, Request, Verdict};
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence, Run, TestResult, Upload};
use flakeline_settings::ClickHouse;
use flakeline_store::embedded::Engine;
use flakeline_tests::kafka::Kafka;
use flakeline_tests::{Stack, eventually, scratch, server_binary};

use crate::load::{Pace, Sender};
use crate::report::{Timings, figure, rate, ratio, timed};
use crate::workload::{self, Body, Expected, POLICY, monorepo, now, pack, take_results};
use crate::{Options, baselines};

/// One of each service, on servers of their own.
pub struct Cluster {
    pub stack: Stack,
    pub sender: Sender,
    pub kafka: Kafka,
    _engine: Engine,
    _dir: Box<dyn Send + Sync>,
}

impl Cluster {
    pub async fn start(config: &str) -> Cluster {
        let (dir, program, settings) = (scratch(), server_binary(), ClickHouse::default());
        let (kafka, engine) = tokio::join!(Kafka::start(), Engine::start(&program, dir.path(), &settings));
        let engine = engine.expect("ClickHouse starts");
        let mut stack = Stack::cluster_on(&kafka.brokers(), engine.connection(), config).await;
        stack.stop("scorer-2").await;
        let sender = Sender::new(&stack, "collector");
        Cluster { stack, sender, kafka, _engine: engine, _dir: Box::new(dir) }
    }

    /// Waits out the consumer groups' first rebalance, and returns what that took to send.
    pub async fn warm_up(&self) -> Vec<Body> {
        let bodies = vec![Body::of(&probe("bench/warm-up", 0, 0..200, None))];
        self.sender.send(&bodies, Pace::ALL).await;
        bodies
    }
}

pub async fn sustained(options: &Options) {
    let bodies = pack(workload::uploads(options.seed, 100_000, options.full_load * 5 / 4 * options.seconds));
    let cluster = Cluster::start(POLICY).await;
    let warm_up = cluster.warm_up().await;
    let sent = cluster
        .sender
        .send(&bodies, Pace { longest: Duration::from_secs(options.seconds), ..Pace::ALL })
        .await;
    let ours = rate("collector to scored", sent.results(), sent.took);
    let expected = Expected::of(warm_up.iter().chain(sent.bodies));
    let triaged = "SELECT count() FROM triage FINAL WHERE about = 'failure'";
    let all_triaged =
        async || (cluster.stack.sql(triaged).await == expected.failures.to_string()).then_some(());
    let (behind, ()) = timed(eventually("every failure to be triaged", all_triaged)).await;
    figure("failures among them, all triaged", format!("{}, {behind:.1?} later", expected.failures));
    cluster.sender.check(&cluster.stack, &expected).await;

    for (what, tables) in
        [("passes", "table IN ('results', 'rosters', 'catalogue', 'uploads')"), ("everything", "true")]
    {
        let bytes = format!("SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND {tables}");
        let bytes: f64 = cluster.stack.sql(&bytes).await.parse().expect("a number");
        figure(
            &format!("bytes on disk for each result: {what}"),
            format!("{:.2}", bytes / expected.results as f64),
        );
    }
    drop(bodies);
    let Cluster { stack, kafka, .. } = &cluster;
    let (whole, reading) = baselines::kafka_engine(stack, kafka, options.seed).await;
    ratio("beside the Kafka engine, producing included", ours / whole);
    ratio("beside the Kafka engine reading a full topic", ours / reading);
}

/// A run of some tests, each in a suite of its own. `failing` gives one of them these attempts.
pub fn probe(
    repo: &str,
    run: usize,
    tests: std::ops::Range<usize>,
    failing: Option<(usize, &[AttemptOutcome])>,
) -> Upload {
    let result = |test| {
        let message = format!("the lock on table orders_{} was not released", "x".repeat(test % 50));
        let evidence = Evidence { error_type: "LockError".into(), message, ..Evidence::default() };
        let attempt = |&outcome: &AttemptOutcome| match outcome {
            AttemptOutcome::Failed => Attempt::failed(30, evidence.clone()),
            _ => Attempt::bare(outcome, 10),
        };
        let outcomes =
            failing.filter(|it| it.0 == test).map_or([AttemptOutcome::Passed].as_slice(), |it| it.1);
        let (suite, name) = (format!("suite{test}").into(), "works".into());
        TestResult { suite, name, attempts: outcomes.iter().map(attempt).collect(), ..TestResult::default() }
    };
    let (id, commit) = (run.to_string().into(), format!("c{run}").into());
    let run =
        Run { repo: repo.into(), branch: "main".into(), id, commit, attempt: 1, at: now(), ..Run::default() };
    Upload { run, results: tests.map(result).collect(), ..Upload::default() }
}

pub async fn latency(options: &Options) {
    const PROBES: usize = 100;
    /// Under load, and before the first probe: the broker compiles itself, and every test is new.
    const WARM_UP: Duration = Duration::from_secs(20);
    const REPO: &str = "bench/probes";
    let (probing, pace) = (Duration::from_secs(options.seconds), options.full_load / 2);
    let bodies = pack(workload::uploads(options.seed, 100_000, pace * (WARM_UP + probing).as_secs()));
    let cluster = Cluster::start(&format!("{POLICY}min_budget = {PROBES}\n")).await;
    let sender = &cluster.sender;
    sender.send(&pack((0..5).map(|run| probe(REPO, run, 0..PROBES, None))), Pace::ALL).await;

    // Each probe proves one test flaky, and asks the gate about that test's failure on a pull request.
    let ask = async |test: usize| {
        tokio::time::sleep(WARM_UP + probing.mul_f64(test as f64 / PROBES as f64)).await;
        let attempts = [AttemptOutcome::Failed, AttemptOutcome::Passed];
        let proof = Body::of(&probe(REPO, 100 + test, test..test + 1, Some((test, &attempts))));
        let mut red = probe(REPO, 1000 + test, test..test + 1, Some((test, &attempts[..1])));
        red.run.pr = Some("1".into());
        let request = Request::new(&red, gate::Options { ran_all: true, ..gate::Options::default() });
        let start = Instant::now();
        let question = GateBody { request, places: sender.upload(&proof).await.places };
        let excuses = async || {
            sender.post("/v1/gate", &question).await.json::<Verdict>().await.ok().filter(|it| it.passed)
        };
        eventually("the gate to see the lease", excuses).await;
        start.elapsed()
    };
    let load = sender.send(&bodies, Pace { results_a_second: Some(pace), ..Pace::ALL });
    let (sent, timings) = tokio::join!(load, futures_util::future::join_all((0..PROBES).map(ask)));
    rate("load", sent.results(), sent.took);
    let outages: Vec<_> =
        bodies.iter().map(|body| body.failures).filter(|&failures| failures > 300).collect();
    figure("failures in its uploads that met an outage", format!("{outages:?}"));
    Timings(timings).print("upload until the gate excuses under the new lease", 99);
}

pub async fn small_uploads(options: &Options) {
    const TESTS: usize = 50;
    const MOST_UPLOADS_A_SECOND: u64 = 4000;
    let as_small_jobs = |upload: Upload| {
        let slices = upload.results.as_chunks::<TESTS>().0.iter().enumerate().map(|(index, results)| {
            let run = Run { job: format!("{}-{index}", upload.run.job).into(), ..upload.run.clone() };
            Upload { run, results: results.to_vec(), ..Upload::default() }
        });
        slices.collect::<Vec<_>>()
    };
    let results = MOST_UPLOADS_A_SECOND * TESTS as u64 * options.seconds;
    let plan = flakeline_synth::Plan { outages: 0, ..monorepo(options.seed, 100_000, results) };
    let bodies = pack(take_results(plan.uploads(), results).flat_map(as_small_jobs));
    let cluster = Cluster::start(POLICY).await;
    let warm_up = cluster.warm_up().await;
    let longest = Duration::from_secs(options.seconds);
    let count_parts = async {
        let mut parts = Vec::new();
        for _ in 0..6 {
            tokio::time::sleep(longest / 6).await;
            parts.push(cluster.stack.sql("SELECT count() FROM system.parts WHERE active").await);
        }
        parts.join(", ")
    };
    let (sent, parts) =
        tokio::join!(cluster.sender.send(&bodies, Pace { at_once: 128, longest, ..Pace::ALL }), count_parts);
    let (uploads, took) = (sent.bodies.len(), sent.took);
    figure(
        "uploads of 50 tests",
        format!("{:.0} a second ({uploads} in {took:.1?})", uploads as f64 / took.as_secs_f64()),
    );
    figure("active parts of all tables, through the run", parts);
    cluster.sender.check(&cluster.stack, &Expected::of(warm_up.iter().chain(sent.bodies))).await;
}

pub async fn memory(options: &Options) {
    const TESTS: usize = 1_000_000;
    let bodies = pack(workload::uploads(options.seed, TESTS, 40 * TESTS as u64));
    let (before, after) = bodies.split_at(bodies.len() - 1);
    let mut cluster = Cluster::start(POLICY).await;
    let sent = cluster.sender.send(before, Pace::ALL).await;
    rate("a million tests", sent.results(), sent.took);
    figure("the scorer's peak memory", format!("{} MB", cluster.stack.process("scorer").megabytes("VmHWM")));
    cluster.stack.stop("scorer").await;
    let (took, _) = timed(async {
        cluster.stack.start("scorer").await;
        cluster.sender.send(after, Pace::ALL).await
    })
    .await;
    figure("from its start until an upload to every shard is scored", format!("{took:.1?}"));
    cluster.sender.check(&cluster.stack, &Expected::of(&bodies)).await;
}
