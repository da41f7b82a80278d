//! Whose fault a failure probably is. A label informs people, and never excuses anything.

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::event::{Circumstances, Source};
use crate::failure::Failure;
use crate::health::Health;
use crate::id::{EventId, SignatureId};
use crate::origin::Origin;
use crate::policy::Policy;
use crate::test::{TestInfo, TestState};
use crate::time::Time;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Label {
    LikelyProductBug,
    LikelyTestBug,
    LikelyEnvironmentIssue,
    KnownFlakyTest,
    #[default]
    Unknown,
}

crate::named!(Label {
    LikelyProductBug = "likely_product_bug",
    LikelyTestBug = "likely_test_bug",
    LikelyEnvironmentIssue = "likely_environment_issue",
    KnownFlakyTest = "known_flaky_test",
    Unknown = "unknown",
});

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Triage {
    pub label: Label,
    /// In the label, from 0 to 100.
    pub confidence: u8,
    /// That `next_action` is the right thing to do, from 0 to 100.
    pub action_confidence: u8,
    /// The weightiest first.
    pub evidence: Vec<Cited>,
    pub owner: Option<Text>,
    pub next_action: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cited {
    pub text: String,
    /// The run, file or artifact that shows it.
    pub source: String,
}

/// A time in which people say that the environment was at fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub id: EventId,
    /// None for every repository.
    pub repo: Option<Text>,
    pub title: String,
    pub start: Time,
    /// None while it lasts.
    pub end: Option<Time>,
    pub by: Text,
}

/// How far back other changes' failures count as happening at the same time.
pub const AT_ONCE: std::time::Duration = crate::time::HOUR.saturating_mul(2);

/// What the rest of the repository shows, which no one shard knows.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    pub incidents: Vec<Incident>,
    /// For the signatures in question, a test in which each is proven flaky.
    pub proven: foldhash::HashMap<SignatureId, TestInfo>,
    /// For the causes in question, job runs that failed with each within [`AT_ONCE`] before.
    pub sightings: foldhash::HashMap<SignatureId, Vec<Origin>>,
}

/// Everything known about one failure.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub source: &'a Source,
    pub failure: &'a Failure,
    /// None when the server could not be asked, or has not scored the failure yet.
    pub state: Option<&'a TestState>,
    pub circumstances: &'a Circumstances,
    pub surroundings: &'a Surroundings,
}

pub fn classify(case: Case<'_>, policy: &Policy) -> Triage {
    let signatures = case.failure.signatures();
    let records = signatures.iter().filter_map(|signature| case.state?.record_of(signature.id));
    let proven: Vec<_> = records.filter(|record| record.proven).collect();
    let broken = case.state.is_some_and(|state| state.assessment.health == Health::Broken);
    let label = if broken {
        Label::LikelyProductBug
    } else if proven.len() == signatures.len() {
        Label::KnownFlakyTest
    } else {
        Label::Unknown
    };
    let witnesses = proven.iter().flat_map(|record| &record.witnesses);
    Triage {
        label,
        confidence: if label == Label::Unknown { 0 } else { 55 },
        action_confidence: 0,
        evidence: witnesses.map(|it| Cited { text: it.describe(), source: it.origin.cite() }).collect(),
        owner: policy.quarantine.owner_of(&case.failure.test),
        next_action: String::new(),
    }
}

/// Judges a test as a whole, for a transition: the label, evidence and next action that its state calls for.
pub fn classify_state(state: &TestState, _kind: crate::transition::Kind, policy: &Policy) -> Triage {
    Triage { owner: policy.quarantine.owner_of(&state.test), ..Triage::default() }
}
