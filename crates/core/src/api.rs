//! What the client and the server say to each other, as JSON. Every route takes `Authorization: Bearer TOKEN`.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;
use crate::gate;
use crate::health::{Cost, Health, Recovery, Streak};
use crate::id::{EventId, JobRunId, SignatureId, TestId, UploadId};
use crate::lease::command::Action;
use crate::lease::{Lease, Status};
use crate::origin::Origin;
use crate::proof::Witness;
use crate::recent::Recent;
use crate::test::{State, TestInfo, TestState};
use crate::time::Time;
use crate::transition::Transition;
use crate::triage::Triage;
use crate::upload::Outcome;

/// The body of every answer that is not a 2xx.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub error: String,
}

/// The answer to `POST /v1/uploads`, whose body is an upload as JSON or as [`crate::wire`] packs it, plain or
/// with `Content-Encoding: zstd` or `gzip`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Receipt {
    pub upload: UploadId,
    pub job_run: JobRunId,
    pub results: u64,
    /// The last place that it took in each partition.
    pub places: Vec<LogPlace>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LogPlace {
    pub partition: u32,
    pub offset: i64,
    pub stamp: Time,
}

/// The body of `POST /v1/wait`: 204 once queries and the gate reflect these places, or 504 after 20 seconds,
/// when it may be asked again.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Wait {
    pub places: Vec<LogPlace>,
}

/// The body of `POST /v1/gate`, which answers a [`gate::Verdict`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GateBody {
    pub request: gate::Request,
    /// From the receipts of the run's upload. Without any, the scorers' lag is unknown and nothing is excused.
    pub places: Vec<LogPlace>,
}

/// The query of a route that covers one repository or, without it, all that the caller may read.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RepoQuery {
    pub repo: Option<Text>,
}

/// A test that ran within this time is taken to be in the suite still.
const RUNNING_STILL: std::time::Duration = crate::time::DAY.saturating_mul(3);

pub const MAX_PAGE: u32 = 10_000;

/// The query of `GET /v1/tests`, which answers a list of [`TestSummary`]. A page shorter than `limit` is the last.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TestQuery {
    /// Every repository when absent.
    pub repo: Option<Text>,
    pub state: Option<State>,
    /// Only tests whose lease has this status.
    pub status: Option<Status>,
    /// Only tests whose lease is proposed, active, expired or rejected.
    pub leased: bool,
    pub owner: Option<Text>,
    pub variant: Option<Text>,
    /// Part of `suite::name [variant]` or of the file, in any case.
    pub search: Option<Text>,
    /// An id, a name, or a suite and name joined by `::`, `.`, `#` or a space, with or without ` [variant]`.
    pub named: Option<Text>,
    pub sort: Sort,
    /// 100 when absent, and at most [`MAX_PAGE`].
    pub limit: Option<u32>,
    pub offset: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Sort {
    #[default]
    Name,
    /// Most runs turned red first, then most time spent on re-runs.
    Cost,
    /// Lowest first.
    PassRate,
    /// Soonest first.
    Expiry,
}

crate::named!(Sort { Name = "name", Cost = "cost", PassRate = "pass_rate", Expiry = "expiry" });

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TestSummary {
    pub id: TestId,
    pub repo: Text,
    pub suite: Text,
    pub name: Text,
    pub variant: Option<Text>,
    pub file: Option<Text>,
    pub line: Option<u32>,
    pub tags: Vec<Text>,
    pub owner: Option<Text>,
    pub state: State,
    pub health: Health,
    /// Stored, on any branch, skips aside.
    pub executions: u64,
    /// On the first try, over `recent`; 1 when that is empty.
    pub pass_rate: f64,
    pub pass_rate_interval: [f64; 2],
    pub flip_rate: f64,
    pub recent: Recent,
    pub cost: Cost,
    pub streak: Option<Streak>,
    pub recovery: Option<Recovery>,
    /// When it last ran, rather than being skipped.
    pub last_run_at: Option<Time>,
    pub gone: bool,
    /// With its status as of now.
    pub quarantine: Option<Lease>,
}

/// How often a test has run, which only the store can count.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub executions: u64,
    pub on_trunk: u64,
    pub last_run_at: Option<Time>,
}

impl TestSummary {
    /// A state is not kept up while its test only passes, so the tally says whether that test is still new.
    pub fn new(
        test: TestInfo,
        state: Option<TestState>,
        tally: Tally,
        policy: &crate::policy::Policy,
        now: Time,
    ) -> Self {
        let TestState { assessment, lease, gone, .. } = state.unwrap_or_default();
        let health = match assessment.health {
            Health::New if tally.on_trunk >= u64::from(policy.rules.new_below) => Health::Stable,
            health => health,
        };
        let recent =
            if assessment.recent.has_failures() { assessment.recent } else { Recent::clean(tally.on_trunk) };
        let lease = lease.map(|lease| Lease { status: lease.status_at(now), ..lease });
        let lease_owner =
            lease.as_ref().filter(|it| it.status != Status::Released).and_then(|it| it.owner.clone());
        TestSummary {
            owner: lease_owner.or_else(|| policy.quarantine.owner_of(&test)),
            id: test.id,
            repo: test.repo,
            suite: test.suite,
            name: test.name,
            variant: test.variant,
            file: test.file,
            line: test.line,
            tags: test.tags,
            state: State::of(health, lease.as_ref(), now),
            health,
            executions: tally.executions,
            pass_rate: recent.pass_rate(),
            pass_rate_interval: recent.interval(),
            flip_rate: recent.flip_rate(),
            recent,
            cost: assessment.cost,
            streak: assessment.streak,
            recovery: assessment.recovery,
            last_run_at: tally.last_run_at,
            gone,
            quarantine: lease,
        }
    }
}

impl TestSummary {
    /// What is wrong with its quarantine, for `quarantine check`.
    pub fn neglect(&self, now: Time) -> Option<&'static str> {
        let lease = self.quarantine.as_ref().filter(|_| !self.gone)?;
        match lease.status {
            Status::Expired => Some("its lease is overdue"),
            Status::Proposed | Status::Active if self.owner.is_none() => Some("its lease has no owner"),
            Status::Rejected if self.last_run_at > Some(lease.since.max(now - RUNNING_STILL)) => {
                Some("it was rejected, and still runs")
            }
            _ => None,
        }
    }
}

/// The answer to `GET /v1/tests/{id}`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Explanation {
    pub test: TestSummary,
    /// Its last executions, newest first.
    pub history: Vec<PastExecution>,
    /// Its recent failures by signature, the most frequent first.
    pub signatures: Vec<SignatureGroup>,
    /// Newest first.
    pub triage: Vec<PastTriage>,
    /// Oldest first.
    pub transitions: Vec<Transition>,
    /// Where its failures concentrate, in words: on a runner, a tag or a time of day.
    pub patterns: Vec<String>,
    /// Its issue on GitHub, or why it has none.
    pub issue: Option<crate::issue::Filing>,
    pub model_summary: Option<crate::model::ModelSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastExecution {
    pub origin: Origin,
    pub outcome: Outcome,
    pub duration_ms: u32,
    pub signatures: Vec<SignatureId>,
    pub url: Option<String>,
    pub runner: Option<Text>,
    pub tags: std::collections::BTreeMap<Text, Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SignatureGroup {
    pub signature: SignatureId,
    pub failures: u64,
    pub first_at: Time,
    pub last_at: Time,
    /// Of the newest.
    pub evidence: crate::upload::Evidence,
    pub proven: bool,
    pub witnesses: Vec<Witness>,
    /// By the test's lease, now.
    pub covered: bool,
    /// How many other tests of the repository have failed with it.
    pub other_tests: u64,
}

impl SignatureGroup {
    /// Fills in what the test's state says of this signature.
    pub fn judge(&mut self, state: &TestState, now: Time) {
        if let Some(record) = state.record_of(self.signature) {
            (self.proven, self.witnesses) = (record.proven, record.witnesses.clone());
        }
        let active = state.lease.as_ref().filter(|lease| lease.status_at(now) == Status::Active);
        self.covered = active.is_some_and(|lease| {
            self.proven && lease.signatures.contains(&self.signature) || lease.pins(self.signature, now)
        });
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PastTriage {
    pub id: EventId,
    pub at: Time,
    /// `failure`, or the kind of a transition.
    pub about: Text,
    pub job_run: Option<JobRunId>,
    pub run: Option<Text>,
    pub triage: Triage,
}

/// The body of `POST /v1/tests/{id}/quarantine`, which answers the [`TestSummary`] once it has taken effect, or
/// 409 with why it cannot.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Decision {
    pub action: Action,
    #[serde(default)]
    pub owner: Option<Text>,
    #[serde(default)]
    pub reason: Option<String>,
    #[serde(default)]
    pub for_seconds: Option<f64>,
    /// For a pin: the run's id in CI.
    #[serde(default)]
    pub from_run: Option<Text>,
    /// Who is at the keyboard, recorded beside the token's name.
    #[serde(default)]
    pub by: Option<Text>,
    /// Refuse unless the lease still has this version.
    #[serde(default)]
    pub lease_version: Option<u32>,
}

impl Decision {
    /// On the policy's own terms.
    pub fn new(action: Action) -> Decision {
        Decision {
            action,
            owner: None,
            reason: None,
            for_seconds: None,
            from_run: None,
            by: None,
            lease_version: None,
        }
    }
}

/// The body of `POST /v1/incidents`, which answers the [`crate::triage::Incident`]. `GET /v1/incidents?repo=`
/// lists them, newest first, and `POST /v1/incidents/{id}/end` takes an [`IncidentEnd`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewIncident {
    pub repo: Option<Text>,
    pub title: String,
    /// Now, when absent.
    pub start: Option<Time>,
    pub end: Option<Time>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct IncidentEnd {
    /// Now, when absent.
    pub end: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Opinion {
    Correct,
    WrongLabel,
    MissingEvidence,
    KnownIssue,
    NeedsOwner,
}

crate::named!(Opinion {
    Correct = "correct",
    WrongLabel = "wrong_label",
    MissingEvidence = "missing_evidence",
    KnownIssue = "known_issue",
    NeedsOwner = "needs_owner",
});

/// The body of `POST /v1/tests/{id}/feedback`, which answers the [`PastTriage`] that it is about.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Feedback {
    pub opinion: Opinion,
    /// The triage event; the test's latest when absent.
    #[serde(default)]
    pub event: Option<EventId>,
    /// The right label, for `wrong_label`.
    #[serde(default)]
    pub label: Option<crate::triage::Label>,
    #[serde(default)]
    pub note: Option<String>,
    #[serde(default)]
    pub by: Option<Text>,
}

/// The answer to `GET /v1/feedback?repo=`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FeedbackReport {
    /// How many verdicts had each opinion.
    pub opinions: std::collections::BTreeMap<Text, u64>,
    /// Of the verdicts with any feedback.
    pub wrong_label_rate: Option<f64>,
    /// Medians: from a failure's upload to its triage event, and from that to a person's first feedback.
    pub seconds_to_classify: Option<f64>,
    pub seconds_to_feedback: Option<f64>,
}

/// The query of `GET /v1/export`, which answers a history file, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExportQuery {
    pub repo: Text,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// The query of `GET /v1/trend`, which answers a list of [`Day`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TrendQuery {
    pub repo: Text,
    /// 30 when absent.
    pub days: Option<u16>,
}

/// One day of a repository, in UTC.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Day {
    pub day: Time,
    pub trunk_executions: u64,
    /// Those whose first try failed.
    pub trunk_failures: u64,
    /// Failures that are proven flaky, on any branch.
    pub flakes: u64,
    /// Red jobs that the gate turned green.
    pub saved: u64,
    pub blocked: u64,
}
