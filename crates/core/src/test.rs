//! A test, and all that is remembered of one that has failed or been decided on.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;
use crate::health::{Assessment, Health};
use crate::id::{SignatureId, TestId, partition_of, shard_of};
use crate::lease::{Lease, Status};
use crate::proof::SignatureRecord;
use crate::time::Time;
use crate::upload::{Run, TestResult};

/// Who a test is and where it lives.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestInfo {
    pub id: TestId,
    pub repo: Text,
    pub suite: Text,
    pub name: Text,
    pub variant: Option<Text>,
    pub file: Option<Text>,
    pub line: Option<u32>,
    pub owner: Option<Text>,
    pub tags: Vec<Text>,
}

impl TestInfo {
    pub fn of(run: &Run, result: &TestResult) -> Self {
        TestInfo {
            id: run.test_id(result),
            repo: run.repo.clone(),
            suite: result.suite.clone(),
            name: result.name.clone(),
            variant: run.variant_of(result.variant.as_deref()),
            file: result.file.clone(),
            line: result.line,
            owner: result.owner.clone(),
            tags: result.tags.clone(),
        }
    }

    pub fn shard(&self) -> u8 {
        shard_of(&self.suite)
    }

    pub fn partition(&self) -> u32 {
        partition_of(&self.repo, self.shard())
    }

    /// Takes what `newer` knows, and keeps what it lacks.
    pub fn update(&mut self, newer: &TestInfo) {
        let older = std::mem::replace(self, newer.clone());
        self.file = self.file.take().or(older.file);
        self.owner = self.owner.take().or(older.owner);
    }
}

/// `suite::name [variant]`.
impl fmt::Display for TestInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.suite.is_empty() {
            write!(f, "{}::", self.suite)?;
        }
        f.write_str(&self.name)?;
        self.variant.iter().try_for_each(|variant| write!(f, " [{variant}]"))
    }
}

/// A test that has only ever passed has none of these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TestState {
    pub test: TestInfo,
    pub assessment: Assessment,
    /// The signatures with any witness of flakiness, which outlive both recovery and the ledger.
    pub signatures: Vec<SignatureRecord>,
    pub lease: Option<Lease>,
    /// How many transitions it has had, which numbers the next.
    pub transitions: u32,
    /// Unseen for so long that it counts as deleted.
    pub gone: bool,
}

impl TestState {
    pub fn new(test: TestInfo) -> Self {
        TestState { test, ..TestState::default() }
    }

    pub fn record_of(&self, signature: SignatureId) -> Option<&SignatureRecord> {
        self.signatures.iter().find(|record| record.signature.id == signature)
    }

    pub fn proven(&self) -> impl Iterator<Item = &SignatureRecord> {
        self.signatures.iter().filter(|record| record.proven)
    }

    pub fn lease_status(&self) -> Option<Status> {
        self.lease.as_ref().map(|lease| lease.status)
    }

    /// Whether a plain pass on trunk could change anything here.
    pub fn is_watched(&self) -> bool {
        let open = |status| !matches!(status, Status::Released | Status::Rejected);
        self.gone
            || matches!(self.assessment.health, Health::Flaky | Health::Broken)
            || self.assessment.recovery.is_some()
            || self.assessment.streak.is_some()
            || self.assessment.recent.has_failures()
            || self.lease_status().is_some_and(open)
    }
}

/// What lists show of a test: its quarantine where that decides, and otherwise its health.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum State {
    New,
    Stable,
    Flaky,
    Broken,
    Quarantined,
    Rejected,
}

crate::named!(State { New = "new", Stable = "stable", Flaky = "flaky", Broken = "broken", Quarantined = "quarantined", Rejected = "rejected" });

impl State {
    pub fn of(health: Health, lease: Option<&Lease>, now: Time) -> State {
        match (lease.map(|lease| lease.status_at(now)), health) {
            (Some(Status::Active), _) => State::Quarantined,
            (Some(Status::Rejected), _) => State::Rejected,
            (_, Health::New) => State::New,
            (_, Health::Stable) => State::Stable,
            (_, Health::Flaky) => State::Flaky,
            (_, Health::Broken) => State::Broken,
        }
    }
}
