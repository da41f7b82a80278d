//! Plays the schedule, one job at a time.

use std::collections::BTreeSet;

use fastrand::Rng;
use flakeline_core::Text;
use flakeline_core::time::Time;
use flakeline_core::upload::{Attempt, AttemptOutcome, Outcome, Run, TestResult, Upload};

use crate::catalogue::{self, Flake, RUNNERS};
use crate::errors::{self, Fault};
use crate::schedule::{self, Schedule};
use crate::{Cause, Failure, Job, Plan};

const MAX_RUN_ATTEMPTS: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Due {
    at: Time,
    run: usize,
    job: usize,
    attempt: u32,
}

pub struct History {
    plan: Plan,
    jobs: Vec<catalogue::Job>,
    schedule: Schedule,
    queue: BTreeSet<Due>,
    last_rerun: Option<Due>,
}

impl History {
    pub(crate) fn new(plan: Plan) -> Self {
        let mut random = Rng::with_seed(plan.seed);
        let jobs = catalogue::build(&plan, &mut random);
        let schedule = schedule::build(&plan, &jobs, &mut random);
        let first_attempts = schedule.runs.iter().enumerate().flat_map(|(run, scheduled)| {
            (0..jobs.len()).map(move |job| Due { at: scheduled.run.at, run, job, attempt: 1 })
        });
        History { queue: first_attempts.collect(), plan, jobs, schedule, last_rerun: None }
    }

    /// A gate turned the last job green, so nobody runs it again.
    pub fn cancel_rerun(&mut self) {
        if let Some(rerun) = self.last_rerun.take() {
            self.queue.remove(&rerun);
        }
    }

    fn play(&self, due: Due, random: &mut Rng) -> Job {
        let (job, scheduled) = (&self.jobs[due.job], &self.schedule.runs[due.run]);
        let runner = random.usize(..RUNNERS.len());
        let database_is_dead = self
            .schedule
            .outages
            .iter()
            .any(|outage| outage.job == due.job && outage.during.contains(&due.at));
        let (mut results, mut failures) = (job.results.clone(), Vec::new());
        for (index, (result, test)) in results.iter_mut().zip(&job.tests).enumerate() {
            let usual_ms = result.attempts[0].duration_ms;
            result.attempts[0].duration_ms = usual_ms + random.u32(..=usual_ms / 4);
            let bug = scheduled.bugs.iter().find(|(place, _)| *place == (due.job, index));
            let (cause, fault, again) = match (bug, &test.flake) {
                _ if database_is_dead && test.suite % 3 == 0 => (Cause::Outage, Fault::DeadDatabase, 1.0),
                (Some(&(_, bug)), Some(flake)) if bug.usual_way => {
                    (Cause::Regression(bug), Fault::Flake(flake.way), 1.0)
                }
                (Some(&(_, bug)), _) => (Cause::Regression(bug), Fault::Bug(bug.id), 1.0),
                (None, Some(flake)) if flake.is_live(due.at) => match strikes(flake, runner, random) {
                    Some((fault, again)) => (Cause::Flake { rate: flake.rate }, fault, again),
                    None => continue,
                },
                (None, _) => continue,
            };
            self.fail(result, (due.job, index), fault, again, random);
            failures.push(Failure { result: index, cause });
        }
        let run = Run {
            job: Text::new_static(job.name),
            attempt: due.attempt,
            at: due.at,
            runner: Some(Text::new_static(RUNNERS[runner])),
            tags: [("zone".into(), ["east", "west"][random.usize(..2)].into())].into(),
            ..scheduled.run.clone()
        };
        Job { upload: Upload { run, results, ..Upload::default() }, failures }
    }

    /// Fails the first attempt, and each retry with the chance `again`.
    fn fail(
        &self,
        result: &mut TestResult,
        (job, index): schedule::Place,
        fault: Fault,
        again: f64,
        random: &mut Rng,
    ) {
        let retries = if job < self.plan.retrying_jobs { self.plan.retries } else { 0 };
        let (job, millis) = (&self.jobs[job], result.duration_ms());
        result.attempts.clear();
        for retry in 0..=retries {
            if retry > 0 && random.f64() >= again {
                return result.attempts.push(Attempt::bare(AttemptOutcome::Passed, millis));
            }
            let test = (&*result, &job.tests[index]);
            let evidence = errors::evidence(fault, job.language, test, self.plan.trace_bytes, random);
            result.attempts.push(Attempt::failed(millis + random.u32(..=millis), evidence));
        }
    }
}

/// How the flake fails this time, if it does, and the chance that a retry fails too.
fn strikes(flake: &Flake, runner: usize, random: &mut Rng) -> Option<(Fault, f64)> {
    let rate = match flake.runner {
        Some(bad) if bad == runner => flake.rate * RUNNERS.len() as f64,
        Some(_) => 0.0,
        None => flake.rate,
    };
    (random.f64() < rate).then(|| {
        let way = flake.way + usize::from(flake.has_second_way && random.f64() < 0.2);
        (Fault::Flake(way), if flake.lingers { rate.max(0.5) } else { rate })
    })
}

impl Iterator for History {
    type Item = Job;

    fn next(&mut self) -> Option<Job> {
        let due = self.queue.pop_first()?;
        // Each job has its own dice, so a cancelled re-run changes no other job.
        let parts =
            [self.plan.seed, due.run as u64, due.job as u64, due.attempt.into()].map(u64::to_le_bytes);
        let mut random = Rng::with_seed(flakeline_core::id::hash_parts(&[parts.as_flattened()]));
        let job = self.play(due, &mut random);

        let red = job
            .failures
            .iter()
            .any(|failure| job.upload.results[failure.result].outcome() == Outcome::Failed);
        let is_rerun = red && due.attempt < MAX_RUN_ATTEMPTS && random.f64() < self.plan.rerun_share;
        self.last_rerun =
            is_rerun.then(|| Due { at: due.at + self.schedule.pause, attempt: due.attempt + 1, ..due });
        self.queue.extend(self.last_rerun);
        Some(job)
    }
}
