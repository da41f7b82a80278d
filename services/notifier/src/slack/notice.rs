//! Which events Slack hears of, and what is kept of each until then.

use flakeline_core::Text;
use flakeline_core::event::TriageEvent;
use flakeline_core::health::Health;
use flakeline_core::id::{EventId, JobRunId, SignatureId, TestId, hash_parts};
use flakeline_core::lease::Status;
use flakeline_core::origin::{Place, short_commit};
use flakeline_core::policy::Quarantine;
use flakeline_core::signature;
use flakeline_core::time::Time;
use flakeline_core::transition::{Kind, RULES};
use flakeline_core::triage::Label;
use serde::{Deserialize, Serialize};

use crate::text::line;

const EVIDENCE_LINES: usize = 3;
const MAX_CHARS: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum News {
    Of(Kind),
    /// Many tests of one job run failed alike.
    Incident,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub news: News,
    pub event: EventId,
    pub at: Time,
    pub repo: Text,
    pub test: TestId,
    pub name: String,
    pub owner: Option<Text>,
    /// Whose channel hears of it.
    pub addressee: Option<Text>,
    /// The person who acted.
    pub by: Option<Text>,
    pub reason: String,
    pub label: Label,
    pub confidence: u8,
    pub evidence: Vec<String>,
    pub error: String,
    pub next_action: String,
    /// The end of an active lease.
    pub until: Option<Time>,
    pub lease_version: u32,
    pub may_extend: bool,
    /// With how people cite it.
    pub run: Option<(JobRunId, String)>,
    /// The first commit on which it was broken, or on which it passed again.
    pub commit: Option<Text>,
    pub cause: Option<SignatureId>,
    /// How many tests of its upload failed alike.
    pub reach: u32,
}

impl News {
    /// With the id of its letter, which all the failures of one incident in one job run share.
    pub fn of(event: &TriageEvent) -> Option<(News, EventId)> {
        let health = event.state.assessment.health;
        let Some(transition) = &event.transition else {
            let (sample, origin) = (event.failure.as_ref()?, &event.source.as_ref()?.origin);
            // A change that breaks many tests at once is its author's business, and a breakage has its own alert.
            let is_shared =
                origin.place == Place::Trunk || event.triage.label == Label::LikelyEnvironmentIssue;
            let id =
                || hash_parts(&[&origin.job_run.0.to_le_bytes(), &sample.signature.cause.0.to_le_bytes()]);
            return (sample.outage && is_shared && health != Health::Broken)
                .then(|| (News::Incident, EventId(id())));
        };
        let is_told = match transition.kind {
            // The proposal or quarantine that comes with it says as much.
            Kind::Flaky => false,
            Kind::Gone | Kind::Renamed => false,
            // As does the recovery.
            Kind::Released if transition.by == RULES => health != Health::Stable && !event.state.gone,
            _ => true,
        };
        is_told.then_some((News::Of(transition.kind), event.id))
    }
}

impl Notice {
    pub fn new(news: News, event: &TriageEvent, policy: &Quarantine) -> Notice {
        let (state, transition, triage) = (&event.state, event.transition.as_ref(), &event.triage);
        let origin = event.source.as_ref().map(|source| &source.origin);
        let active = state.lease.as_ref().filter(|lease| lease.status == Status::Active);
        let owner = triage.owner.clone().or_else(|| transition?.owner.clone());
        let mut evidence: Vec<_> = triage.evidence.iter().map(|cited| &cited.text).collect();
        let more: Vec<_> =
            transition.iter().flat_map(|it| &it.evidence).filter(|it| !evidence.contains(it)).collect();
        evidence.extend(more);
        let commit = match news {
            News::Of(Kind::Broken) => state.assessment.streak.as_ref().map(|streak| &streak.first_bad),
            News::Of(Kind::Fixed) => origin,
            _ => None,
        };
        let reach = event.failure.as_ref().map(|it| it.spread.same_cause.max(it.spread.same_signature));
        let was_released =
            news == News::Of(Kind::Recovered) && state.lease_status() == Some(Status::Released);
        let ending = if was_released { ", and is out of quarantine" } else { "" };
        Notice {
            news,
            event: event.id,
            at: event.at,
            repo: state.test.repo.clone(),
            test: state.test.id,
            name: line(&state.test.to_string(), MAX_CHARS),
            addressee: match news {
                News::Incident => None,
                News::Of(Kind::Escalated) => policy.fallback_owner.clone(),
                News::Of(_) => owner.clone(),
            },
            owner,
            by: transition.map(|it| it.by.clone()).filter(|by| by != RULES),
            reason: transition.map(|it| line(&it.reason, MAX_CHARS) + ending).unwrap_or_default(),
            label: triage.label,
            confidence: triage.confidence,
            evidence: evidence.into_iter().take(EVIDENCE_LINES).map(|text| line(text, MAX_CHARS)).collect(),
            error: event
                .failure
                .as_ref()
                .map(|sample| signature::summary(&sample.evidence))
                .unwrap_or_default(),
            next_action: line(&triage.next_action, MAX_CHARS),
            until: active.and_then(|lease| lease.expires_at),
            lease_version: state.lease.as_ref().map_or(0, |lease| lease.version),
            may_extend: active
                .is_some_and(|it| it.renewals < policy.max_renewals && !it.signatures.is_empty()),
            run: origin.map(|origin| (origin.job_run, line(&origin.cite(), MAX_CHARS))),
            commit: commit.map(|origin| short_commit(&origin.commit).into()),
            cause: event.failure.as_ref().map(|sample| sample.signature.cause),
            reach: reach.map_or(0, |reach| reach.tests),
        }
    }

    /// Names the burst that it is part of, if it is news of a kind that goes on arriving for a while.
    pub fn story(&self) -> Option<String> {
        let (kind, subject) = match self.news {
            News::Incident => ("incident", self.cause?.to_string()),
            News::Of(kind) => (kind.name(), self.commit.as_ref()?.to_string()),
        };
        Some(format!("{kind} {:016x}", hash_parts(&[self.repo.as_bytes(), subject.as_bytes()])))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{event, state};

    #[test]
    fn a_recovery_and_its_release_are_one_piece_of_news() {
        let healed = || state("test_total", Health::Stable, Some(Status::Released));
        let mut release = event(healed(), Some(Kind::Released));
        assert_eq!(News::of(&release), None);
        release.transition.as_mut().unwrap().by = "admin".into();
        assert!(News::of(&release).is_some());
        let recovery = event(healed(), Some(Kind::Recovered));
        let notice = Notice::new(News::of(&recovery).unwrap().0, &recovery, &Quarantine::default());
        assert!(notice.reason.ends_with("out of quarantine"));
    }

    #[test]
    fn only_a_shared_outage_is_an_incident_and_its_failures_make_one_letter() {
        let failure = |name, outage, place| {
            let mut event = event(state(name, Health::Stable, None), None);
            event.failure.as_mut().unwrap().outage = outage;
            event.source.as_mut().unwrap().origin.place = place;
            News::of(&event)
        };
        assert!(failure("a", true, Place::Trunk).is_some());
        assert_eq!(failure("a", true, Place::Trunk), failure("b", true, Place::Trunk));
        assert_eq!([failure("a", false, Place::Trunk), failure("a", true, Place::Change)], [None; 2]);
    }

    #[test]
    fn an_escalation_goes_to_the_fallback_owner() {
        let policy = Quarantine { fallback_owner: Some("@acme/qa".into()), ..Quarantine::default() };
        let event = event(state("a", Health::Flaky, Some(Status::Active)), Some(Kind::Escalated));
        let notice = Notice::new(News::Of(Kind::Escalated), &event, &policy);
        assert_eq!(
            (notice.addressee.unwrap(), notice.owner.unwrap()),
            ("@acme/qa".into(), "@acme/cart".into())
        );
    }
}
