//! Replays uploads through the live pipeline's own functions, with memory for a store and event time for a clock.

mod hindsight;
mod memory;
mod report;

use std::collections::BTreeMap;

use self::hindsight::Hindsight;
use self::memory::Memory;
use self::report::Tally;
pub use self::report::{Builds, Failures, LeaseOpened, ProvedReal, Report};
use crate::Text;
use crate::batch::{self, Batch};
use crate::event::Finding;
use crate::failure::Failure;
use crate::gate::{self, Knowledge, Options, Request, Verdict};
use crate::health::Health;
use crate::id::{SHARDS, TestId};
use crate::lease::Status;
use crate::lease::command::{Action, Command};
use crate::origin::Origin;
use crate::policy::{Policies, Policy};
use crate::shard::{Moment, Shard};
use crate::test::TestState;
use crate::time::Time;
use crate::transition::Kind;
use crate::triage::Incident;
use crate::wire::{Malformed, Packed};

/// The author, and if need be the owner, of the leases that [`Backtest::approve`] stands for.
const PERSON: Text = Text::new_static("backtest");

pub struct Backtest {
    /// The flags that each gate is taken to have had.
    pub options: Options,
    /// Takes people to approve every proposal at once, and to lease anew a test that outlasts its lease.
    pub approve: bool,
    pub incidents: Vec<Incident>,
    policies: Policies,
    repos: BTreeMap<Text, Repo>,
    tally: Tally,
    position: u64,
}

#[derive(Default)]
struct Repo {
    shards: [Shard; SHARDS as usize],
    memory: Memory,
    hindsight: Hindsight,
}

impl Backtest {
    pub fn new(policies: Policies) -> Backtest {
        Backtest {
            options: Options::default(),
            approve: false,
            incidents: Vec::new(),
            policies,
            repos: BTreeMap::new(),
            tally: Tally::default(),
            position: 0,
        }
    }

    /// Scores an upload and gates it at its own time. The gate can know only the uploads given before, so give
    /// them in event order. Returns none for one that was given already.
    pub fn replay(&mut self, upload: Packed) -> Result<Option<Verdict>, Malformed> {
        let now = upload.head.run.at;
        self.replay_at(upload, now)
    }

    /// As [`Backtest::replay`], for an upload that arrives at `now`.
    pub fn replay_at(&mut self, upload: Packed, now: Time) -> Result<Option<Verdict>, Malformed> {
        let mut batches = batch::split(upload, now)?;
        let policy = self.policies.of(&batches[0].run.repo);
        let repo = self.repos.entry(batches[0].run.repo.clone()).or_default();
        let origin = Origin::of(&batches[0].run, &policy.trunk);
        let Some(findings) = repo.score(&batches, &mut self.position, now, policy) else {
            self.tally.duplicate();
            return Ok(None);
        };

        let results = batches.iter().map(Batch::results).sum();
        let failures: Vec<_> = batches.iter_mut().flat_map(|batch| batch.failures.drain(..)).collect();
        let Batch { run, totals, errors, stopped_early, .. } = batches.swap_remove(0);
        let options = self.options.clone();
        let request = Request { run, failing: Vec::new(), totals, errors, stopped_early, options };
        repo.memory.sight(&failures, &origin);
        let mut knowledge = repo.knowledge(&request, &origin, &failures, &findings);
        knowledge.surroundings.incidents.clone_from(&self.incidents);
        let verdict = gate::decide(&request, &failures, Some(&knowledge), policy, now);
        repo.memory.note_upload(&request, &origin);
        repo.hindsight.follow(&request.run, &origin, &verdict, &findings, &repo.shards, &policy.rules);
        self.tally.findings(&findings);
        self.tally.upload(&request, results, &verdict);

        if self.approve {
            for state in findings.iter().filter(|it| awaits_person(it)).map(|it| &it.state) {
                self.command(&approval(state), now);
            }
        }
        Ok(Some(verdict))
    }

    /// Carries out a person's command.
    pub fn command(&mut self, command: &Command, now: Time) -> Option<Finding> {
        let repo = self.repos.entry(command.test.repo.clone()).or_default();
        self.position += 1;
        let moment = Moment { position: self.position, stamp: now };
        let shard = &mut repo.shards[usize::from(command.test.shard())];
        let finding = shard.command(command, moment, self.policies.of(&command.test.repo))?;
        repo.memory.note_state(&finding.state);
        self.tally.findings(std::slice::from_ref(&finding));
        Some(finding)
    }

    /// Of each test that has ever failed or been decided on, in no order.
    pub fn states(&self) -> impl Iterator<Item = &TestState> {
        self.repos.values().flat_map(|repo| &repo.shards).flat_map(Shard::states)
    }

    pub fn state(&self, test: TestId) -> Option<&TestState> {
        self.repos.values().flat_map(|repo| &repo.shards).find_map(|shard| shard.state(test))
    }

    pub fn report(&self) -> Report {
        let with = |health| self.states().filter(|state| state.assessment.health == health).count() as u64;
        let mut proved_real: Vec<_> =
            self.repos.values().flat_map(|repo| repo.hindsight.proved_real()).cloned().collect();
        proved_real.sort_by_key(|real| (real.at, real.test.id));
        Report {
            tests: self.repos.values().map(|repo| u64::from(repo.memory.tests())).sum(),
            flaky_tests: with(Health::Flaky),
            broken_tests: with(Health::Broken),
            proved_real,
            ..self.tally.report()
        }
    }
}

impl Repo {
    /// What the scorer does. Returns none if it has had every batch before.
    fn score(
        &mut self,
        batches: &[Batch],
        position: &mut u64,
        now: Time,
        policy: &Policy,
    ) -> Option<Vec<Finding>> {
        let (mut findings, mut budget) = (None, self.memory.budget(now));
        for batch in batches {
            *position += 1;
            let shard = &mut self.shards[usize::from(batch.shard)];
            let moment = Moment { position: *position, stamp: now };
            let Some(recorded) = shard.record(batch, moment, policy, &mut budget) else { continue };
            self.memory.note_tests(&recorded.listed.changed);
            shard.take_changed().for_each(|versioned| self.memory.note_state(&versioned.state));
            findings.get_or_insert_with(Vec::new).extend(recorded.findings);
        }
        findings
    }

    /// What the API reads from the store for the gate.
    fn knowledge(
        &self,
        request: &Request,
        origin: &Origin,
        failures: &[Failure],
        findings: &[Finding],
    ) -> Knowledge {
        if failures.is_empty() {
            return Knowledge { fresh: true, ..Knowledge::default() };
        }
        let state_of =
            |failure: &Failure| self.shards[usize::from(failure.test.shard())].state(failure.test.id);
        let failed = findings.iter().filter(|finding| !finding.failures.is_empty());
        Knowledge {
            fresh: true,
            states: failures
                .iter()
                .filter_map(state_of)
                .map(|state| (state.test.id, state.clone()))
                .collect(),
            latest: failed.map(|it| (it.state.test.id, (origin.job_run, it.circumstances.clone()))).collect(),
            job_history: self.memory.job_history(request, origin),
            surroundings: self.memory.surroundings(failures, &self.shards),
        }
    }
}

fn awaits_person(finding: &Finding) -> bool {
    let is_overdue = finding.state.lease_status() == Some(Status::Expired)
        && finding.state.assessment.health == Health::Flaky;
    is_overdue || finding.transitions.iter().any(|transition| transition.kind == Kind::Proposed)
}

fn approval(state: &TestState) -> Command {
    let lease = state.lease.as_ref();
    Command {
        owner: lease.and_then(|lease| lease.owner.clone()).or(Some(PERSON)),
        lease_version: lease.map_or(0, |lease| lease.version),
        ..Command::new(Action::Add, state.test.clone(), PERSON, String::new())
    }
}
