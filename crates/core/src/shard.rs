//! The fold: how one shard's tests answer results and commands. The scorer and the backtest both run it.

use foldhash::{HashMap, HashSet};

use crate::Text;
use crate::batch::Batch;
use crate::event::{Circumstances, Finding};
use crate::failure::Failure;
use crate::health::{self, passed_on_commit};
use crate::id::TestId;
use crate::lease::automatic::{self, Budget, Terms};
use crate::lease::command::{self, Command};
use crate::ledger::{JobHistory, Ledger, Mark, Posting};
use crate::origin::{Origin, Place};
use crate::policy::Policy;
use crate::roster::{Catalogue, Listed, Roster};
use crate::suite::{Code, Suite};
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
    /// Runs this old only propose, and notify nobody.
    pub fn is_long_after(self, at: Time) -> bool {
        self.stamp.since(at) > DAY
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
    states: HashMap<TestId, Versioned>,
    watched: HashSet<TestId>,
    changed: HashSet<TestId>,
}

impl Shard {
    /// Rebuilds a shard from what was stored. A state may be ahead of the postings: replayed messages that it
    /// already reflects leave it alone.
    pub fn restore(
        postings: impl IntoIterator<Item = Posting>,
        states: impl IntoIterator<Item = Versioned>,
    ) -> Shard {
        let mut shard = Shard::default();
        postings.into_iter().for_each(|posting| shard.ledger.post(posting));
        shard.states = states.into_iter().map(|versioned| (versioned.state.test.id, versioned)).collect();
        shard.watched =
            shard.states.iter().filter(|(_, it)| it.state.is_watched()).map(|(&id, _)| id).collect();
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
        let listed = self.catalogue.list(batch, origin.place);
        let marks =
            batch.failures.iter().map(|failure| Mark::of(failure, batch.totals, &policy.rules)).collect();
        let roster = listed.listing.executed.clone();
        let posting = Posting { origin, upload: batch.upload, part: batch.part, roster, marks };
        self.ledger.post(posting.clone());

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
            Terms { policy: &policy.quarantine, budget, may_approve: !moment.is_long_after(batch.run.at) };
        let affected = self.affected(&posting);
        let findings = affected.into_iter().filter_map(|test| {
            let failures = failures.remove(&test).unwrap_or_default();
            let mut finding = self.reassess(test, failures, &posting.origin, moment, policy, &mut terms)?;
            if let Some(failure) = finding.failures.first() {
                finding.circumstances.passed_variants = passed_variants(batch, &failure.test);
            }
            Some(finding)
        });
        Some(Recorded { findings: findings.collect(), posting, listed })
    }

    /// Carries out a command, if it still applies.
    pub fn command(&mut self, command: &Command, moment: Moment, policy: &Policy) -> Option<Finding> {
        let test = command.test.id;
        let versioned = self.states.entry(test).or_insert_with(|| {
            let (assessment, signatures) = health::assess(&self.ledger.history(test), &[], &policy.rules);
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
    fn affected(&self, posting: &Posting) -> Vec<TestId> {
        let Posting { origin, roster, marks, .. } = posting;
        let mut tests: Vec<_> =
            self.ledger.failed_on_commit(origin).filter(|&test| roster.contains(test)).collect();
        tests.extend(marks.iter().map(|mark| mark.test));
        if origin.place != Place::Change {
            if self.ledger.is_newest(origin) {
                tests.extend(intersection(roster, self.watched.iter(), |test| self.watched.contains(test)));
            } else {
                // A late pass can split an old streak, or complete a proof, of a test that has long been quiet.
                tests.extend(intersection(roster, self.states.keys(), |test| self.states.contains_key(test)));
            }
        }
        tests.sort_unstable();
        tests.dedup();
        tests
    }

    fn reassess(
        &mut self,
        test: TestId,
        failures: Vec<Failure>,
        origin: &Origin,
        moment: Moment,
        policy: &Policy,
        terms: &mut Terms<'_>,
    ) -> Option<Finding> {
        let Versioned { position, state } = self.states.get_mut(&test)?;
        if *position >= moment.position {
            return None;
        }
        let history = self.ledger.history(test);
        let (assessment, signatures) = health::assess(&history, &state.signatures, &policy.rules);
        let before = std::mem::replace(&mut state.assessment, assessment);
        (state.signatures, state.gone) = (signatures, false);
        let mut journal = Journal::new(state, moment.stamp);
        automatic::follow(&mut journal, &before, terms);
        let transitions = journal.transitions;

        let circumstances = if failures.is_empty() {
            Circumstances::default()
        } else {
            Circumstances {
                failed_in_a_row: self.ledger.failed_in_a_row(test, origin),
                passed_on_commit: passed_on_commit(&history, origin),
                ..Circumstances::default()
            }
        };
        let is_news = !failures.is_empty() || !transitions.is_empty();
        let finding = is_news.then(|| Finding { state: state.clone(), failures, circumstances, transitions });
        self.touch(test, moment);
        finding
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
            self.watched.insert(test)
        } else {
            self.watched.remove(&test)
        };
    }
}

/// The roster's tests that are also in a set, found by walking the smaller of the two.
fn intersection<'a>(
    roster: &Roster,
    set: impl ExactSizeIterator<Item = &'a TestId>,
    in_set: impl Fn(&TestId) -> bool,
) -> Vec<TestId> {
    if set.len() * 8 < roster.tests.len() {
        set.copied().filter(|&test| roster.contains(test)).collect()
    } else {
        roster.tests.iter().copied().filter(in_set).collect()
    }
}

fn passed_variants(batch: &Batch, test: &TestInfo) -> Vec<Text> {
    if test.variant.is_none() {
        return Vec::new();
    }
    let passed =
        |suite: &Suite| suite.cases().any(|case| case.code == Code::PASSED && case.name == test.name);
    let siblings = batch.suites.iter().filter(|suite| suite.suite == test.suite);
    let mut variants: Vec<_> = siblings
        .filter_map(|suite| Some((suite, batch.run.variant_of(suite.variant.as_deref())?)))
        .filter(|(suite, variant)| Some(variant) != test.variant.as_ref() && passed(suite))
        .map(|(_, variant)| variant)
        .collect();
    variants.sort_unstable();
    variants.dedup();
    variants
}
