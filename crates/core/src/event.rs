//! What travels on the log. Each of these has an Avro schema in `schemas/avro`.

use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::failure::Failure;
use crate::id::EventId;
use crate::lease::command::Command;
use crate::origin::Origin;
use crate::test::TestState;
use crate::time::Time;
use crate::transition::Transition;
use crate::triage::Triage;
use crate::upload::{Evidence, Run, Totals};

/// On the results topic. Results and commands share it, so one scorer sees all about a test in one order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    /// When it was published. Leases are timed by this, so a replay mints no new expiry.
    pub stamp: Time,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    Batch(Box<Batch>),
    Command(Box<Command>),
}

impl Input {
    /// The repository and shard that it is about.
    pub fn shard(&self) -> (&crate::Text, u8) {
        match &self.body {
            Body::Batch(batch) => (&batch.run.repo, batch.shard),
            Body::Command(command) => (&command.test.repo, command.test.shard()),
        }
    }

    pub fn partition(&self) -> u32 {
        let (repo, shard) = self.shard();
        crate::id::partition_of(repo, shard)
    }
}

/// On the findings topic: what one input meant for some of its tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub stamp: Time,
    /// From a run over a day old, of which nobody is told.
    pub quiet: bool,
    /// None for a command.
    pub source: Option<Source>,
    pub findings: Vec<Finding>,
}

/// The upload that findings come from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub run: Run,
    pub origin: Origin,
    pub totals: Totals,
}

/// A test that failed, changed, or both.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Afterwards.
    pub state: TestState,
    /// One for each of its records that has a failure.
    pub failures: Vec<Failure>,
    pub circumstances: Circumstances,
    pub transitions: Vec<Transition>,
}

/// What the ledger knew about a failure when it arrived.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Circumstances {
    /// Attempts in a row on its change or trunk branch, its own included.
    pub failed_in_a_row: u32,
    /// Another run of the job, in which the test passed on the same commit.
    pub passed_on_commit: Option<Origin>,
    /// The test's other variants that passed in the same upload.
    pub passed_variants: Vec<crate::Text>,
    /// How long it took in the job's newest run on trunk before this, or zero if it did not simply pass there.
    pub usual_ms: u32,
}

/// On the triage topic: one failure or one transition, judged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TriageEvent {
    /// The transition's id, or one from the test, the job run and the signature.
    pub id: EventId,
    pub at: Time,
    pub quiet: bool,
    pub state: TestState,
    /// None for a failure.
    pub transition: Option<Transition>,
    /// The upload that led to it, without its changed files.
    pub source: Option<Source>,
    /// The failure itself or, for a transition, the test's latest.
    pub failure: Option<Sample>,
    pub triage: Triage,
}

/// A failure in brief.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub outcome: crate::upload::Outcome,
    pub signature: crate::signature::Signature,
    /// One of many that failed together: events with the same job run and cause are one incident.
    pub outage: bool,
    pub spread: crate::failure::Spread,
    pub evidence: Evidence,
}
