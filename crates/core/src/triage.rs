//! Whose fault a failure probably is. A label informs people, and never excuses anything.
//!
//! Each module below reads one kind of evidence and gives weighted signals, which [`classify`] adds up.

mod action;
mod browser;
mod change;
mod concentration;
mod environment;
mod flakiness;
mod record;
mod state;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::concentration::concentrations;
pub use self::state::classify_state;
use crate::Text;
use crate::event::{Circumstances, Source};
use crate::failure::Failure;
use crate::health::Streak;
use crate::id::{EventId, SignatureId};
use crate::origin::Origin;
use crate::policy::{Policy, Rules};
use crate::signature::{Signature, Symptom};
use crate::test::{TestInfo, TestState};
use crate::time::Time;
use crate::upload::{Evidence, Outcome};
use crate::words::count;

/// A label with less weight than this is a guess, and the verdict is `unknown`.
const THIN: u32 = 20;
/// The confidence of a verdict whose evidence points both ways.
const SPLIT: u8 = 40;
const CAP: u8 = 95;
const CAP_WITHOUT_HISTORY: u8 = 55;
/// Without a trace, a stack or a screenshot.
const CAP_WITHOUT_TRACE: u8 = 60;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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

impl Triage {
    /// Whether the evidence was too thin or too split for the rules.
    pub fn is_undecided(&self) -> bool {
        self.label == Label::Unknown || self.label == Label::LikelyProductBug && self.confidence <= SPLIT
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cited {
    pub text: String,
    /// The run, file or artifact that shows it.
    pub source: String,
}

/// A time in which people say that the environment was at fault.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// For the signatures and causes in question, job runs that failed with each within [`AT_ONCE`] before.
    pub sightings: foldhash::HashMap<SignatureId, Vec<Origin>>,
}

impl Surroundings {
    /// The signatures and the causes to look up for these failures.
    pub fn wanted<'a>(
        failures: impl IntoIterator<Item = &'a Failure>,
    ) -> (Vec<SignatureId>, Vec<SignatureId>) {
        let signatures = failures.into_iter().flat_map(Failure::signatures);
        let (mut ids, mut causes): (Vec<_>, Vec<_>) = signatures.map(|it| (it.id, it.cause)).unzip();
        for list in [&mut ids, &mut causes] {
            list.sort_unstable();
            list.dedup();
        }
        (ids, causes)
    }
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

/// A case, with what several signals derive from it.
struct Facts<'a> {
    case: Case<'a>,
    rules: &'a Rules,
    origin: &'a Origin,
    /// The last attempt's first.
    signatures: Vec<Signature>,
    evidence: Option<&'a Evidence>,
    symptom: Option<Symptom>,
    /// One of many failures alike.
    outage: bool,
    touched: change::Touched<'a>,
    /// The streak on trunk with this error, if it began on another commit.
    inherited: Option<&'a Streak>,
}

impl<'a> Facts<'a> {
    fn of(case: Case<'a>, rules: &'a Rules) -> Self {
        let (origin, evidence) = (&case.source.origin, case.failure.evidence());
        let signatures = case.failure.signatures();
        let inherited = case.state.and_then(|state| state.assessment.streak.as_ref()).filter(|streak| {
            streak.first_bad.commit != origin.commit
                && streak.first_bad.at <= origin.at
                && streak.signatures.contains(&signatures[0].id)
        });
        Facts {
            symptom: evidence.and_then(Symptom::of),
            outage: case.failure.is_outage(&case.source.run, case.source.totals, rules),
            // A change is not to blame for what was failing before it.
            touched: if inherited.is_some() { change::Touched::default() } else { change::touched(case) },
            case,
            rules,
            origin,
            signatures,
            evidence,
            inherited,
        }
    }

    /// Whose fault it is, if it is the change's.
    fn culprit(&self) -> Label {
        let shown = browser::shown(self.evidence).filter(|label| *label != Label::LikelyEnvironmentIssue);
        shown.unwrap_or(self.touched.culprit())
    }

    /// Whether this very commit has also passed.
    fn passed_too(&self) -> bool {
        self.case.failure.outcome == Outcome::Flaky || self.case.circumstances.passed_on_commit.is_some()
    }

    fn has_history(&self) -> bool {
        self.case.state.is_some_and(|state| {
            let mut witnesses = state.signatures.iter().flat_map(|record| &record.witnesses);
            state.assessment.trunk_executions >= self.rules.new_below
                || witnesses.any(|witness| witness.origin.job_run != self.origin.job_run)
        })
    }

    fn has_trace(&self) -> bool {
        self.evidence.is_some_and(|it| {
            it.browser.is_some() || !it.attachments.is_empty() || crate::signature::has_stack(it)
        })
    }

    /// A signal that this run itself shows.
    fn signal(&self, label: Label, weight: u32, text: impl Into<String>) -> Signal {
        Signal::new(label, weight, text, self.origin.cite())
    }
}

/// One piece of evidence. With no weight it only informs.
struct Signal {
    label: Label,
    weight: u32,
    cited: Cited,
}

impl Signal {
    fn new(label: Label, weight: u32, text: impl Into<String>, source: impl Into<String>) -> Signal {
        Signal { label, weight, cited: Cited { text: text.into(), source: source.into() } }
    }
}

const READERS: &[fn(&Facts<'_>) -> Vec<Signal>] =
    &[flakiness::signals, environment::signals, browser::signals, change::signals, record::signals];

pub fn classify(case: Case<'_>, policy: &Policy) -> Triage {
    let facts = Facts::of(case, &policy.rules);
    let mut signals: Vec<_> = READERS.iter().flat_map(|read| read(&facts)).collect();
    let (label, confidence) = weigh(&signals);
    signals.sort_by_key(|signal| (signal.label != label, std::cmp::Reverse(signal.weight)));
    let mut evidence: Vec<_> = signals.into_iter().map(|signal| signal.cited).collect();
    evidence.push(error_of(&facts));

    let cap = match (facts.has_history(), facts.has_trace()) {
        (false, _) => CAP_WITHOUT_HISTORY,
        (true, false) => CAP_WITHOUT_TRACE,
        (true, true) => CAP,
    };
    let confidence = confidence.min(cap);
    let action = browser::action(label, &facts).unwrap_or_else(|| action::next(label, &facts));
    Triage {
        label,
        confidence,
        action_confidence: action.confidence(confidence),
        evidence,
        owner: action::owner(label, &facts, policy),
        next_action: action.text,
    }
}

/// The label that the signals support, and how surely.
fn weigh(signals: &[Signal]) -> (Label, u8) {
    use Label::*;
    let weight = |label| signals.iter().filter(|it| it.label == label).map(|it| it.weight).sum::<u32>();
    let heavier = |a, b| if weight(b) > weight(a) { b } else { a };
    // Flakiness and the environment are not rivals: both say that the change is not at fault.
    let blames = heavier(LikelyProductBug, LikelyTestBug);
    let clears = heavier(LikelyEnvironmentIssue, KnownFlakyTest);
    let leader = heavier(blames, clears);
    let rival = match leader {
        LikelyProductBug => weight(clears).max(weight(LikelyTestBug)),
        LikelyTestBug => weight(clears).max(weight(LikelyProductBug)),
        _ => weight(blames),
    };
    let lead = weight(leader);
    if lead < THIN {
        (Unknown, (THIN + lead) as u8)
    } else if leader != LikelyProductBug && rival * 3 >= lead * 2 {
        (LikelyProductBug, SPLIT)
    } else {
        (leader, (40 + lead - rival).min(CAP.into()) as u8)
    }
}

fn error_of(facts: &Facts<'_>) -> Cited {
    let summary = facts.evidence.map(crate::signature::summary).filter(|summary| !summary.is_empty());
    Cited {
        text: summary.map_or("the report gives no error".to_owned(), |it| format!("the error is: {it}")),
        source: facts.origin.cite(),
    }
}
