//! What became of each of a test's failures in one job: a flake, a breakage, or nothing known.

use std::ops::Range;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::Streak;
use crate::id::SignatureId;
use crate::ledger::{Execution, JobHistory, Mark};
use crate::origin::Origin;
use crate::policy::Rules;
use crate::proof::Sign;
use crate::upload::Outcome;

/// A failure, outside any outage, and what became of it.
pub(super) struct Fall<'a> {
    pub origin: &'a Origin,
    pub commit: u64,
    pub mark: &'a Mark,
    pub sign: Option<Sign>,
    /// The same commit went on to pass.
    pub passed_later: bool,
    /// Part of a streak that flakiness cannot explain.
    pub breakage: bool,
}

impl<'a> Fall<'a> {
    fn of(execution: &Execution<'a>, passes: &Passes<'a>) -> Option<Fall<'a>> {
        let &Execution { origin, commit, mark, .. } = execution;
        let mark = mark.filter(|mark| !mark.outage)?;
        let (sign, passed_later) = match passes.beside(execution) {
            _ if mark.outcome == Outcome::Flaky => (Some(Sign::Retry), true),
            Some(pass) => (Some(Sign::Rerun), pass.order() > origin.order()),
            None => (None, false),
        };
        Some(Fall { origin, commit, mark, sign, passed_later, breakage: false })
    }

    pub fn signatures(&self) -> impl Iterator<Item = SignatureId> + use<'a> {
        self.mark.signatures.iter().map(|signature| signature.id)
    }
}

#[derive(Default)]
pub(super) struct JobFalls<'a> {
    pub falls: Vec<Fall<'a>>,
    /// Those that are still open, each with its lane.
    pub streaks: Vec<(&'a [Execution<'a>], Streak)>,
    /// First tries on trunk, leaving out breakages and open streaks, which must not explain themselves.
    pub failures: u32,
    pub executions: u32,
}

/// How a lane's test has flaked so far.
#[derive(Default)]
struct Habit {
    /// Executions that failed every attempt, and those left out as outages or breakage.
    failed: u32,
    disregarded: usize,
    /// Streaks that ended by themselves.
    cleared: u32,
    passed_on_rerun: bool,
    signatures: HashSet<SignatureId>,
}

impl Habit {
    /// Whether it explains a streak of `length` executions, of which `falls` are no outage, after `before` others.
    fn explains(&self, length: usize, falls: &[Fall<'_>], before: usize, rules: &Rules) -> bool {
        let is_short = |length: usize| length < rules.broken_streak as usize;
        let is_strange = |fall: &&Fall<'_>| fall.signatures().any(|it| !self.signatures.contains(&it));
        let rate = f64::from(self.failed) / (before - self.disregarded).max(1) as f64;
        is_short(length)
            || (self.passed_on_rerun || self.cleared >= rules.cleared_failures)
                && rate.powi(length as i32) >= rules.streak_chance
                && is_short(falls.iter().filter(is_strange).count())
    }

    fn learn(&mut self, length: usize, falls: &[Fall<'_>]) {
        let mut counted = 0;
        for fall in falls.iter().filter(|fall| !fall.breakage) {
            counted += 1;
            self.passed_on_rerun |= fall.sign == Some(Sign::Rerun);
            self.signatures.extend(fall.signatures());
        }
        self.failed += counted as u32;
        self.cleared += u32::from(counted > 0);
        self.disregarded += length - counted;
    }
}

impl<'a> JobFalls<'a> {
    pub fn of(job: &'a JobHistory<'a>, rules: &Rules) -> Self {
        let (passes, mut judged) = (Passes::of(job), JobFalls::default());
        job.trunk.iter().for_each(|lane| judged.add_lane(lane, &passes, rules));
        judged.falls.extend(job.changes.iter().filter_map(|execution| Fall::of(execution, &passes)));
        judged
    }

    /// Each streak is judged by the failures before it that were not themselves breakage.
    fn add_lane(&mut self, whole: &'a [Execution<'a>], passes: &Passes<'a>, rules: &Rules) {
        // The newest pass does not end a streak while some of its matrix legs are still to report.
        let lane = match whole {
            [.., before, last] if has_failed(before) && last.mark.is_none() && last.legs < before.legs => {
                &whole[..whole.len() - 1]
            }
            _ => whole,
        };
        self.executions += whole.len() as u32;
        let (mut habit, mut from) = (Habit::default(), 0);
        while let Some(offset) = lane[from..].iter().position(|execution| execution.mark.is_some()) {
            let start = from + offset;
            let length = lane[start..].iter().take_while(|execution| has_failed(execution)).count();
            from = start + length.max(1);
            let first = self.falls.len();
            self.falls.extend(lane[start..from].iter().filter_map(|execution| Fall::of(execution, passes)));
            let falls = &mut self.falls[first..];
            if length == 0 {
                habit.signatures.extend(falls.iter().flat_map(Fall::signatures));
                self.failures += falls.len() as u32;
                continue;
            }

            let (explained, next) = (habit.explains(length, falls, start, rules), lane.get(from));
            if !explained {
                // A pass from before a breakage began on the same commit shows only that the world changed.
                let unanswered = falls.iter_mut().filter(|fall| !fall.passed_later);
                unanswered.for_each(|fall| (fall.sign, fall.breakage) = (None, true));
            } else if next.is_some_and(|pass| lane[start..from].iter().all(|it| it.legs <= pass.legs)) {
                clear(falls);
            }
            habit.learn(length, falls);
            let counted = falls.iter().filter(|fall| !fall.breakage && next.is_some()).count();
            self.failures += counted as u32;
            self.executions -= (falls.len() - counted) as u32;
            if next.is_none() {
                self.streaks.push((whole, streak(lane, start..from, !explained)));
            }
        }
    }
}

/// A streak that cleared by itself is one witness of each way in which it failed.
fn clear(falls: &mut [Fall<'_>]) {
    for index in 0..falls.len() {
        let (earlier, rest) = falls.split_at_mut(index);
        let fall = &mut rest[0];
        let is_repeat = |other: &Fall<'_>| {
            other.sign.is_some()
                && other.signatures().any(|theirs| fall.signatures().any(|own| own == theirs))
        };
        if fall.sign.is_none() && !earlier.iter().any(is_repeat) {
            fall.sign = Some(Sign::Cleared);
        }
    }
}

fn has_failed(execution: &Execution<'_>) -> bool {
    execution.outcome() == Outcome::Failed
}

fn streak(lane: &[Execution<'_>], episode: Range<usize>, broken: bool) -> Streak {
    let marks = lane[episode.clone()].iter().filter_map(|execution| execution.mark);
    Streak {
        broken,
        executions: episode.len() as u32,
        attempts: marks.clone().filter(|mark| !mark.outage).map(|mark| mark.failed_attempts).sum(),
        last_good: lane[..episode.start].last().map(|pass| pass.origin.commit.clone()),
        first_bad: lane[episode.start].origin.clone(),
        signatures: marks.rev().take(1).flat_map(|mark| &mark.signatures).map(|it| it.id).collect(),
    }
}

fn lists<'h, 'a>(job: &'h JobHistory<'a>) -> impl Iterator<Item = &'h Vec<Execution<'a>>> + Clone {
    job.trunk.iter().chain([&job.changes])
}

/// A pass with fewer matrix legs may lack the very leg that fails.
fn answers(pass: &Execution<'_>, failure: &Execution<'_>) -> bool {
    pass.commit == failure.commit && !has_failed(pass) && pass.legs >= failure.legs
}

/// A job's passes on each commit on which the test has failed: the newest with each number of legs.
struct Passes<'a>(HashMap<u64, SmallVec<&'a Execution<'a>, 1>>);

impl<'a> Passes<'a> {
    fn of(job: &'a JobHistory<'a>) -> Self {
        let failed = lists(job).flatten().filter(|it| has_failed(it));
        let mut commits = HashMap::<_, SmallVec<&Execution<'_>, 1>>::default();
        commits.reserve(failed.clone().count());
        failed.for_each(|failure| drop(commits.insert(failure.commit, SmallVec::new())));
        if !commits.is_empty() {
            lists(job).flatten().filter(|it| !has_failed(it)).for_each(|pass| {
                let Some(passes) = commits.get_mut(&pass.commit) else { return };
                match passes.iter_mut().find(|known| known.legs == pass.legs) {
                    Some(known) if known.origin.order() < pass.origin.order() => *known = pass,
                    Some(_) => {}
                    None => passes.push(pass),
                }
            });
        }
        Passes(commits)
    }

    /// The newest that answers this failure.
    fn beside(&self, failure: &Execution<'_>) -> Option<&'a Origin> {
        let passes = self.0.get(&failure.commit)?.iter().filter(|pass| answers(pass, failure));
        passes.map(|pass| pass.origin).max_by(|a, b| a.order().cmp(&b.order()))
    }
}

/// Another run of the job in which the test passed on this failure's commit; one on trunk, if there is any.
pub fn passed_on_commit(history: &[JobHistory<'_>], origin: &Origin) -> Option<Origin> {
    let job = history.iter().find(|job| job.job == origin.job)?;
    let is_own = |it: &&Execution<'_>| it.mark.is_some() && it.origin.job_run == origin.job_run;
    let own = if origin.is_trunk() {
        job.trunk.iter().flatten().rfind(is_own)
    } else {
        job.changes.iter().rfind(is_own)
    }?;
    let is_pass = |it: &&Execution<'_>| answers(it, own) && it.origin.job_run != origin.job_run;
    lists(job).find_map(|list| list.iter().rfind(is_pass)).map(|pass| pass.origin.clone())
}
