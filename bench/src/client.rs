//! The `flakeline` program, each call a whole process.

use std::io::Write;
use std::path::Path;

use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence, Run, Upload};
use flakeline_synth::Plan;
use flakeline_tests::{Stack, client_binary, command, run, scratch};
use futures_util::{StreamExt, stream};

use crate::load::Sender;
use crate::report::{Timings, figure, rate, ratio, timed};
use crate::workload::{self, Body, Expected, POLICY, junit, trunk};
use crate::{Options, baselines};

/// It has no build for Python 3.15, which is why `.python-version` says 3.14.
const CODECOV_PARSER: &str = "test-results-parser==0.6.1";

pub fn flags(run: &Run) -> String {
    let Run { repo, branch, commit, id, job, at, .. } = run;
    let pr = run.pr.as_ref().map(|pr| format!("--pr {pr}")).unwrap_or_default();
    format!("--repo {repo} --branch {branch} --commit {commit} --run-id {id} --job {job} --at {at} {pr}")
}

pub async fn upload(options: &Options) {
    for at_once in [1, 4] {
        let stack = Stack::embedded(POLICY).await;
        let (mut commands, mut bodies, mut inserts) = (Vec::new(), Vec::new(), Vec::new());
        for upload in trunk(options.seed, 100_000, 60).uploads() {
            let file = stack.write(&format!("{}.xml", upload.run.id), junit(&upload.results));
            commands.push(format!("upload {} --wait {}", file.display(), flags(&upload.run)));
            bodies.push(Body::of(&upload));
            inserts.push(bytes::Bytes::from(baselines::json_lines(&upload)));
        }
        let expected = Expected::of(&bodies);
        let send = async |arguments: &String| drop(stack.flakeline(arguments).await.exits(0));
        let (took, ()) = timed(stream::iter(&commands).for_each_concurrent(at_once, send)).await;
        let ours =
            rate(&format!("upload --wait of 100,000 tests, {at_once} at once"), expected.results, took);
        Sender::new(&stack, "all").check(&stack, &expected).await;

        baselines::create_table(&stack, "events").await;
        let insert = |lines| baselines::insert(&stack, "events", lines);
        let (took, ()) = timed(stream::iter(inserts).for_each_concurrent(at_once, insert)).await;
        assert_eq!(stack.sql("SELECT count() FROM events").await, expected.results.to_string());
        let theirs =
            rate(&format!("INSERT of the same as JSONEachRow, {at_once} at once"), expected.results, took);
        ratio("beside the insert", ours / theirs);
    }
}

pub async fn inspect(options: &Options) {
    let dir = scratch();
    let upload = trunk(options.seed, 100_000, 1).uploads().next().expect("an upload");
    let report = dir.path().join("report.xml");
    std::fs::write(&report, junit(&upload.results)).expect("a file");
    let inspect =
        async |_| drop(run(command(client_binary()).arg("inspect").arg(&report)).await.exits(0).says("100"));

    let python = python_with_parser(dir.path()).await;
    let script = dir.path().join("parse.py");
    let parse = "import sys, test_results_parser as parser
print(len(parser.parse_junit_xml(open(sys.argv[1], 'rb').read()).testruns))";
    std::fs::write(&script, parse).expect("a file");
    let parse = async |_| drop(run(command(&python).arg(&script).arg(&report)).await.exits(0).says("100000"));
    // In turns, so that a slow spell of the machine meets both.
    let (mut ours, mut theirs) = (Timings::default(), Timings::default());
    for _ in 0..20 {
        ours.0.extend(Timings::of(1, &inspect).await.0);
        theirs.0.extend(Timings::of(1, &parse).await.0);
    }
    ours.print("inspect of 100,000 cases", 95);
    theirs.print(CODECOV_PARSER, 95);
    ratio("beside it", theirs.percentile(50).div_duration_f64(ours.percentile(50)));
}

async fn python_with_parser(dir: &Path) -> std::path::PathBuf {
    let (environment, python) = (dir.join("python"), dir.join("python/bin/python"));
    run(tokio::process::Command::new("python3").args(["-m", "venv"]).arg(environment)).await.exits(0);
    run(tokio::process::Command::new(&python).args(["-m", "pip", "install", CODECOV_PARSER])).await.exits(0);
    python
}

pub async fn gate(options: &Options) {
    const RUNS: usize = 20;
    for (tests, failing) in [(100, 1), (100_000, 50)] {
        let stack = Stack::embedded(POLICY).await;
        let plan = Plan { flaky_share: 0.0, ..trunk(options.seed, tests, 7 + RUNS) };
        let mut commands = Vec::new();
        // Five green runs, one that proves the flakes, and then pull requests on which they fail.
        for (index, mut upload) in plan.uploads().enumerate() {
            if index >= 5 {
                fail_some(&mut upload, failing, index == 5);
            }
            upload.run.pr = (index > 5).then(|| index.to_string().into());
            let file = stack.write(&format!("{index}.xml"), junit(&upload.results));
            commands.push(format!("gate {} {}", file.display(), flags(&upload.run)));
        }
        for arguments in &commands[..6] {
            stack.flakeline(arguments).await.exits(0);
        }
        let gate = async |run: usize| {
            drop(stack.flakeline(&format!("{} --exit-code 1", commands[6 + run])).await.exits(0))
        };
        Timings::of(RUNS, gate).await.print(&format!("gate of {tests} tests, {failing} excused"), 95);
    }
}

/// Each with an error of its own, so that together they are no outage.
fn fail_some(upload: &mut Upload, count: usize, passes_on_retry: bool) {
    let step = upload.results.len() / count;
    for result in upload.results.iter_mut().step_by(step) {
        let frames = (0..25).map(|depth| format!("\tat {}.step{depth}(Steps.java:{depth})\n", result.suite));
        let message = format!("{} of {} lost its lock", result.name, result.suite);
        let evidence = Evidence {
            error_type: "LockError".into(),
            message,
            trace: frames.collect(),
            ..Evidence::default()
        };
        result.attempts = [Attempt::failed(40, evidence)].into();
        result.attempts.extend(passes_on_retry.then(|| Attempt::bare(AttemptOutcome::Passed, 10)));
    }
}

pub async fn backtest(options: &Options) {
    let dir = scratch();
    let (history, policy) = (dir.path().join("history.jsonl"), dir.path().join("policy.toml"));
    std::fs::write(&policy, POLICY).expect("a file");
    let mut file = std::io::BufWriter::new(std::fs::File::create(&history).expect("a file"));
    let mut results = 0;
    for upload in workload::uploads(options.seed, 100_000, 10_000_000) {
        results += upload.results.len() as u64;
        serde_json::to_writer(&mut file, &upload).expect("room on the disk");
        writeln!(file).expect("room on the disk");
    }
    figure(
        "history file",
        format!("{} MB", file.into_inner().expect("room").metadata().expect("a size").len() / 1_000_000),
    );
    let mut backtest = command(client_binary());
    let (took, output) = timed(run(backtest.arg("backtest").arg(history).arg("--policy").arg(policy))).await;
    output.exits(0);
    rate("backtest", results, took);
}
