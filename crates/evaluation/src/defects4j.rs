//! Failures from real product bugs, which come with no history.

use std::path::Path;

use anyhow::Result;
use flakeline_core::Text;
use flakeline_core::time::{HOUR, Time};
use flakeline_core::triage::Label::{KnownFlakyTest, LikelyEnvironmentIssue};
use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence, Run, TestResult, Upload};
use flakeline_core::wire::Packed;
use serde::Deserialize;

use crate::matrix::Matrix;
use crate::{lenient_backtest, missed, records};

/// Each bug is judged cold, and again after its tests have passed so many times.
const CLEAN_RUNS: u32 = 20;
const ROWS: [(&str, u32); 2] = [("bug, no history", 0), ("bug, after clean runs", CLEAN_RUNS)];

#[derive(Deserialize)]
struct Trigger {
    project: Text,
    bug: u32,
    classname: Text,
    name: Text,
    #[serde(rename = "type")]
    error_type: Option<String>,
    message: Option<String>,
    trace: Option<String>,
}

impl Trigger {
    fn result(&self, fails: bool) -> TestResult {
        let [error_type, message, trace] =
            [&self.error_type, &self.message, &self.trace].map(|text| text.clone().unwrap_or_default());
        let attempt = if fails {
            Attempt::failed(0, Evidence { error_type, message, trace, ..Evidence::default() })
        } else {
            Attempt::bare(AttemptOutcome::Passed, 0)
        };
        let (suite, name) = (self.classname.clone(), self.name.clone());
        TestResult { suite, name, attempts: [attempt].into(), ..TestResult::default() }
    }
}

pub fn measure(failures: &Path) -> Result<Vec<&'static str>> {
    let mut triggers = records::<Trigger>(failures)?.collect::<Result<Vec<_>>>()?;
    triggers.sort_by_key(|it| (it.project.clone(), it.bug));
    let mut matrix = Matrix::default();
    for bug in triggers.chunk_by(|a, b| (&a.project, a.bug) == (&b.project, b.bug)) {
        for (row, clean_runs) in ROWS {
            let mut backtest = lenient_backtest();
            for index in 0..=clean_runs {
                let id = Text::from(index.to_string());
                let (repo, at) = (bug[0].project.clone(), Time(0) + HOUR * index);
                let run = Run { repo, branch: "main".into(), commit: id.clone(), id, at, ..Run::default() };
                let results = bug.iter().map(|trigger| trigger.result(index == clean_runs)).collect();
                let verdict = backtest.replay(Packed::new(&Upload { run, results, ..Upload::default() }))?;
                verdict.iter().flat_map(|it| &it.failures).for_each(|judged| matrix.add(row, judged));
            }
        }
    }
    print!("{matrix}");
    let with = |label| ROWS.map(|(row, _)| matrix.labelled(row, label));
    Ok(missed([
        (with(KnownFlakyTest).iter().all(|it| it.part == 0), "no bug is called flaky"),
        (
            with(LikelyEnvironmentIssue).iter().all(|it| it.percent() < 1.0),
            "under 1% of bugs are called environment",
        ),
    ]))
}
