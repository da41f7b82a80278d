//! Which excused failures the rest of the history shows to have been real.

use foldhash::HashMap;

use super::ProvedReal;
use crate::Text;
use crate::event::Finding;
use crate::gate::Verdict;
use crate::health::{Streak, passed_on_commit};
use crate::id::{JobRunId, TestId};
use crate::origin::{Origin, short_commit};
use crate::policy::Rules;
use crate::shard::Shard;
use crate::upload::{Outcome, Run};

/// A test's older excuses than so many are no longer in question.
const MAX_EXCUSES: usize = 200;

#[derive(Default)]
pub(super) struct Hindsight {
    /// Oldest first.
    excuses: HashMap<TestId, Vec<Excuse>>,
    /// The subject of the commit on which a test's streak on trunk began.
    first_bad: HashMap<TestId, (JobRunId, String)>,
    proved_real: Vec<ProvedReal>,
}

struct Excuse {
    origin: Origin,
    subject: Option<String>,
    /// Failed attempts in a row, up to and including it.
    in_a_row: u32,
}

impl Hindsight {
    pub fn proved_real(&self) -> &[ProvedReal] {
        &self.proved_real
    }

    pub fn follow(
        &mut self,
        run: &Run,
        origin: &Origin,
        verdict: &Verdict,
        findings: &[Finding],
        shards: &[Shard],
        rules: &Rules,
    ) {
        let failed = verdict.failures.iter().filter(|judged| judged.outcome == Outcome::Failed);
        let blocking: HashMap<_, _> = failed.map(|judged| (judged.id, judged.blocking)).collect();
        for finding in findings {
            let test = finding.state.test.id;
            let streak = finding.state.assessment.streak.as_ref();
            if streak.is_some_and(|streak| streak.first_bad.job_run == origin.job_run) {
                self.first_bad.insert(test, (origin.job_run, run.subject.clone().unwrap_or_default()));
            }
            match blocking.get(&test) {
                Some(true) => {
                    self.review(finding, origin, &shards[usize::from(finding.state.test.shard())], rules)
                }
                Some(false) => {
                    let excuses = self.excuses.entry(test).or_default();
                    if excuses.len() >= 2 * MAX_EXCUSES {
                        excuses.drain(..MAX_EXCUSES);
                    }
                    let in_a_row = finding.circumstances.failed_in_a_row;
                    excuses.push(Excuse { origin: origin.clone(), subject: run.subject.clone(), in_a_row });
                }
                None => {}
            }
        }
    }

    /// The test has just blocked: sees whether that puts its earlier excuses in the wrong.
    fn review(&mut self, finding: &Finding, origin: &Origin, shard: &Shard, rules: &Rules) {
        let (test, assessment) = (&finding.state.test, &finding.state.assessment);
        let Some(excuses) = self.excuses.get_mut(&test.id) else { return };
        let broken = assessment.streak.as_ref().filter(|streak| streak.broken);
        let in_a_row = finding.circumstances.failed_in_a_row;
        let keeps_failing = !origin.is_trunk() && !assessment.explains(in_a_row, rules);
        if broken.is_none() && !keeps_failing {
            return;
        }
        let merged =
            self.first_bad.get(&test.id).filter(|it| broken.is_some_and(|s| s.first_bad.job_run == it.0));
        let history = shard.history(test.id);
        let mut later = in_a_row;
        for index in (0..excuses.len()).rev() {
            let excuse = &excuses[index];
            let is_alike = excuse.origin.job == origin.job && excuse.origin.same_change(origin);
            // A count that does not fall from one excuse to the one before means a pass between them.
            if is_alike {
                later = if excuse.in_a_row < later { excuse.in_a_row } else { 0 };
            }
            let reason = match broken
                .filter(|streak| excuse.is_behind(streak, merged.map(|it| it.1.as_str())))
            {
                Some(streak) => format!("trunk was broken from {}", short_commit(&streak.first_bad.commit)),
                None if keeps_failing && is_alike && later > 0 => {
                    format!("its change went on to fail {in_a_row} attempts in a row")
                }
                None => continue,
            };
            if passed_on_commit(&history, &excuse.origin).is_none() {
                let Origin { at, run, attempt, job, branch, commit, pr, .. } = excuses.remove(index).origin;
                let test = test.clone();
                self.proved_real.push(ProvedReal { test, at, run, attempt, job, branch, commit, pr, reason });
            }
        }
    }
}

impl Excuse {
    /// Whether it ran on the broken code, or on the change that brought it, going by the merge's subject.
    fn is_behind(&self, streak: &Streak, merged: Option<&str>) -> bool {
        let (own, first_bad) = (&self.origin, &streak.first_bad);
        let names = |subject: &str, pr: &Text| {
            subject
                .split(['#', '!'])
                .skip(1)
                .any(|rest| rest.split(|c: char| !c.is_ascii_digit()).next() == Some(pr))
        };
        let was_merged = !own.is_trunk()
            && merged.is_some_and(|subject| {
                own.pr.as_ref().is_some_and(|pr| names(subject, pr))
                    || !subject.is_empty() && self.subject.as_deref() == Some(subject)
            });
        let is_within = own.at >= first_bad.at && (!own.is_trunk() || own.branch == first_bad.branch);
        own.job == first_bad.job && (is_within || was_merged || own.commit == first_bad.commit)
    }
}
