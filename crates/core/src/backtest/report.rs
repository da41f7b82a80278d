//! What a backtest came to.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use crate::Text;
use crate::event::Finding;
use crate::gate::{Request, Verdict};
use crate::id::{TestId, hash_parts};
use crate::test::TestInfo;
use crate::time::Time;
use crate::transition::Kind;
use crate::upload::Outcome;

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    pub uploads: u64,
    /// Uploads that repeat an earlier one, and count for nothing.
    pub duplicates: u64,
    pub results: u64,
    pub tests: u64,
    /// At the end of the history.
    pub flaky_tests: u64,
    pub broken_tests: u64,
    pub builds: Builds,
    pub failures: Failures,
    /// Tests for which a lease was proposed to a person.
    pub proposed_tests: u64,
    pub leases: Vec<LeaseOpened>,
    pub proved_real: Vec<ProvedReal>,
}

/// A build is one attempt of a run, with all its jobs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Builds {
    pub all: u64,
    pub red: u64,
    /// Red ones in which the gate would have passed every job.
    pub saved: u64,
}

/// Executions whose last attempt failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Failures {
    pub all: u64,
    pub excused: u64,
    pub by_label: BTreeMap<&'static str, u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LeaseOpened {
    pub test: TestInfo,
    pub at: Time,
    pub owner: Option<Text>,
    pub expires_at: Option<Time>,
    /// How many failures it excused.
    pub excused: u64,
}

/// A failure that was excused, and that later results show to have been real.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ProvedReal {
    pub test: TestInfo,
    pub at: Time,
    pub run: Text,
    pub attempt: u32,
    pub job: Text,
    pub branch: Text,
    pub commit: Text,
    pub pr: Option<Text>,
    pub reason: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Colour {
    #[default]
    Green,
    Saved,
    Red,
}

#[derive(Default)]
pub(super) struct Tally {
    report: Report,
    builds: HashMap<u64, Colour>,
    proposed: HashSet<TestId>,
    /// Each test's newest lease, as an index into the report's.
    leases: HashMap<TestId, usize>,
}

impl Tally {
    pub fn duplicate(&mut self) {
        self.report.duplicates += 1;
    }

    pub fn findings(&mut self, findings: &[Finding]) {
        for Finding { state, transitions, .. } in findings {
            for transition in transitions {
                let newest = self.leases.get(&transition.test).map(|&index| &self.report.leases[index]);
                // A lease that takes on a further signature keeps its end.
                let is_new = newest.is_none_or(|lease| lease.expires_at != transition.expires_at);
                if transition.kind == Kind::Proposed {
                    self.proposed.insert(transition.test);
                } else if matches!(transition.kind, Kind::Quarantined | Kind::Pinned) && is_new {
                    self.leases.insert(transition.test, self.report.leases.len());
                    self.report.leases.push(LeaseOpened {
                        test: state.test.clone(),
                        at: transition.at,
                        owner: transition.owner.clone(),
                        expires_at: transition.expires_at,
                        excused: 0,
                    });
                }
            }
        }
    }

    pub fn upload(&mut self, request: &Request, results: usize, verdict: &Verdict) {
        let (report, run) = (&mut self.report, &request.run);
        report.uploads += 1;
        report.results += results as u64;
        for judged in verdict.failures.iter().filter(|judged| judged.outcome == Outcome::Failed) {
            report.failures.all += 1;
            *report.failures.by_label.entry(judged.label.name()).or_default() += 1;
            if !judged.blocking {
                report.failures.excused += 1;
                self.leases.get(&judged.id).into_iter().for_each(|&index| report.leases[index].excused += 1);
            }
        }
        let has_failed = verdict.failures.iter().any(|judged| judged.outcome == Outcome::Failed);
        let colour = match (has_failed || !request.errors.is_empty(), verdict.passed) {
            (false, _) => Colour::Green,
            (true, true) => Colour::Saved,
            (true, false) => Colour::Red,
        };
        let key = hash_parts(&[
            run.repo.as_bytes(),
            run.id.as_bytes(),
            run.commit.as_bytes(),
            &run.attempt.to_le_bytes(),
        ]);
        let build = self.builds.entry(key).or_default();
        *build = colour.max(*build);
    }

    pub fn report(&self) -> Report {
        let with = |colour| self.builds.values().filter(|&&it| it == colour).count() as u64;
        let (saved, all) = (with(Colour::Saved), self.builds.len() as u64);
        Report {
            builds: Builds { all, red: saved + with(Colour::Red), saved },
            proposed_tests: self.proposed.len() as u64,
            ..self.report.clone()
        }
    }
}
