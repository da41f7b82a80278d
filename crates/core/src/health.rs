//! A test's health, as a function of its executions and nothing else.

use std::ops::Range;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::Text;
use crate::id::{JobRunId, SignatureId};
use crate::ledger::{Execution, JobHistory, Mark};
use crate::origin::Origin;
use crate::policy::Rules;
use crate::proof::{self, Sign, SignatureRecord};
use crate::recent::{Recent, WINDOW};
use crate::time::{DAY, Time};
use crate::upload::Outcome;

/// A job that the test has left for so long, while it went on running in others, no longer speaks for it.
const RETIRED_AFTER: Duration = DAY.saturating_mul(14);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    #[default]
    New,
    Stable,
    Flaky,
    Broken,
}

crate::named!(Health { New = "new", Stable = "stable", Flaky = "flaky", Broken = "broken" });

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    pub health: Health,
    /// How many the ledger holds.
    pub trunk_executions: u32,
    pub recent: Recent,
    /// How often a first try fails on trunk in the long run, outages and breakages aside.
    pub failure_rate: f64,
    /// Tries that followed a flaky failure on the same commit, and how many of those failed too.
    pub retries: u32,
    pub failed_retries: u32,
    /// The worst streak that is still open on trunk.
    pub streak: Option<Streak>,
    /// Present while it is proven flaky and has not recovered.
    pub recovery: Option<Recovery>,
    pub cost: Cost,
    pub last_failed_at: Option<Time>,
}

impl Assessment {
    /// Whether its flakiness explains so many failed attempts in a row. With few retries on record, a retry is
    /// taken to fail as often as a first try.
    pub fn explains(&self, attempts: u32, rules: &Rules) -> bool {
        const PRIOR_RETRIES: f64 = 2.0;
        let first_try = self.failure_rate.max(0.02);
        let on_retry = (f64::from(self.failed_retries) + PRIOR_RETRIES * first_try)
            / (f64::from(self.retries) + PRIOR_RETRIES);
        on_retry.max(first_try).powf(f64::from(attempts.saturating_sub(1))) >= rules.repeat_chance
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Streak {
    /// Whether it is too long for the test's flake rate to explain.
    pub broken: bool,
    pub executions: u32,
    /// Failed attempts, outages aside.
    pub attempts: u32,
    pub last_good: Option<Text>,
    pub first_bad: Origin,
    /// Of its newest failure.
    pub signatures: Vec<SignatureId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Recovery {
    /// In a row on trunk, so far.
    pub passes: u32,
    pub needed: u32,
    pub last_flake_at: Time,
}

/// What its proven flakes cost, over the runs that the ledger holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub red_runs: u32,
    pub rerun_seconds: u32,
}

/// A failure, outside any outage, and what became of it.
struct Fall<'a> {
    job: usize,
    origin: &'a Origin,
    mark: &'a Mark,
    sign: Option<Sign>,
    /// Part of a streak that flakiness cannot explain.
    breakage: bool,
}

/// Assesses a test, and brings its signature records up to date. Witnesses that have left the ledger are
/// remembered, but health rests on the ledger alone, which no order of arrival can change.
pub fn assess(
    history: &[JobHistory<'_>],
    remembered: &[SignatureRecord],
    rules: &Rules,
) -> (Assessment, Vec<SignatureRecord>) {
    let newest = lanes(history).filter_map(|lane| lane.last()).map(|last| last.origin.at).max();
    let is_live = |lane: &[Execution<'_>]| {
        lane.last().zip(newest).is_some_and(|(last, newest)| newest.since(last.origin.at) < RETIRED_AFTER)
    };
    let (mut falls, mut streaks) = (Vec::new(), Vec::new());
    for (index, job) in history.iter().enumerate() {
        let passes = Passes::of(job);
        for lane in &job.trunk {
            let open = judge_lane(index, lane, &passes, rules, &mut falls);
            streaks.extend(open.filter(|_| is_live(lane)));
        }
        falls.extend(
            job.changes.iter().filter_map(|execution| fall(index, execution, passes.sign(execution))),
        );
    }

    let witnesses: Vec<_> = (falls.iter())
        .filter_map(|fall| Some((fall, fall.sign?)))
        .flat_map(|(fall, sign)| {
            fall.mark.signatures.iter().map(move |&signature| (signature, sign, fall.origin))
        })
        .collect();
    let mut records = proof::records(witnesses.clone(), rules);
    let proven: HashSet<_> =
        records.iter().filter(|record| record.proven).map(|it| it.signature.id).collect();
    let is_flake =
        |fall: &&Fall<'_>| fall.mark.signatures.iter().all(|it| proven.contains(&it.id)) && !fall.breakage;
    let flakes: Vec<_> = falls.iter().filter(is_flake).collect();

    let jobs = history.iter().enumerate().filter_map(|(index, job)| {
        let has_proof = |fall: &&Fall<'_>| fall.mark.signatures.iter().any(|it| proven.contains(&it.id));
        let signed = falls.iter().filter(|fall| fall.sign.is_some()).filter(has_proof);
        let last_flake = last_flake(signed, index)?;
        let own: Vec<_> = job.trunk.iter().map(Vec::as_slice).filter(|lane| is_live(lane)).collect();
        let lanes = if own.is_empty() { lanes(history).collect() } else { own };
        recovery(&lanes, last_flake, &falls, rules)
    });
    let recovery = jobs.max_by_key(|recovery| (recovery.needed - recovery.passes, recovery.last_flake_at));
    let streak = streaks.into_iter().max_by_key(|streak: &Streak| (streak.broken, streak.attempts));
    let trunk_executions = lanes(history).map(<[_]>::len).sum::<usize>() as u32;
    let health = match (&streak, recovery) {
        (Some(Streak { broken: true, .. }), _) => Health::Broken,
        _ if trunk_executions < rules.new_below => Health::New,
        (_, Some(_)) => Health::Flaky,
        (_, None) => Health::Stable,
    };

    let held: HashSet<JobRunId> = failures(history).map(|execution| execution.origin.job_run).collect();
    let forgotten = remembered.iter().flat_map(|record| {
        let past = record.witnesses.iter().filter(|witness| !held.contains(&witness.origin.job_run));
        past.map(|witness| (record.signature, witness.sign, &witness.origin))
    });
    if forgotten.clone().next().is_some() {
        records = proof::records(witnesses.into_iter().chain(forgotten).collect(), rules);
    }
    let (retries, failed_retries) = retry_record(&flakes);
    let assessment = Assessment {
        health,
        trunk_executions,
        recent: recent(history),
        failure_rate: failure_rate(history, &falls),
        retries,
        failed_retries,
        streak,
        recovery,
        cost: cost(&flakes),
        last_failed_at: failures(history).map(|execution| execution.origin.at).max(),
    };
    (assessment, records)
}

fn lanes<'h, 'a>(history: &'h [JobHistory<'a>]) -> impl Iterator<Item = &'h [Execution<'a>]> {
    history.iter().flat_map(|job| &job.trunk).map(Vec::as_slice)
}

fn executions<'h, 'a>(job: &'h JobHistory<'a>) -> impl Iterator<Item = &'h Execution<'a>> {
    job.trunk.iter().flatten().chain(&job.changes)
}

fn failures<'h, 'a>(history: &'h [JobHistory<'a>]) -> impl Iterator<Item = &'h Execution<'a>> {
    history.iter().flat_map(executions).filter(|execution| execution.mark.is_some())
}

fn fall<'a>(job: usize, execution: &Execution<'a>, sign: Option<Sign>) -> Option<Fall<'a>> {
    let mark = execution.mark.filter(|mark| !mark.outage)?;
    Some(Fall { job, origin: execution.origin, mark, sign, breakage: false })
}

/// A job's passes on each commit on which the test has failed.
pub struct Passes<'a>(HashMap<u64, Vec<Execution<'a>>>);

impl<'a> Passes<'a> {
    pub fn of(job: &JobHistory<'a>) -> Self {
        let failed = |it: &&Execution<'a>| it.outcome() == Outcome::Failed;
        let mut commits: HashMap<_, _> =
            executions(job).filter(failed).map(|it| (it.commit, Vec::new())).collect();
        if !commits.is_empty() {
            for pass in executions(job).filter(|it| !failed(it)) {
                commits.entry(pass.commit).and_modify(|passes| passes.push(*pass));
            }
        }
        Passes(commits)
    }

    /// A pass with fewer matrix legs may lack the very leg that fails.
    pub fn beside(&self, failure: &Execution<'_>) -> impl Iterator<Item = &'a Origin> {
        let (passes, legs) = (self.0.get(&failure.commit).into_iter().flatten(), failure.legs);
        passes.filter(move |pass| pass.legs >= legs).map(|pass| pass.origin)
    }

    fn sign(&self, execution: &Execution<'_>) -> Option<Sign> {
        match execution.outcome() {
            Outcome::Flaky => Some(Sign::Retry),
            Outcome::Failed => self.beside(execution).next().map(|_| Sign::Rerun),
            Outcome::Passed | Outcome::Skipped => None,
        }
    }

    fn passed_after(&self, failure: &Execution<'_>) -> bool {
        self.beside(failure).any(|pass| pass.order() > failure.origin.order())
    }
}

/// Another run of the job in which the test passed on this failure's commit.
pub fn passed_on_commit(history: &[JobHistory<'_>], origin: &Origin) -> Option<Origin> {
    history.iter().find_map(|job| {
        let mut executions = job.trunk.iter().flatten().rev().chain(&job.changes);
        let own = executions.find(|execution| execution.origin.job_run == origin.job_run)?;
        Passes::of(job).beside(own).find(|pass| pass.job_run != origin.job_run).cloned()
    })
}

/// Adds the failures of one trunk lane to `falls`, and returns its open streak.
fn judge_lane<'a>(
    job: usize,
    lane: &[Execution<'a>],
    passes: &Passes<'a>,
    rules: &Rules,
    falls: &mut Vec<Fall<'a>>,
) -> Option<Streak> {
    // The newest pass does not end a streak while some of its matrix legs are still to report.
    let lane = match lane {
        [.., before, last]
            if before.outcome() == Outcome::Failed && last.mark.is_none() && last.legs < before.legs =>
        {
            &lane[..lane.len() - 1]
        }
        _ => lane,
    };
    let retried = lane.iter().filter(|execution| execution.outcome() == Outcome::Flaky);
    falls.extend(retried.filter_map(|execution| fall(job, execution, Some(Sign::Retry))));

    let episodes = episodes(lane);
    let mut open = None;
    // Each streak is judged by the failures before it that were not themselves breakage.
    let (mut flaky_failures, mut disregarded, mut flaky_episodes) = (0, 0, 0);
    for episode in episodes {
        let failed = &lane[episode.clone()];
        let rate = f64::from(flaky_failures) / (episode.start - disregarded).max(1) as f64;
        let is_flaky = flaky_episodes >= rules.cleared_failures;
        let explained = failed.len() < rules.broken_streak as usize
            || is_flaky && rate.powi(failed.len() as i32) >= rules.streak_chance;
        let next = lane.get(episode.end);
        let cleared = explained && next.is_some_and(|pass| failed.iter().all(|it| it.legs <= pass.legs));
        let first = falls.len();
        for execution in failed {
            // A pass from before a breakage began on the same commit shows only that the world changed.
            let rerun = passes.sign(execution).filter(|_| explained || passes.passed_after(execution));
            let is_repeat = |mark: &Mark| {
                falls[first..].iter().any(|it| it.sign.is_some() && it.mark.signatures == mark.signatures)
            };
            let clears = cleared && !execution.mark.is_some_and(is_repeat);
            let fall = fall(job, execution, rerun.or(clears.then_some(Sign::Cleared)));
            falls.extend(fall.map(|fall| Fall { breakage: !explained && rerun.is_none(), ..fall }));
        }
        let counted = falls[first..].iter().filter(|fall| !fall.breakage).count();
        let has_rerun = falls[first..].iter().any(|fall| fall.sign == Some(Sign::Rerun));
        flaky_failures += counted as u32;
        flaky_episodes += if has_rerun { rules.cleared_failures } else { u32::from(counted > 0) };
        disregarded += failed.len() - counted;
        if next.is_none() {
            open = Some(streak(lane, episode, !explained));
        }
    }
    open
}

/// The ranges of consecutive failed executions.
fn episodes(lane: &[Execution<'_>]) -> Vec<Range<usize>> {
    let mut episodes: Vec<Range<usize>> = Vec::new();
    for (index, _) in lane.iter().enumerate().filter(|(_, execution)| execution.outcome() == Outcome::Failed)
    {
        match episodes.last_mut() {
            Some(episode) if episode.end == index => episode.end += 1,
            _ => episodes.push(index..index + 1),
        }
    }
    episodes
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

/// A job's newest flake on trunk or, if newer, on a change, so long as another change flaked no earlier: one
/// change alone must not make a recovered test flaky again.
fn last_flake<'f, 'a: 'f>(
    flakes: impl Iterator<Item = &'f Fall<'a>> + Clone,
    job: usize,
) -> Option<&'a Origin> {
    let newest = |a: &&'a Origin, b: &&'a Origin| a.order().cmp(&b.order());
    let off_trunk = flakes.clone().map(|fall| fall.origin).filter(|origin| !origin.is_trunk());
    let newest_change = off_trunk.max_by(newest);
    let in_job = flakes.filter(|fall| fall.job == job).map(|fall| fall.origin);
    in_job.filter(|origin| !newest_change.is_some_and(|change| change.same_change(origin))).max_by(newest)
}

/// How far the test is from earning its recovery in these lanes, or none once it has.
fn recovery(
    lanes: &[&[Execution<'_>]],
    last_flake: &Origin,
    falls: &[Fall<'_>],
    rules: &Rules,
) -> Option<Recovery> {
    let cut = |lane: &[Execution<'_>]| lane.partition_point(|it| it.origin.order() <= last_flake.order());
    let in_lanes = |fall: &&Fall<'_>| {
        fall.origin.is_trunk()
            && fall.origin.order() <= last_flake.order()
            && lanes.iter().any(|lane| lane[0].origin.job == fall.origin.job)
    };
    let (breakages, failures): (Vec<_>, Vec<_>) =
        falls.iter().filter(in_lanes).partition(|fall| fall.breakage);
    let executions = lanes.iter().map(|lane| cut(lane)).sum::<usize>().saturating_sub(breakages.len());
    let needed = passes_needed(failures.len() as f64 / executions.max(1) as f64, rules);

    let mut since: Vec<_> = lanes.iter().flat_map(|lane| &lane[cut(lane)..]).collect();
    if lanes.len() > 1 {
        since.sort_by(|a, b| a.origin.order().cmp(&b.origin.order()));
    }
    let mut passes = 0;
    for execution in since {
        match execution.mark {
            None => passes += 1,
            Some(mark) if mark.outage => {}
            Some(_) => passes = 0,
        }
        if passes >= needed {
            return None;
        }
    }
    Some(Recovery { passes, needed, last_flake_at: last_flake.at })
}

/// So many passes in a row that a test which still failed at this rate would rarely manage them.
pub fn passes_needed(failure_rate: f64, rules: &Rules) -> u32 {
    let exact = rules.recovery_chance.ln() / (1.0 - failure_rate.clamp(1e-9, 1.0)).ln();
    (exact.ceil() as u32).min(rules.recovery_max_passes).max(rules.recovery_min_passes)
}

fn recent(history: &[JobHistory<'_>]) -> Recent {
    let mut newest: Vec<_> =
        lanes(history).flat_map(|lane| &lane[lane.len().saturating_sub(WINDOW)..]).collect();
    newest.sort_by(|a, b| a.origin.order().cmp(&b.origin.order()));
    newest[newest.len().saturating_sub(WINDOW)..].iter().map(|execution| execution.outcome()).collect()
}

/// The rate in the job where it is worst.
fn failure_rate(history: &[JobHistory<'_>], falls: &[Fall<'_>]) -> f64 {
    let rate_in = |(index, job): (usize, &JobHistory<'_>)| {
        let own = falls.iter().filter(|fall| fall.job == index && fall.origin.is_trunk());
        let breakages = own.clone().filter(|fall| fall.breakage).count();
        let executions = job.trunk.iter().map(Vec::len).sum::<usize>() - breakages;
        (own.count() - breakages) as f64 / executions.max(1) as f64
    };
    history.iter().enumerate().map(rate_in).fold(0.0, f64::max)
}

/// Counts only commits on which it passed in the end: on the others, the code may have been at fault.
fn retry_record(flakes: &[&Fall<'_>]) -> (u32, u32) {
    let retried = flakes.iter().filter(|fall| matches!(fall.sign, Some(Sign::Retry | Sign::Rerun)));
    let commits: HashSet<_> = retried.clone().map(|fall| (fall.job, &fall.origin.commit)).collect();
    let attempts: u32 = retried.map(|fall| fall.mark.failed_attempts).sum();
    (attempts, attempts.saturating_sub(commits.len() as u32))
}

fn cost(flakes: &[&Fall<'_>]) -> Cost {
    let run_again = flakes.iter().filter(|fall| matches!(fall.sign, Some(Sign::Retry | Sign::Rerun)));
    Cost {
        red_runs: flakes.iter().filter(|fall| fall.mark.outcome == Outcome::Failed).count() as u32,
        rerun_seconds: u32::try_from(run_again.map(|fall| fall.mark.rerun_ms).sum::<u64>() / 1000)
            .unwrap_or(u32::MAX),
    }
}
