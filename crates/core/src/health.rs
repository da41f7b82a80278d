//! A test's health, as a function of its executions and nothing else.

mod digest;
mod falls;
mod recovery;

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::digest::Digest;
use self::digest::JobDigest;
pub use self::falls::passed_on_commit;
use self::falls::{Fall, JobFalls};
pub use self::recovery::passes_needed;
use crate::Text;
use crate::id::SignatureId;
use crate::ledger::{Execution, JobHistory};
use crate::origin::Origin;
use crate::policy::Rules;
use crate::proof::{self, Sign, SignatureRecord};
use crate::recent::{Recent, WINDOW};
use crate::time::{DAY, Time};
use crate::upload::Outcome;

/// A job that the test has left for so long, while it went on running in others, no longer speaks for it.
const RETIRED_AFTER: Duration = DAY.saturating_mul(14);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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

impl Streak {
    /// Whether a failure of the test in this run is part of it.
    pub fn holds(&self, run: &Origin) -> bool {
        let first = &self.first_bad;
        run.is_trunk()
            && (&run.job, &run.branch) == (&first.job, &first.branch)
            && run.order() >= first.order()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recovery {
    /// In a row on trunk, so far.
    pub passes: u32,
    pub needed: u32,
    pub last_flake_at: Time,
}

/// What its proven flakes cost, over the runs that the ledger holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cost {
    pub red_runs: u32,
    pub rerun_seconds: u32,
}

pub struct Assessed {
    pub assessment: Assessment,
    pub signatures: Vec<SignatureRecord>,
    pub digest: Digest,
}

/// Assesses a test, and brings its signature records up to date. Witnesses that have left the ledger are
/// remembered, but health rests on the ledger alone, which no order of arrival can change.
pub fn assess(history: &[JobHistory<'_>], remembered: &[SignatureRecord], rules: &Rules) -> Assessed {
    let end_of = |lane: &[Execution<'_>]| lane.last().map_or(Time(0), |last| last.origin.at);
    let newest = lanes(history).map(end_of).max().unwrap_or_default();
    let is_live = |lane: &&[Execution<'_>]| newest.since(end_of(lane)) < RETIRED_AFTER;
    let jobs: Vec<_> = history.iter().map(|job| JobFalls::of(job, rules)).collect();
    let falls = jobs.iter().flat_map(|job| &job.falls);

    let mut witnesses = Vec::with_capacity(jobs.iter().map(|job| job.falls.len()).sum());
    for (fall, sign) in falls.clone().filter_map(|fall| Some((fall, fall.sign?))) {
        witnesses.extend(fall.mark.signatures.iter().map(|&signature| (signature, sign, fall.origin)));
    }
    let mut signatures = proof::records(&mut witnesses, rules);
    let proven: Vec<_> = signatures.iter().filter(|it| it.proven).map(|it| it.signature.id).collect();
    let has_proof =
        |fall: &&Fall<'_>| fall.sign.is_some() && fall.signatures().any(|it| proven.contains(&it));
    let is_flake = |fall: &&Fall<'_>| !fall.breakage && fall.signatures().all(|it| proven.contains(&it));

    let newest_change = recovery::newest(falls.clone().filter(has_proof), |origin| !origin.is_trunk());
    let digest_of = |(history_of_job, job): (&JobHistory<'_>, &JobFalls<'_>)| {
        let live: Vec<_> = history_of_job.trunk.iter().map(Vec::as_slice).filter(is_live).collect();
        // One change alone must not make a recovered test flaky again, so the newest to flake is left out.
        let last_flake = recovery::newest(job.falls.iter().filter(has_proof), |origin| {
            !newest_change.is_some_and(|change| change.same_change(origin))
        });
        let recovery = last_flake.and_then(|last_flake| match live.is_empty() {
            true => recovery::of(&lanes(history).collect::<Vec<_>>(), falls.clone(), last_flake, rules),
            false => recovery::of(&live, job.falls.iter(), last_flake, rules),
        });
        JobDigest {
            job: history_of_job.job.into(),
            live: live.iter().map(|lane| lane[0].origin.branch.clone()).collect(),
            failures: job.failures,
            executions: job.executions,
            recovery,
        }
    };
    let digest = Digest {
        jobs: history.iter().zip(&jobs).map(digest_of).collect(),
        until: lanes(history).filter(is_live).map(end_of).min().unwrap_or_default() + RETIRED_AFTER,
    };

    if add_forgotten(&mut witnesses, remembered, history) {
        signatures = proof::records(&mut witnesses, rules);
    }
    let streaks = jobs.iter().flat_map(|job| &job.streaks).filter(|(lane, _)| is_live(lane));
    let (retries, failed_retries) = retry_record(falls.clone().filter(is_flake));
    let mut assessment = Assessment {
        trunk_executions: lanes(history).map(<[_]>::len).sum::<usize>() as u32,
        recent: recent(history),
        retries,
        failed_retries,
        streak: streaks.map(|(_, it)| it).max_by_key(|streak| (streak.broken, streak.attempts)).cloned(),
        cost: cost(falls.filter(is_flake)),
        last_failed_at: lists(history)
            .filter_map(|list| Some(list.iter().rfind(|it| it.mark.is_some())?.origin.at))
            .max(),
        ..Assessment::default()
    };
    digest.complete(&mut assessment, rules);
    Assessed { assessment, signatures, digest }
}

fn lanes<'h, 'a>(history: &'h [JobHistory<'a>]) -> impl Iterator<Item = &'h [Execution<'a>]> {
    history.iter().flat_map(|job| &job.trunk).map(Vec::as_slice)
}

/// Each lane on trunk, and each job's executions on changes.
fn lists<'h, 'a>(history: &'h [JobHistory<'a>]) -> impl Iterator<Item = &'h [Execution<'a>]> {
    lanes(history).chain(history.iter().map(|job| job.changes.as_slice()))
}

/// Adds the remembered witnesses that have left the ledger, and says whether there are any.
fn add_forgotten<'a>(
    witnesses: &mut Vec<proof::Seen<'a>>,
    remembered: &'a [SignatureRecord],
    history: &[JobHistory<'_>],
) -> bool {
    // A job run's time can only fall, as more of its uploads arrive.
    let is_held = |origin: &Origin| {
        lists(history).any(|list| {
            let until = &list[..list.partition_point(|it| it.origin.at <= origin.at)];
            until.iter().rev().any(|it| it.mark.is_some() && it.origin.job_run == origin.job_run)
        })
    };
    let held = witnesses.len();
    for record in remembered {
        let past = record.witnesses.iter().filter(|witness| !is_held(&witness.origin));
        witnesses.extend(past.map(|witness| (record.signature, witness.sign, &witness.origin)));
    }
    witnesses.len() > held
}

fn recent(history: &[JobHistory<'_>]) -> Recent {
    let mut newest: Vec<_> =
        lanes(history).flat_map(|lane| &lane[lane.len().saturating_sub(WINDOW)..]).collect();
    if lanes(history).count() > 1 {
        newest.sort_by(|a, b| a.origin.order().cmp(&b.origin.order()));
    }
    newest[newest.len().saturating_sub(WINDOW)..].iter().map(|execution| execution.outcome()).collect()
}

/// Counts only commits on which it passed after failing: on the others, the code may have been at fault. The
/// change with the most failed retries is left out, since it may have made the test flakier itself.
fn retry_record<'f>(flakes: impl Iterator<Item = &'f Fall<'f>>) -> (u32, u32) {
    let mut commits = HashSet::default();
    let (mut all, mut changes) = ((0, 0), HashMap::<&str, u32>::default());
    for fall in flakes.filter(|fall| fall.passed_later) {
        let ends_a_row = fall.sign == Some(Sign::Retry) || commits.insert((&fall.origin.job, fall.commit));
        let retries = fall.mark.failed_attempts;
        let failed = retries.saturating_sub(ends_a_row.into());
        all = (all.0 + retries, all.1 + failed);
        if failed > 0 && !fall.origin.is_trunk() {
            *changes.entry(fall.origin.pr.as_ref().unwrap_or(&fall.origin.branch)).or_default() += failed;
        }
    }
    let worst = changes.into_values().max().unwrap_or(0);
    (all.0 - worst, all.1 - worst)
}

fn cost<'f>(flakes: impl Iterator<Item = &'f Fall<'f>>) -> Cost {
    let (mut red_runs, mut rerun_ms) = (0, 0u64);
    for fall in flakes {
        red_runs += u32::from(fall.mark.outcome == Outcome::Failed);
        if matches!(fall.sign, Some(Sign::Retry | Sign::Rerun)) {
            rerun_ms = rerun_ms.saturating_add(fall.mark.rerun_ms);
        }
    }
    Cost { red_runs, rerun_seconds: u32::try_from(rerun_ms / 1000).unwrap_or(u32::MAX) }
}
