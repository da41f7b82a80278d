//! A real history whose failures are labelled, replayed so that each verdict knows only the past.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, ensure};
use flakeline_core::Text;
use flakeline_core::triage::Label::KnownFlakyTest;
use flakeline_core::upload::{Outcome, Upload};
use flakeline_core::wire::Packed;
use serde::Deserialize;

use crate::matrix::Matrix;
use crate::{lenient_backtest, missed, records};

const REAL: [&str; 2] = ["product_bug", "test_bug"];

#[derive(Deserialize)]
struct Labelled {
    run: Text,
    job: Text,
    suite: Text,
    name: Text,
    label: String,
}

pub fn measure(labels: &Path) -> Result<Vec<&'static str>> {
    let keyed = |it: Labelled| ((it.run, it.job, it.suite, it.name), it.label);
    let mut truths = records(labels)?.map(|it| it.map(keyed)).collect::<Result<HashMap<_, _>>>()?;
    let history = labels.with_file_name("history.jsonl.gz");
    let packed = records::<Upload>(&history)?.map(|upload| Ok(Packed::new(&upload?)));
    let mut uploads = packed.collect::<Result<Vec<_>>>()?;
    uploads.sort_by_key(|upload| upload.head.run.order());

    let (mut backtest, mut matrix) = (lenient_backtest(), Matrix::default());
    for upload in uploads {
        let (run, job) = (upload.head.run.id.clone(), upload.head.run.job.clone());
        let failures = backtest.replay(upload)?.into_iter().flat_map(|verdict| verdict.failures);
        for judged in failures.filter(|judged| judged.outcome == Outcome::Failed) {
            let key = (run.clone(), job.clone(), judged.suite.clone(), judged.name.clone());
            truths.remove(&key).inspect(|truth| matrix.add(truth, &judged));
        }
    }
    ensure!(truths.is_empty(), "{} labelled failures got no verdict", truths.len());

    let (recognised, report) = (matrix.labelled("flaky", KnownFlakyTest), backtest.report());
    println!("{matrix}\nFlaky failures recognised: {recognised}");
    println!(
        "Red builds saved: {} of {}; leases opened: {}",
        report.builds.saved,
        report.builds.red,
        report.leases.len()
    );
    Ok(missed([
        (recognised.percent() >= 65.0, "65% of flaky failures are recognised"),
        (
            REAL.iter().all(|real| matrix.labelled(real, KnownFlakyTest).part == 0),
            "no real failure is called flaky",
        ),
        (REAL.iter().all(|real| matrix.excused(real).part == 0), "no real failure is excused"),
    ]))
}
