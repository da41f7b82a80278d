//! The recent job runs of one shard, in event order, from which any of its tests' history can be read.
//!
//! A pass is implied by a roster, so it costs no memory of its own. Each lane keeps its newest runs by event
//! time, so the same uploads in any order, any number of times, leave the same ledger.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use crate::Text;
use crate::failure::Failure;
use crate::id::{JobRunId, RosterId, TestId, UploadId};
use crate::origin::{Origin, Place};
use crate::policy::Rules;
use crate::roster::Roster;
use crate::signature::Signature;
use crate::time::Time;
use crate::upload::{Outcome, Totals};

/// Job runs kept for each job and trunk branch: several times the longest recovery.
pub const TRUNK_RUNS: usize = 1000;
/// Job runs kept for each job on all changes together.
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
    pub signatures: SmallVec<[Signature; 1]>,
}

impl Mark {
    pub fn of(failure: &Failure, totals: Totals, rules: &Rules) -> Mark {
        let retried = failure.outcome == Outcome::Flaky;
        Mark {
            test: failure.test.id,
            outcome: failure.outcome,
            failed_attempts: failure.failed_attempts(),
            outage: failure.is_outage(totals, rules),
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

impl Execution<'_> {
    pub fn outcome(&self) -> Outcome {
        self.mark.map_or(Outcome::Passed, |mark| mark.outcome)
    }
}

/// A test's executions in one job, each list oldest first.
#[derive(Debug, Default)]
pub struct JobHistory<'a> {
    /// One list for each trunk branch.
    pub trunk: Vec<Vec<Execution<'a>>>,
    /// Failures on changes, and the passes there on a commit on which it has failed.
    pub changes: Vec<Execution<'a>>,
}

/// The fields that a scan reads stand apart from the rest, so that it touches little memory.
struct Entry {
    /// A bit for each failing test, by the low bits of its id.
    failing: u64,
    commit: u64,
    /// The roster of its only posting, or zero when it has several.
    sole_roster: RosterId,
    detail: Box<Detail>,
}

struct Detail {
    origin: Origin,
    postings: SmallVec<[(UploadId, u32, RosterId); 1]>,
    /// Sorted by test.
    marks: Vec<Mark>,
}

fn bit(test: TestId) -> u64 {
    1 << (test.0 % 64)
}

impl Entry {
    fn mark(&self, test: TestId) -> Option<&Mark> {
        if self.failing & bit(test) == 0 {
            return None;
        }
        let marks = &self.detail.marks;
        marks.binary_search_by_key(&test, |mark| mark.test).ok().map(|index| &marks[index])
    }

    fn execution(&self, test: TestId, holders: &Holders) -> Option<Execution<'_>> {
        let legs = match self.sole_roster {
            RosterId(0) => {
                self.detail.postings.iter().filter(|posting| holders.has(posting.2)).count() as u32
            }
            roster => holders.has(roster).into(),
        };
        (legs > 0).then(|| Execution {
            origin: &self.detail.origin,
            commit: self.commit,
            mark: self.mark(test),
            legs,
        })
    }

    fn weight(&self) -> usize {
        360 + self.detail.postings.len() * 24 + self.detail.marks.len() * size_of::<Mark>()
    }
}

/// The rosters of a lane that hold one test, sorted.
struct Holders(SmallVec<[RosterId; 4]>);

impl Holders {
    fn has(&self, roster: RosterId) -> bool {
        self.0.binary_search(&roster).is_ok()
    }
}

#[derive(Default)]
struct Lane {
    /// The trunk branch, or none for changes.
    branch: Option<Text>,
    entries: VecDeque<Entry>,
    times: HashMap<JobRunId, Time>,
    /// Each with how many postings use it.
    rosters: HashMap<RosterId, (Arc<Roster>, u32)>,
    weight: usize,
}

impl Lane {
    fn holders(&self, test: TestId) -> Holders {
        let holding = self.rosters.values().filter(|(roster, _)| roster.contains(test));
        let mut ids: SmallVec<_> = holding.map(|(roster, _)| roster.id).collect();
        ids.sort_unstable();
        Holders(ids)
    }

    fn place_for(&self, origin: &Origin) -> usize {
        self.entries.partition_point(|entry| entry.detail.origin.order() < origin.order())
    }

    fn index_of(&self, origin: &Origin) -> Option<usize> {
        let at = *self.times.get(&origin.job_run)?;
        Some(self.place_for(&Origin { at, ..origin.clone() }))
    }

    fn post(&mut self, posting: Posting) {
        let Posting { origin, upload, part, roster, marks } = posting;
        let earlier = self.index_of(&origin).and_then(|index| self.entries.remove(index));
        self.weight -= earlier.as_ref().map_or(0, Entry::weight);
        let at = origin.at;
        let mut entry = earlier.unwrap_or_else(|| Entry {
            failing: 0,
            commit: xxh3_64(origin.commit.as_bytes()),
            sole_roster: RosterId(0),
            detail: Box::new(Detail { origin, postings: SmallVec::new(), marks: Vec::new() }),
        });
        let detail = &mut *entry.detail;
        detail.origin.at = detail.origin.at.min(at);
        detail.postings.push((upload, part, roster.id));
        entry.sole_roster = if detail.postings.len() == 1 { roster.id } else { RosterId(0) };
        entry.failing |= marks.iter().fold(0, |bits, mark| bits | bit(mark.test));
        detail.marks.extend(marks);
        detail.marks.sort_by_key(|mark| mark.test);
        detail.marks.dedup_by(|later, kept| {
            let same = later.test == kept.test;
            if same {
                kept.merge(later.clone());
            }
            same
        });

        let uses = &mut self.rosters.entry(roster.id).or_insert((roster.clone(), 0)).1;
        *uses += 1;
        self.weight += entry.weight() + if *uses == 1 { roster_weight(&roster) } else { 0 };
        self.times.insert(entry.detail.origin.job_run, entry.detail.origin.at);
        self.entries.insert(self.place_for(&entry.detail.origin), entry);
        if self.entries.len() > if self.branch.is_some() { TRUNK_RUNS } else { CHANGE_RUNS } {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) {
        let Some(entry) = self.entries.pop_front() else { return };
        self.weight -= entry.weight();
        self.times.remove(&entry.detail.origin.job_run);
        for (_, _, id) in &entry.detail.postings {
            let (roster, uses) = self.rosters.get_mut(id).expect("a posting's roster is kept with it");
            *uses -= 1;
            if *uses == 0 {
                self.weight -= roster_weight(roster);
                self.rosters.remove(id);
            }
        }
    }
}

fn roster_weight(roster: &Roster) -> usize {
    96 + roster.tests.len() * size_of::<TestId>()
}

#[derive(Default)]
pub struct Ledger {
    /// Ordered, so that whatever is derived from it is too.
    jobs: std::collections::BTreeMap<Text, Vec<Lane>>,
}

fn lane_branch(origin: &Origin) -> Option<&Text> {
    (origin.place != Place::Change).then_some(&origin.branch)
}

impl Ledger {
    fn lanes(&self, job: &str) -> &[Lane] {
        self.jobs.get(job).map_or(&[], Vec::as_slice)
    }

    fn find(&self, origin: &Origin) -> Option<(&Lane, usize)> {
        let lane = self.lanes(&origin.job).iter().find(|lane| lane.branch.as_ref() == lane_branch(origin))?;
        Some((lane, lane.index_of(origin)?))
    }

    pub fn has(&self, origin: &Origin, upload: UploadId, part: u32) -> bool {
        self.find(origin).is_some_and(|(lane, index)| {
            lane.entries[index].detail.postings.iter().any(|posting| (posting.0, posting.1) == (upload, part))
        })
    }

    /// Whether no later job run of its lane has arrived before it.
    pub fn is_newest(&self, origin: &Origin) -> bool {
        self.find(origin).is_some_and(|(lane, index)| index + 1 == lane.entries.len())
    }

    /// Adds a posting, unless it is there already.
    pub fn post(&mut self, posting: Posting) {
        if self.has(&posting.origin, posting.upload, posting.part) {
            return;
        }
        let branch = lane_branch(&posting.origin);
        let lanes = self.jobs.entry(posting.origin.job.clone()).or_default();
        let index =
            lanes.binary_search_by(|lane| lane.branch.as_ref().cmp(&branch)).unwrap_or_else(|index| {
                lanes.insert(index, Lane { branch: branch.cloned(), ..Lane::default() });
                index
            });
        lanes[index].post(posting);
    }

    /// The jobs in which a test has run.
    pub fn history(&self, test: TestId) -> Vec<JobHistory<'_>> {
        let of_job = |lanes| job_history(lanes, test);
        self.jobs.values().map(Vec::as_slice).filter_map(of_job).collect()
    }

    /// The tests that have failed in this job on this commit, for which a pass there is news.
    pub fn failed_on_commit(&self, origin: &Origin) -> impl Iterator<Item = TestId> {
        let commit = xxh3_64(origin.commit.as_bytes());
        let entries = self.lanes(&origin.job).iter().flat_map(|lane| &lane.entries);
        entries
            .filter(move |entry| entry.commit == commit && entry.failing != 0)
            .flat_map(|entry| entry.detail.marks.iter().map(|mark| mark.test))
    }

    /// How many attempts in a row the test has failed in this job, on this change or trunk branch, up to and
    /// including this job run. Outages say nothing about the test, so they are passed over.
    pub fn failed_in_a_row(&self, test: TestId, origin: &Origin) -> u32 {
        let Some((lane, index)) = self.find(origin) else { return 0 };
        let holders = lane.holders(test);
        let is_related = |other: &Origin| if origin.is_trunk() { true } else { other.same_change(origin) };
        let executions =
            lane.entries.range(..=index).rev().filter_map(|entry| entry.execution(test, &holders));
        executions
            .filter(|execution| is_related(execution.origin))
            .filter(|execution| !origin.is_trunk() || counts_on_trunk(execution))
            .map_while(|execution| execution.mark.filter(|mark| mark.outcome == Outcome::Failed))
            .filter(|mark| !mark.outage)
            .map(|mark| mark.failed_attempts)
            .sum()
    }

    /// About how many bytes it holds.
    pub fn weight(&self) -> usize {
        self.jobs.values().flatten().map(|lane| lane.weight).sum()
    }
}

/// A merge queue's passes are trunk's, and its failures are not.
fn counts_on_trunk(execution: &Execution<'_>) -> bool {
    execution.mark.is_none() || execution.origin.is_trunk()
}

fn job_history(lanes: &[Lane], test: TestId) -> Option<JobHistory<'_>> {
    let mut history = JobHistory::default();
    let mut failed_commits = HashSet::default();
    for lane in lanes.iter().filter(|lane| lane.branch.is_some()) {
        let holders = lane.holders(test);
        if holders.0.is_empty() {
            continue;
        }
        let mut trunk = Vec::with_capacity(lane.entries.len());
        for execution in lane.entries.iter().filter_map(|entry| entry.execution(test, &holders)) {
            if execution.mark.is_some() {
                failed_commits.insert(execution.commit);
            }
            if counts_on_trunk(&execution) { trunk.push(execution) } else { history.changes.push(execution) }
        }
        history.trunk.extend((!trunk.is_empty()).then_some(trunk));
    }
    if let Some(lane) = lanes.iter().find(|lane| lane.branch.is_none()) {
        let holders = lane.holders(test);
        if !holders.0.is_empty() {
            let failing = lane.entries.iter().filter(|entry| entry.mark(test).is_some());
            failed_commits.extend(failing.map(|entry| entry.commit));
            let telling = lane.entries.iter().filter(|entry| failed_commits.contains(&entry.commit));
            history.changes.extend(telling.filter_map(|entry| entry.execution(test, &holders)));
        }
    }
    history.changes.sort_by(|a, b| a.origin.order().cmp(&b.origin.order()));
    (!history.trunk.is_empty() || !history.changes.is_empty()).then_some(history)
}
