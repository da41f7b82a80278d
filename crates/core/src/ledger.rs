//! The recent job runs of one shard, in event order, from which any of its tests' history can be read.
//!
//! A pass is implied by a roster, so it costs no memory of its own. Each lane keeps its newest runs by event
//! time, so the same uploads in any order, any number of times, leave the same ledger.

mod lane;

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use self::lane::{Lane, commit_hash};
use crate::Text;
use crate::failure::Failure;
use crate::id::{TestId, UploadId};
use crate::origin::{Origin, Place};
use crate::policy::Rules;
use crate::roster::Roster;
use crate::signature::Signature;
use crate::upload::{Outcome, Run, Totals};

/// The most job runs kept for each job and trunk branch: several times the longest recovery.
pub const TRUNK_RUNS: usize = 1000;
/// The most job runs kept for each job on all changes together.
pub const CHANGE_RUNS: usize = 2000;

/// What the ledger keeps of a failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub test: TestId,
    /// `Failed` or `Flaky`.
    pub outcome: Outcome,
    pub failed_attempts: u32,
    pub outage: bool,
    /// What running it again costs: the failed attempts of a retry, or the whole job's tests.
    pub rerun_ms: u64,
    pub signatures: SmallVec<Signature, 1>,
}

impl Mark {
    pub fn of(failure: &Failure, run: &Run, totals: Totals, rules: &Rules) -> Mark {
        let retried = failure.outcome == Outcome::Flaky;
        Mark {
            test: failure.test.id,
            outcome: failure.outcome,
            failed_attempts: failure.failed_attempts(),
            outage: failure.is_outage(run, totals, rules),
            rerun_ms: if retried { failure.failed_ms() } else { totals.duration_ms.unsigned_abs() },
            signatures: failure.signatures().into(),
        }
    }

    fn merge(&mut self, other: Mark) {
        self.outcome = self.outcome.max(other.outcome);
        self.failed_attempts = self.failed_attempts.max(other.failed_attempts);
        self.outage |= other.outage;
        self.rerun_ms = self.rerun_ms.max(other.rerun_ms);
        self.signatures.extend(other.signatures);
        self.signatures.sort_unstable();
        self.signatures.dedup();
    }
}

/// What the ledger takes from a batch.
#[derive(Clone, Debug)]
pub struct Posting {
    pub origin: Origin,
    pub upload: UploadId,
    pub part: u32,
    pub roster: Arc<Roster>,
    pub marks: Vec<Mark>,
    /// Milliseconds, in the roster's order. Only each roster's newest posting on trunk needs them.
    pub durations: Vec<u32>,
}

/// A test in one job run.
#[derive(Clone, Copy, Debug)]
pub struct Execution<'a> {
    pub origin: &'a Origin,
    /// A hash of the commit, which is quicker to compare.
    pub commit: u64,
    /// None for a plain pass.
    pub mark: Option<&'a Mark>,
    /// How many uploads of the job run held the test: more than one for matrix legs.
    pub legs: u32,
}

impl<'a> Execution<'a> {
    /// Its mark, unless it passed in the end.
    fn failure(&self) -> Option<&'a Mark> {
        self.mark.filter(|mark| mark.outcome == Outcome::Failed)
    }

    pub fn outcome(&self) -> Outcome {
        self.mark.map_or(Outcome::Passed, |mark| mark.outcome)
    }
}

/// A test's executions in one job, each list oldest first.
#[derive(Debug, Default)]
pub struct JobHistory<'a> {
    pub job: &'a str,
    /// One list for each trunk branch.
    pub trunk: Vec<Vec<Execution<'a>>>,
    /// Failures on changes, and the passes there on a commit on which it has failed.
    pub changes: Vec<Execution<'a>>,
}

#[derive(Default)]
pub struct Ledger {
    /// Ordered, so that whatever is derived from it is too.
    jobs: BTreeMap<Text, Vec<Lane>>,
}

/// A job run's place in the ledger.
#[derive(Clone, Copy)]
pub struct Spot<'a> {
    lane: &'a Lane,
    index: usize,
}

impl<'a> Spot<'a> {
    /// Whether no later job run of its lane has arrived before it.
    pub fn is_newest(self) -> bool {
        self.index + 1 == self.lane.entries.len()
    }

    pub fn rosters(self) -> impl Iterator<Item = &'a Roster> {
        self.lane.rosters_of(self.index)
    }

    /// The test's execution here, if it is a plain pass and the one before it passed too.
    pub fn pass_after_pass(self, test: TestId) -> Option<Execution<'a>> {
        let own = self.lane.execution_at(self.index, test).filter(|own| own.mark.is_none())?;
        let before = (0..self.index)
            .rev()
            .filter_map(|index| self.lane.execution_at(index, test))
            .find(counts_on_trunk)?;
        (before.outcome() != Outcome::Failed).then_some(own)
    }
}

fn lane_branch(origin: &Origin) -> Option<&Text> {
    (origin.place != Place::Change).then_some(&origin.branch)
}

fn lane_of<'a>(lanes: &'a [Lane], origin: &Origin) -> Option<&'a Lane> {
    lanes.iter().find(|lane| lane.branch.as_ref() == lane_branch(origin))
}

impl Ledger {
    fn lanes(&self, job: &str) -> &[Lane] {
        self.jobs.get(job).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, origin: &Origin) -> Option<Spot<'_>> {
        let lane = lane_of(self.lanes(&origin.job), origin)?;
        Some(Spot { lane, index: lane.index_of(origin)? })
    }

    pub fn has(&self, origin: &Origin, upload: UploadId, part: u32) -> bool {
        self.find(origin).is_some_and(|Spot { lane, index }| lane.entries[index].has(upload, part))
    }

    /// Adds a posting, unless it is there already. Returns whether that moved its job run back in time.
    pub fn post(&mut self, posting: &Posting) -> bool {
        if self.has(&posting.origin, posting.upload, posting.part) {
            return false;
        }
        let branch = lane_branch(&posting.origin);
        let lanes = self.jobs.entry(posting.origin.job.clone()).or_default();
        let index =
            lanes.binary_search_by(|lane| lane.branch.as_ref().cmp(&branch)).unwrap_or_else(|index| {
                lanes.insert(index, Lane::new(branch.cloned()));
                index
            });
        lanes[index].post(posting)
    }

    /// Grows whenever runs of this job are forgotten or moved, which bears on tests outside any posting.
    pub fn revision(&self, job: &str) -> u64 {
        self.lanes(job).iter().map(|lane| lane.revision).sum()
    }

    /// The jobs in which a test has run.
    pub fn history(&self, test: TestId) -> Vec<JobHistory<'_>> {
        self.jobs.iter().filter_map(|(job, lanes)| job_history(job, lanes, test)).collect()
    }

    /// The tests that have failed in this job on this commit, for which a pass there is news.
    pub fn failed_on_commit(&self, origin: &Origin) -> impl Iterator<Item = TestId> {
        let commit = commit_hash(origin);
        let entries = self.lanes(&origin.job).iter().flat_map(move |lane| lane.on_commit(commit));
        entries.flat_map(|entry| entry.marks().iter().map(|mark| mark.test))
    }

    /// How many attempts in a row the test has failed in this job, on this change or trunk branch, on both
    /// sides of this job run, since runs finish out of order. Outages say nothing about the test, so they are passed over.
    pub fn failed_in_a_row(&self, test: TestId, origin: &Origin) -> u32 {
        let Some(Spot { lane, index }) = self.find(origin) else { return 0 };
        let is_related = |execution: &Execution<'_>| match origin.is_trunk() {
            true => counts_on_trunk(execution),
            false => execution.origin.same_change(origin),
        };
        let row = lane.executions(test, ..=index).rev().filter(is_related).map_while(|it| it.failure());
        let later = lane.executions(test, index..).filter(is_related).map_while(|it| it.failure()).skip(1);
        failed_attempts(row.chain(later)) + self.failed_in_other_jobs(test, origin)
    }

    /// Failures on this commit in other jobs lengthen the row, so long as the test has passed in none.
    fn failed_in_other_jobs(&self, test: TestId, origin: &Origin) -> u32 {
        let others = self.jobs.iter().filter(|(job, _)| **job != origin.job);
        let lanes = others.filter_map(|(_, lanes)| lane_of(lanes, origin));
        let commit = commit_hash(origin);
        let executions = lanes.flat_map(|lane| lane.executions_on(commit, test));
        let marks: Option<Vec<_>> = executions.map(|execution| execution.failure()).collect();
        failed_attempts(marks.into_iter().flatten())
    }

    /// How long the test took in this job's newest run on trunk, or zero if it did not simply pass there.
    pub fn usual_ms(&self, test: TestId, origin: &Origin) -> u32 {
        let durations = self.lanes(&origin.job).iter().flat_map(|lane| lane.newest_durations(test));
        durations.max().map_or(0, |(_, millis)| millis)
    }

    /// About how many bytes it holds.
    pub fn weight(&self) -> usize {
        self.jobs.values().flatten().map(|lane| lane.weight).sum()
    }
}

fn failed_attempts<'a>(marks: impl Iterator<Item = &'a Mark>) -> u32 {
    marks.filter(|mark| !mark.outage).map(|mark| mark.failed_attempts).sum()
}

/// A merge queue's passes are trunk's, and its failures are not.
fn counts_on_trunk(execution: &Execution<'_>) -> bool {
    execution.mark.is_none() || execution.origin.is_trunk()
}

fn job_history<'a>(job: &'a str, lanes: &'a [Lane], test: TestId) -> Option<JobHistory<'a>> {
    let mut history = JobHistory { job, ..JobHistory::default() };
    let mut failed_commits = HashSet::default();
    for lane in lanes.iter().filter(|lane| lane.branch.is_some()) {
        let mut trunk = Vec::new();
        lane.executions(test, ..).for_each(|execution| {
            if trunk.capacity() == 0 {
                trunk.reserve(lane.entries.len());
            }
            if execution.mark.is_some() {
                failed_commits.insert(execution.commit);
            }
            if counts_on_trunk(&execution) { trunk.push(execution) } else { history.changes.push(execution) }
        });
        history.trunk.extend((!trunk.is_empty()).then_some(trunk));
    }
    let is_queued = !history.changes.is_empty();
    if let Some(lane) = lanes.iter().find(|lane| lane.branch.is_none()) {
        let executions = lane.executions(test, ..);
        failed_commits.extend(executions.clone().filter(|it| it.mark.is_some()).map(|it| it.commit));
        history.changes.extend(executions.filter(|execution| failed_commits.contains(&execution.commit)));
    }
    if is_queued {
        history.changes.sort_by(|a, b| a.origin.order().cmp(&b.origin.order()));
    }
    (!history.trunk.is_empty() || !history.changes.is_empty()).then_some(history)
}
