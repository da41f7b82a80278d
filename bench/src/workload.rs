//! The seeded monorepo, in the forms in which it is sent.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::time::SystemTime;

use bytes::Bytes;
use flakeline_core::id::{JobRunId, TestId};
use flakeline_core::time::{HOUR, Time};
use flakeline_core::upload::{Attempt, AttemptOutcome, Outcome, Run, Upload};
use flakeline_core::wire::Packed;
use flakeline_synth::Plan;
use quick_xml::escape::escape;
use rayon::prelude::*;

pub const REPO: &str = "acme/shop";
pub const POLICY: &str = "[quarantine]\nmode = 'auto'\ndefault_owner = '@acme/platform'\n";

/// About how many times each test runs for a change: on its pull request, on trunk, and in re-runs.
const RUNS_PER_CHANGE: u64 = 4;

pub fn now() -> Time {
    SystemTime::now().into()
}

/// Just over `results` results.
pub fn uploads(seed: u64, tests: usize, results: u64) -> impl Iterator<Item = Upload> {
    take_results(monorepo(seed, tests, results).uploads(), results)
}

pub fn take_results(uploads: impl Iterator<Item = Upload>, results: u64) -> impl Iterator<Item = Upload> {
    uploads.scan(0, move |taken, upload| {
        let before = std::mem::replace(taken, *taken + upload.results.len() as u64);
        (before < results).then_some(upload)
    })
}

/// At least `results` results. All are under a day old, so they are leased, triaged and told of as live ones are.
pub fn monorepo(seed: u64, tests: usize, results: u64) -> Plan {
    let changes = results.div_ceil(tests as u64 * RUNS_PER_CHANGE) as usize + 2;
    Plan {
        seed,
        repo: REPO.into(),
        tests,
        changes,
        start: now() - HOUR * 22,
        span: HOUR * 21,
        ..Plan::default()
    }
}

/// `runs` commits on trunk, each one upload of all the tests.
pub fn trunk(seed: u64, tests: usize, runs: usize) -> Plan {
    let Plan { repo, start, span, .. } = monorepo(seed, tests, 0);
    Plan { seed, repo, start, span, ..Plan::trunk_only(tests, runs) }
}

/// An upload as the client sends it, and what the store must hold because of it.
#[derive(Clone)]
pub struct Body {
    pub bytes: Bytes,
    pub results: u64,
    pub failures: u64,
    job_run: JobRunId,
    /// Its first test, whose executions are checked.
    first: TestId,
}

impl Body {
    pub fn of(upload: &Upload) -> Body {
        Body {
            bytes: bytes_of(&Packed::new(upload)),
            results: upload.results.len() as u64,
            failures: upload.results.iter().filter(|result| result.outcome() >= Outcome::Flaky).count()
                as u64,
            job_run: upload.run.job_run(),
            first: upload.run.test_id(&upload.results[0]),
        }
    }

    /// The same results, from another run.
    pub fn again(&self, change: impl Fn(&mut Run)) -> Body {
        let encoded = zstd::decode_all(&*self.bytes).expect("it was compressed here");
        let mut packed = Packed::decode(&encoded).expect("it was encoded here");
        change(&mut packed.head.run);
        Body { bytes: bytes_of(&packed), job_run: packed.head.run.job_run(), ..*self }
    }
}

fn bytes_of(packed: &Packed) -> Bytes {
    // The copy has no room to spare.
    Bytes::copy_from_slice(&zstd::bulk::compress(&packed.encode(), 1).expect("a valid level"))
}

/// Packs uploads before the clock starts: that is the CI jobs' work, not the servers'.
pub fn pack(mut uploads: impl Iterator<Item = Upload>) -> Vec<Body> {
    let mut bodies = Vec::new();
    loop {
        let some: Vec<_> = uploads.by_ref().take(16).collect();
        if some.is_empty() {
            return bodies;
        }
        bodies.par_extend(some.into_par_iter().map(|upload| Body::of(&upload)));
    }
}

#[derive(Default)]
pub struct Expected {
    pub uploads: u64,
    pub results: u64,
    pub failures: u64,
    pub executions: BTreeMap<TestId, BTreeSet<JobRunId>>,
}

impl Expected {
    pub fn of<'a>(bodies: impl IntoIterator<Item = &'a Body>) -> Expected {
        let mut expected = Expected::default();
        expected.add(bodies);
        expected
    }

    pub fn add<'a>(&mut self, bodies: impl IntoIterator<Item = &'a Body>) {
        for body in bodies {
            self.uploads += 1;
            self.results += body.results;
            self.failures += body.failures;
            self.executions.entry(body.first).or_default().insert(body.job_run);
        }
    }
}

/// As Maven Surefire writes it.
pub fn junit(results: &[flakeline_core::upload::TestResult]) -> String {
    let mut xml = String::from("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n");
    for suite in results.chunk_by(|a, b| a.suite == b.suite) {
        let name = escape(suite[0].suite.as_str());
        let failures = suite.iter().filter(|result| result.outcome() == Outcome::Failed).count();
        _ = writeln!(xml, r#"  <testsuite name="{name}" tests="{}" failures="{failures}">"#, suite.len());
        for result in suite {
            let (case, seconds) = (escape(result.name.as_str()), f64::from(result.duration_ms()) / 1000.0);
            _ = write!(xml, r#"    <testcase name="{case}" classname="{name}" time="{seconds}""#);
            if result.outcome() == Outcome::Passed {
                xml.push_str("/>\n");
                continue;
            }
            xml.push('>');
            for (index, attempt) in
                result.attempts.iter().filter(|it| it.outcome == AttemptOutcome::Failed).enumerate()
            {
                let tag = if result.outcome() == Outcome::Flaky {
                    "flakyFailure"
                } else if index == 0 {
                    "failure"
                } else {
                    "rerunFailure"
                };
                write_failure(&mut xml, tag, attempt);
            }
            xml.push_str("</testcase>\n");
        }
        xml.push_str("  </testsuite>\n");
    }
    xml + "</testsuites>\n"
}

fn write_failure(xml: &mut String, tag: &str, attempt: &Attempt) {
    let evidence = attempt.evidence.clone().unwrap_or_default();
    let [kind, message, trace] = [evidence.error_type, evidence.message, evidence.trace].map(escape);
    let trace = if tag == "failure" { trace } else { format!("<stackTrace>{trace}</stackTrace>").into() };
    _ = write!(xml, r#"<{tag} type="{kind}" message="{message}">{trace}</{tag}>"#);
}
