//! One job's runs on one trunk branch, or on all changes together.

use std::collections::VecDeque;
use std::ops::RangeBounds;
use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::{CHANGE_RUNS, Execution, Mark, Posting, TRUNK_RUNS};
use crate::Text;
use crate::id::{JobRunId, RosterId, TestId, UploadId};
use crate::origin::Origin;
use crate::roster::Roster;
use crate::time::Time;

/// A full lane keeps at least this share of the most runs that it may, in percent.
const KEPT_PERCENT: usize = 70;
/// A full lane holds about so many runs at which it may start.
const STARTS: usize = 16;

/// The fields that a scan reads stand apart from the rest, so that it touches little memory.
pub(super) struct Entry {
    /// A bit for each failing test, by the low bits of its id.
    failing: u64,
    commit: u64,
    /// The roster of its only posting, or zero when it has several.
    sole_roster: RosterId,
    detail: Box<Detail>,
}

struct Detail {
    origin: Origin,
    postings: SmallVec<(UploadId, u32, RosterId), 1>,
    /// Sorted by test.
    marks: Vec<Mark>,
}

pub(super) fn commit_hash(origin: &Origin) -> u64 {
    xxh3_64(origin.commit.as_bytes())
}

fn bit(test: TestId) -> u64 {
    1 << (test.0 % 64)
}

impl Entry {
    pub fn has(&self, upload: UploadId, part: u32) -> bool {
        self.detail.postings.iter().any(|posting| (posting.0, posting.1) == (upload, part))
    }

    pub fn marks(&self) -> &[Mark] {
        &self.detail.marks
    }

    #[inline]
    fn mark(&self, test: TestId) -> Option<&Mark> {
        if self.failing & bit(test) == 0 {
            return None;
        }
        self.marks().binary_search_by_key(&test, |mark| mark.test).ok().map(|index| &self.marks()[index])
    }

    /// `holds` says whether a roster has the test.
    #[inline]
    fn execution(&self, test: TestId, holds: impl Fn(RosterId) -> bool) -> Option<Execution<'_>> {
        let legs = match self.sole_roster {
            RosterId(0) => self.detail.postings.iter().filter(|posting| holds(posting.2)).count() as u32,
            roster => holds(roster).into(),
        };
        let origin = &self.detail.origin;
        (legs > 0).then(|| Execution { origin, commit: self.commit, mark: self.mark(test), legs })
    }

    fn add(&mut self, posting: &Posting) {
        let (detail, roster) = (&mut *self.detail, posting.roster.id);
        detail.origin.at = detail.origin.at.min(posting.origin.at);
        detail.postings.push((posting.upload, posting.part, roster));
        self.sole_roster = if detail.postings.len() == 1 { roster } else { RosterId(0) };
        self.failing |= posting.marks.iter().fold(0, |bits, mark| bits | bit(mark.test));
        detail.marks.extend_from_slice(&posting.marks);
        detail.marks.sort_by_key(|mark| mark.test);
        detail.marks.dedup_by(|later, kept| {
            let same = later.test == kept.test;
            if same {
                kept.merge(later.clone());
            }
            same
        });
    }

    fn weight(&self) -> usize {
        400 + self.detail.postings.len() * 24 + self.detail.marks.len() * size_of::<Mark>()
    }
}

/// Orders the postings of one roster.
type Age = (Time, JobRunId, UploadId);

struct Held {
    roster: Arc<Roster>,
    /// How many postings use it.
    uses: u32,
    /// Of its newest posting on trunk, with zero for each test that failed there.
    durations: (Age, Vec<u32>),
}

#[derive(Default)]
pub(super) struct Lane {
    /// The trunk branch, or none for changes.
    pub branch: Option<Text>,
    pub entries: VecDeque<Entry>,
    pub revision: u64,
    pub weight: usize,
    times: HashMap<JobRunId, Time>,
    /// How many entries each commit has.
    commits: HashMap<u64, u32>,
    rosters: HashMap<RosterId, Held>,
}

impl Lane {
    pub fn new(branch: Option<Text>) -> Lane {
        Lane { branch, ..Lane::default() }
    }

    /// The test's executions in a range of entries, oldest first.
    pub fn executions(
        &self,
        test: TestId,
        range: impl RangeBounds<usize>,
    ) -> impl DoubleEndedIterator<Item = Execution<'_>> + Clone {
        let holding = self.rosters.values().filter(|held| held.roster.contains(test));
        let mut holders: SmallVec<RosterId, 4> = holding.map(|held| held.roster.id).collect();
        holders.sort_unstable();
        let in_all = holders.len() == self.rosters.len();
        let entries = if holders.is_empty() { self.entries.range(..0) } else { self.entries.range(range) };
        entries
            .filter_map(move |entry| entry.execution(test, |id| in_all || holders.binary_search(&id).is_ok()))
    }

    pub fn execution_at(&self, index: usize, test: TestId) -> Option<Execution<'_>> {
        self.entries[index].execution(test, |id| self.rosters[&id].roster.contains(test))
    }

    pub fn executions_on(&self, commit: u64, test: TestId) -> impl Iterator<Item = Execution<'_>> {
        let holds = move |id| self.rosters[&id].roster.contains(test);
        self.on_commit(commit).filter_map(move |entry| entry.execution(test, holds))
    }

    /// Newest first.
    pub fn on_commit(&self, commit: u64) -> impl Iterator<Item = &Entry> {
        let count = self.commits.get(&commit).copied().unwrap_or(0);
        self.entries.iter().rev().filter(move |entry| entry.commit == commit).take(count as usize)
    }

    pub fn rosters_of(&self, index: usize) -> impl Iterator<Item = &Roster> {
        self.entries[index].detail.postings.iter().map(|posting| &*self.rosters[&posting.2].roster)
    }

    pub fn newest_durations(&self, test: TestId) -> impl Iterator<Item = (Age, u32)> {
        self.rosters.values().filter_map(move |Held { roster, durations: (age, millis), .. }| {
            Some((*age, *millis.get(roster.tests.binary_search(&test).ok()?)?))
        })
    }

    fn place_for(&self, origin: &Origin) -> usize {
        let is_before = |entry: &Entry| entry.detail.origin.order() < origin.order();
        match self.entries.back() {
            Some(last) if is_before(last) => self.entries.len(),
            _ => self.entries.partition_point(is_before),
        }
    }

    pub fn index_of(&self, origin: &Origin) -> Option<usize> {
        let at = *self.times.get(&origin.job_run)?;
        if self.entries.back()?.detail.origin.job_run == origin.job_run {
            return Some(self.entries.len() - 1);
        }
        Some(self.place_for(&Origin { at, ..origin.clone() }))
    }

    /// Returns whether the posting moved its job run back in time.
    pub fn post(&mut self, posting: &Posting) -> bool {
        let origin = &posting.origin;
        let earlier = self.index_of(origin).and_then(|index| self.entries.remove(index));
        let moves = earlier.as_ref().is_some_and(|entry| origin.at < entry.detail.origin.at);
        self.revision += u64::from(moves);
        self.weight -= earlier.as_ref().map_or(0, Entry::weight);
        let mut entry = earlier.unwrap_or_else(|| {
            let commit = commit_hash(origin);
            *self.commits.entry(commit).or_default() += 1;
            let detail = Detail { origin: origin.clone(), postings: SmallVec::new(), marks: Vec::new() };
            Entry { failing: 0, commit, sole_roster: RosterId(0), detail: Box::new(detail) }
        });
        entry.add(posting);
        self.hold(posting);
        self.weight += entry.weight();
        self.times.insert(origin.job_run, entry.detail.origin.at);
        self.entries.insert(self.place_for(&entry.detail.origin), entry);
        (0..self.start()).for_each(|_| self.drop_oldest());
        moves
    }

    fn hold(&mut self, posting: &Posting) {
        let Posting { origin, roster, .. } = posting;
        let held = self.rosters.entry(roster.id).or_insert_with(|| {
            self.weight += roster_weight(roster);
            Held { roster: roster.clone(), uses: 0, durations: Default::default() }
        });
        held.uses += 1;
        let (age, millis) = &mut held.durations;
        let own = (origin.at, origin.job_run, posting.upload);
        if self.branch.is_some() && own >= *age {
            *age = own;
            millis.clone_from(&posting.durations);
            for slot in posting.marks.iter().filter_map(|mark| roster.tests.binary_search(&mark.test).ok()) {
                millis.get_mut(slot).into_iter().for_each(|failed| *failed = 0);
            }
        }
    }

    /// The first entry to keep. Forgetting a run changes every test's history, so runs are forgotten many at a
    /// time: up to one that its id singles out, which is the same one whatever order they came in.
    fn start(&self) -> usize {
        let most = if self.branch.is_some() { TRUNK_RUNS } else { CHANGE_RUNS };
        let is_start = |entry: &Entry| entry.detail.origin.job_run.0.is_multiple_of((most / STARTS) as u64);
        let spare = (self.entries.len() + 1).saturating_sub(most * KEPT_PERCENT / 100);
        self.entries
            .range(..spare)
            .rposition(is_start)
            .unwrap_or(0)
            .max(self.entries.len().saturating_sub(most))
    }

    fn drop_oldest(&mut self) {
        let Some(entry) = self.entries.pop_front() else { return };
        self.revision += 1;
        self.weight -= entry.weight();
        self.times.remove(&entry.detail.origin.job_run);
        let runs = self.commits.get_mut(&entry.commit).expect("an entry's commit is counted");
        *runs -= 1;
        if *runs == 0 {
            self.commits.remove(&entry.commit);
        }
        for (_, _, id) in &entry.detail.postings {
            let held = self.rosters.get_mut(id).expect("a posting's roster is kept with it");
            held.uses -= 1;
            if held.uses == 0 {
                self.weight -= roster_weight(&held.roster);
                self.rosters.remove(id);
            }
        }
    }
}

fn roster_weight(roster: &Roster) -> usize {
    144 + roster.tests.len() * (size_of::<TestId>() + size_of::<u32>())
}
