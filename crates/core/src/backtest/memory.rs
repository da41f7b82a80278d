//! What a backtest remembers of a repository beyond its shards, where the live pipeline asks the store.

use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashSet};

use crate::Text;
use crate::failure::Failure;
use crate::gate::{JOB_HISTORY, Request};
use crate::id::{JobRunId, SignatureId, TestId};
use crate::lease::Status;
use crate::lease::automatic::Budget;
use crate::origin::{Origin, Place};
use crate::shard::Shard;
use crate::test::{TestInfo, TestState};
use crate::time::Time;
use crate::triage::Surroundings;
use crate::upload::Totals;

/// The newest so many job runs are kept for each signature and cause.
const MAX_SIGHTINGS: usize = 50;
/// Enough that [`JOB_HISTORY`] remain beside the legs of the job run in question.
const MAX_UPLOADS: usize = 256;

#[derive(Default)]
pub(super) struct Memory {
    tests: HashSet<TestId>,
    /// The tests, with their shards, in which each signature was once proven.
    proven: HashMap<SignatureId, BTreeMap<TestId, u8>>,
    sightings: HashMap<SignatureId, VecDeque<Origin>>,
    /// The ends of leases that were last seen active.
    expiries: HashMap<TestId, Time>,
    /// Newest first.
    uploads: HashMap<Slot, VecDeque<(JobRunId, Totals)>>,
}

/// A job, its shard and variant, and whether it ran on trunk.
type Slot = (Text, Option<Text>, Option<Text>, bool);

fn slot(request: &Request, on_trunk: bool) -> Slot {
    (request.run.job.clone(), request.run.shard.clone(), request.run.variant.clone(), on_trunk)
}

impl Memory {
    pub fn tests(&self) -> u32 {
        self.tests.len() as u32
    }

    pub fn budget(&mut self, now: Time) -> Budget {
        self.expiries.retain(|_, expiry| now < *expiry);
        Budget { active: self.expiries.len() as u32, tests: self.tests() }
    }

    pub fn note_tests(&mut self, tests: &[TestInfo]) {
        self.tests.extend(tests.iter().map(|test| test.id));
    }

    pub fn note_state(&mut self, state: &TestState) {
        let test = &state.test;
        for record in state.proven() {
            self.proven
                .entry(record.signature.id)
                .or_default()
                .entry(test.id)
                .or_insert_with(|| test.shard());
        }
        match state.lease.as_ref().filter(|lease| lease.status == Status::Active).and_then(|it| it.expires_at)
        {
            Some(expiry) => self.expiries.insert(test.id, expiry),
            None => self.expiries.remove(&test.id),
        };
    }

    pub fn sight(&mut self, failures: &[Failure], origin: &Origin) {
        let (signatures, causes) = Surroundings::wanted(failures);
        for key in signatures.into_iter().chain(causes) {
            let sightings = self.sightings.entry(key).or_default();
            if sightings.front().is_none_or(|newest| newest.job_run != origin.job_run) {
                sightings.truncate(MAX_SIGHTINGS - 1);
                sightings.push_front(origin.clone());
            }
        }
    }

    pub fn note_upload(&mut self, request: &Request, origin: &Origin) {
        let uploads = self.uploads.entry(slot(request, origin.place != Place::Change)).or_default();
        uploads.truncate(MAX_UPLOADS - 1);
        uploads.push_front((origin.job_run, request.totals));
    }

    pub fn job_history(&self, request: &Request, origin: &Origin) -> Vec<Totals> {
        let history = |on_trunk| {
            let uploads = self.uploads.get(&slot(request, on_trunk)).into_iter().flatten();
            let others = uploads.filter(|(job_run, _)| *job_run != origin.job_run);
            others.take(JOB_HISTORY).map(|&(_, totals)| totals).collect::<Vec<_>>()
        };
        Some(history(true)).filter(|on_trunk| !on_trunk.is_empty()).unwrap_or_else(|| history(false))
    }

    pub fn surroundings(&self, failures: &[Failure], shards: &[Shard]) -> Surroundings {
        let proven_in = |signature: SignatureId| {
            let tests = self.proven.get(&signature)?.iter();
            let mut states = tests.filter_map(|(&test, &shard)| shards[usize::from(shard)].state(test));
            let state =
                states.find(|state| state.record_of(signature).is_some_and(|record| record.proven))?;
            Some((signature, state.test.clone()))
        };
        let sighted = |key: &SignatureId| Some((*key, self.sightings.get(key)?.iter().cloned().collect()));
        let (signatures, causes) = Surroundings::wanted(failures);
        Surroundings {
            incidents: Vec::new(),
            proven: signatures.iter().copied().filter_map(proven_in).collect(),
            sightings: signatures.iter().chain(&causes).filter_map(sighted).collect(),
        }
    }
}
