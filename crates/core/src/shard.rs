//! The fold: how one shard's tests answer results and commands. The scorer and the backtest both run it.

use foldhash::{HashMap, HashSet};

use crate::Text;
use crate::batch::Batch;
use crate::event::{Circumstances, Finding};
use crate::failure::Failure;
use crate::health::{self, Assessed, Assessment, Digest, passed_on_commit};
use crate::id::TestId;
use crate::lease::automatic::{self, Budget, Terms};
use crate::lease::command::{self, Action, Command};
use crate::ledger::{Execution, JobHistory, Ledger, Mark, Posting, Spot};
use crate::origin::{Origin, Place};
use crate::policy::Policy;
use crate::roster::{Catalogue, Listed, Roster};
use crate::section::Code;
use crate::test::{TestInfo, TestState};
use crate::time::{DAY, Time};
use crate::transition::Journal;

/// Where a message stands in the log, and when it was published.
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    /// Grows with each message of the shard, from 1.
    pub position: u64,
    pub stamp: Time,
}

impl Moment {
    /// Old runs only propose, and notify nobody.
    pub fn is_long_after(self, batch: &Batch) -> bool {
        batch.carried || self.stamp.since(batch.run.at) > DAY
    }
}

/// A state, with the position of the last message that it reflects.
#[derive(Clone, Debug, PartialEq)]
pub struct Versioned {
    pub position: u64,
    pub state: TestState,
}

/// What a batch came to.
pub struct Recorded {
    pub posting: Posting,
    pub listed: Listed,
    pub findings: Vec<Finding>,
}

#[derive(Default)]
pub struct Shard {
    ledger: Ledger,
    catalogue: Catalogue,
    /// The catalogue starts afresh each day, so that what is in use is stored anew and outlasts retention.
    catalogued_at: Time,
    states: HashMap<TestId, Versioned>,
    /// The tests for which a plain pass is news, each with a digest once it has been assessed.
    watched: HashMap<TestId, Option<Shortcut>>,
    /// Of any test. A pass from before it may have arrived late.
    last_failed_at: Option<Time>,
    changed: HashSet<TestId>,
}

/// A digest, which holds while its jobs stay at this revision.
struct Shortcut {
    digest: Digest,
    revision: u64,
}

/// What a batch means to one test.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    /// It failed, or its past looks different now.
    Upheaval,
    /// It passed, on a commit on which it has not failed.
    Pass,
}

fn revision(ledger: &Ledger, digest: &Digest) -> u64 {
    digest.jobs().map(|job| ledger.revision(job)).sum()
}

impl Shard {
    /// Rebuilds a shard from what was stored. A state may be ahead of the postings: replayed messages that it
    /// already reflects leave it alone.
    pub fn restore(
        postings: impl IntoIterator<Item = Posting>,
        states: impl IntoIterator<Item = Versioned>,
    ) -> Shard {
        let mut shard = Shard::default();
        for posting in postings {
            shard.ledger.post(&posting);
        }
        shard.states = states.into_iter().map(|versioned| (versioned.state.test.id, versioned)).collect();
        shard.watched =
            shard.states.iter().filter(|(_, it)| it.state.is_watched()).map(|(&id, _)| (id, None)).collect();
        shard.last_failed_at = shard.states().filter_map(|state| state.assessment.last_failed_at).max();
        shard
    }

    pub fn state(&self, test: TestId) -> Option<&TestState> {
        self.states.get(&test).map(|versioned| &versioned.state)
    }

    pub fn states(&self) -> impl Iterator<Item = &TestState> {
        self.states.values().map(|versioned| &versioned.state)
    }

    pub fn history(&self, test: TestId) -> Vec<JobHistory<'_>> {
        self.ledger.history(test)
    }

    /// The states that have changed since the last call.
    pub fn take_changed(&mut self) -> impl Iterator<Item = &Versioned> {
        self.changed.drain().map(|test| &self.states[&test])
    }

    /// About how many bytes it holds.
    pub fn weight(&self) -> usize {
        1024 + self.ledger.weight() + self.catalogue.weight() + self.states.len() * 2048
    }

    /// Takes in a batch. Returns none for one that it has had before.
    pub fn record(
        &mut self,
        batch: &Batch,
        moment: Moment,
        policy: &Policy,
        budget: &mut Budget,
    ) -> Option<Recorded> {
        let origin = Origin::of(&batch.run, &policy.trunk);
        if self.ledger.has(&origin, batch.upload, batch.part) {
            return None;
        }
        if moment.stamp.since(self.catalogued_at) > DAY {
            (self.catalogue, self.catalogued_at) = (Catalogue::default(), moment.stamp);
        }
        let listed = self.catalogue.list(batch, origin.place);
        let marks = batch
            .failures
            .iter()
            .map(|failure| Mark::of(failure, &batch.run, batch.totals, &policy.rules))
            .collect();
        let roster = listed.listing.executed.clone();
        let durations = listed.listing.durations(batch);
        let posting = Posting { origin, upload: batch.upload, part: batch.part, roster, marks, durations };
        let usual = |mark: &Mark| (mark.test, self.ledger.usual_ms(mark.test, &posting.origin));
        let usual_ms: HashMap<_, _> = posting.marks.iter().map(usual).collect();
        let moved = self.ledger.post(&posting);
        if !posting.marks.is_empty() {
            self.last_failed_at = self.last_failed_at.max(Some(posting.origin.at));
        }

        if posting.origin.is_trunk() {
            listed.changed.iter().for_each(|info| self.update_info(info, moment));
        }
        let mut failures = HashMap::<TestId, Vec<Failure>>::default();
        for failure in &batch.failures {
            failures.entry(failure.test.id).or_default().push(failure.clone());
            let state = || Versioned { position: 0, state: TestState::new(failure.test.clone()) };
            let known = &mut self.states.entry(failure.test.id).or_insert_with(state).state.test;
            if posting.origin.is_trunk() {
                known.update(&failure.test);
            }
        }
        budget.tests = budget.tests.max(batch.totals.executed);
        let mut terms =
            Terms { policy: &policy.quarantine, budget, may_approve: !moment.is_long_after(batch) };
        let mut findings = Vec::new();
        for (test, news) in self.affected(&posting, moved) {
            if self.states.get(&test).is_none_or(|known| known.position >= moment.position) {
                continue;
            }
            let failures = failures.remove(&test).unwrap_or_default();
            let quick = if news == News::Pass { self.take_pass(test, &posting.origin, policy) } else { None };
            let (before, mut circumstances) = match quick {
                Some(before) => (before, Circumstances::default()),
                None => self.reassess(test, failures.first().map(|_| &posting.origin), policy),
            };
            if let Some(failure) = failures.first() {
                circumstances.passed_variants = passed_variants(batch, &failure.test);
                circumstances.usual_ms = usual_ms[&test];
            }
            let state = &mut self.states.get_mut(&test).expect("it was just assessed").state;
            state.gone = false;
            let mut journal = Journal::new(state, moment.stamp);
            automatic::follow(&mut journal, &before, &mut terms);
            let transitions = journal.transitions;
            if !failures.is_empty() || !transitions.is_empty() {
                findings.push(Finding { state: state.clone(), failures, circumstances, transitions });
            }
            self.touch(test, moment);
        }
        Some(Recorded { findings, posting, listed })
    }

    /// Carries out a command, if it still applies.
    pub fn command(&mut self, command: &Command, moment: Moment, policy: &Policy) -> Option<Finding> {
        let test = command.test.id;
        if command.action == Action::Rename {
            // Should the old name run again, it is news.
            self.catalogue.forget(test);
            self.states.get(&test)?;
        }
        let versioned = self.states.entry(test).or_insert_with(|| {
            let Assessed { assessment, signatures, .. } =
                health::assess(&self.ledger.history(test), &[], &policy.rules);
            Versioned {
                position: 0,
                state: TestState { assessment, signatures, ..TestState::new(command.test.clone()) },
            }
        });
        if versioned.position >= moment.position {
            return None;
        }
        let mut journal = Journal::new(&mut versioned.state, moment.stamp);
        // Its author checked it against the same rules, and learns of a refusal by finding no transition.
        let _ = command::apply(&mut journal, command, &policy.quarantine);
        let transitions = journal.transitions;
        let finding = (!transitions.is_empty()).then(|| Finding {
            state: versioned.state.clone(),
            failures: Vec::new(),
            circumstances: Circumstances::default(),
            transitions,
        });
        self.touch(test, moment);
        finding
    }

    /// The tests for which this batch may be news, in an order that does not depend on hashing.
    fn affected(&self, posting: &Posting, moved: bool) -> Vec<(TestId, News)> {
        let Posting { origin, roster, marks, .. } = posting;
        let failed = self.ledger.failed_on_commit(origin).filter(|&test| roster.contains(test));
        let mut tests: Vec<_> =
            failed.chain(marks.iter().map(|mark| mark.test)).map(|test| (test, News::Upheaval)).collect();
        let spot = self.ledger.find(origin);
        for roster in spot.filter(|_| moved).into_iter().flat_map(Spot::rosters) {
            tests.extend(among(roster, &self.states).into_iter().map(|test| (test, News::Upheaval)));
        }
        if let Some(spot) = spot.filter(|_| origin.place != Place::Change) {
            let mut passed = among(roster, &self.watched);
            // A late pass can split an old streak, or complete a proof, of a test that has long been quiet.
            if !spot.is_newest() || Some(origin.at) < self.last_failed_at {
                let is_quiet = |test: &TestId| !self.watched.contains_key(test);
                let quiet = among(roster, &self.states).into_iter().filter(is_quiet);
                passed.extend(quiet.filter(|test| plain_pass(spot, &self.states[test].state).is_none()));
            }
            tests.extend(passed.into_iter().map(|test| (test, News::Pass)));
        }
        tests.sort_unstable();
        tests.dedup_by_key(|(test, _)| *test);
        tests
    }

    /// Takes in a pass without reading the test's history, where that gives the same answer. Returns the
    /// assessment from before.
    fn take_pass(&mut self, test: TestId, origin: &Origin, policy: &Policy) -> Option<Assessment> {
        let shortcut = self.watched.get_mut(&test)?.as_mut()?;
        let state = &mut self.states.get_mut(&test)?.state;
        let pass = plain_pass(self.ledger.find(origin)?, state)?;
        if shortcut.revision != revision(&self.ledger, &shortcut.digest) {
            return None;
        }
        let after = shortcut.digest.after_pass(&state.assessment, &pass, &policy.rules)?;
        Some(std::mem::replace(&mut state.assessment, after))
    }

    /// Assesses a test from its history. Returns the assessment from before, and the circumstances of its
    /// failure in the job run `failed_in`.
    fn reassess(
        &mut self,
        test: TestId,
        failed_in: Option<&Origin>,
        policy: &Policy,
    ) -> (Assessment, Circumstances) {
        let state = &mut self.states.get_mut(&test).expect("only tests with a state are assessed").state;
        let history = self.ledger.history(test);
        let Assessed { assessment, signatures, digest } =
            health::assess(&history, &state.signatures, &policy.rules);
        state.signatures = signatures;
        self.watched.insert(test, Some(Shortcut { revision: revision(&self.ledger, &digest), digest }));
        let circumstances = failed_in.map(|origin| Circumstances {
            failed_in_a_row: self.ledger.failed_in_a_row(test, origin),
            passed_on_commit: passed_on_commit(&history, origin),
            ..Circumstances::default()
        });
        (std::mem::replace(&mut state.assessment, assessment), circumstances.unwrap_or_default())
    }

    /// Stored at the position before this message's, so that the message still counts for the test.
    fn update_info(&mut self, info: &TestInfo, moment: Moment) {
        let known = self
            .states
            .get_mut(&info.id)
            .filter(|it| it.position < moment.position && it.state.test != *info);
        if let Some(versioned) = known {
            versioned.state.test.update(info);
            versioned.position = moment.position - 1;
            self.changed.insert(info.id);
        }
    }

    fn touch(&mut self, test: TestId, moment: Moment) {
        let Some(versioned) = self.states.get_mut(&test) else { return };
        versioned.position = moment.position;
        self.changed.insert(test);
        if versioned.state.is_watched() {
            self.watched.entry(test).or_default();
        } else {
            self.watched.remove(&test);
        }
    }
}

/// The test's execution at this spot, if it is one more pass after all its failures.
fn plain_pass<'a>(spot: Spot<'a>, state: &TestState) -> Option<Execution<'a>> {
    spot.pass_after_pass(state.test.id).filter(|pass| Some(pass.origin.at) > state.assessment.last_failed_at)
}

/// The roster's tests that are keys of a map, found by walking the smaller of the two.
fn among<T>(roster: &Roster, map: &HashMap<TestId, T>) -> Vec<TestId> {
    if map.len() * 8 < roster.tests.len() {
        map.keys().copied().filter(|&test| roster.contains(test)).collect()
    } else {
        roster.tests.iter().copied().filter(|test| map.contains_key(test)).collect()
    }
}

fn passed_variants(batch: &Batch, test: &TestInfo) -> Vec<Text> {
    if test.variant.is_none() {
        return Vec::new();
    }
    let lineup = batch.lineup();
    let mut variants = Vec::new();
    for (suite, span) in lineup.spans().filter(|(suite, _)| suite.suite == test.suite) {
        let mut cases = suite.cases().zip(batch.section.codes_in(span));
        let variant = batch.run.variant_of(suite.variant.as_deref());
        if variant != test.variant && cases.any(|(case, code)| code == Code::PASSED && case.name == test.name)
        {
            variants.extend(variant);
        }
    }
    variants.sort_unstable();
    variants.dedup();
    variants
}
