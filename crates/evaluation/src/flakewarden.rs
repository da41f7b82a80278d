//! Synthetic cases of one test each. Their ids, names and runner logs give the label away, and are never read.

use std::path::Path;

use anyhow::{Context, Result};
use flakeline_core::Text;
use flakeline_core::backtest::Backtest;
use flakeline_core::gate::Judged;
use flakeline_core::policy::Mode;
use flakeline_core::time::{HOUR, Time};
use flakeline_core::triage::Label;
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence, Run, TestResult, Upload};
use flakeline_core::wire::Packed;
use serde::Deserialize;

use crate::matrix::Matrix;
use crate::{Share, backtest, lenient_backtest, missed, records};

const REAL: &str = "real_defect";
const RIGHT: [(&str, Label); 3] = [
    (REAL, Label::LikelyProductBug),
    ("flaky", Label::KnownFlakyTest),
    ("environment", Label::LikelyEnvironmentIssue),
];

#[derive(Deserialize)]
struct Case {
    label: String,
    runs: Vec<CaseRun>,
    context: CaseContext,
}

#[derive(Deserialize)]
struct CaseRun {
    run_index: u32,
    outcome: String,
    duration_s: f64,
    commit_sha: Text,
    retry_outcome: Option<String>,
    error_signature: Option<String>,
}

#[derive(Deserialize)]
struct CaseContext {
    stack_trace: String,
}

impl Case {
    /// The verdict on its last failure.
    fn judge(&self, mut backtest: Backtest) -> Result<Judged> {
        let mut last = None;
        for run in &self.runs {
            let verdict = backtest.replay(Packed::new(&self.upload(run)))?;
            last = verdict.and_then(|mut verdict| verdict.failures.pop()).or(last);
        }
        last.context("a case has no failure")
    }

    /// A case has one stack, which is taken to belong to every failure with its message.
    fn upload(&self, run: &CaseRun) -> Upload {
        let message = run.error_signature.clone().unwrap_or_default();
        let trace = Some(&self.context.stack_trace).filter(|trace| trace.starts_with(&message));
        let evidence = Evidence { trace: trace.cloned().unwrap_or_default(), message, ..Evidence::default() };
        let millis = (run.duration_s * 1000.0) as u32;
        let attempt = |outcome: &String| match outcome.as_str() {
            "pass" => Attempt::bare(AttemptOutcome::Passed, millis),
            _ => Attempt::failed(millis, evidence.clone()),
        };
        let attempts = [&run.outcome].into_iter().chain(&run.retry_outcome).map(attempt).collect();
        Upload {
            run: Run {
                repo: "repo".into(),
                branch: "main".into(),
                commit: run.commit_sha.clone(),
                id: run.run_index.to_string().into(),
                at: Time(0) + HOUR * run.run_index,
                ..Run::default()
            },
            results: vec![TestResult {
                suite: "suite".into(),
                name: "test".into(),
                attempts,
                ..TestResult::default()
            }],
            ..Upload::default()
        }
    }
}

pub fn measure(cases: &Path) -> Result<Vec<&'static str>> {
    let (mut matrix, mut lenient, mut right) = (Matrix::default(), Matrix::default(), Share::default());
    for case in records::<Case>(cases)? {
        let case = case?;
        let judged = case.judge(backtest(Mode::Propose))?;
        right.count(RIGHT.contains(&(&case.label, judged.label)));
        matrix.add(&case.label, &judged);
        lenient.add(&case.label, &case.judge(lenient_backtest())?);
    }
    println!("{matrix}\nRight: {right}");
    println!("Real defects excused in auto mode: {}", lenient.excused(REAL));
    Ok(missed([(matrix.excused(REAL).part == 0, "no real defect is excused under the default policy")]))
}
