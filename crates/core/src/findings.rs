//! From the scorer's findings to triage events.

use crate::event::{Finding, Findings, Sample, Source, TriageEvent};
use crate::failure::Failure;
use crate::id::{EventId, hash_parts};
use crate::policy::Policy;
use crate::transition::Transition;
use crate::triage::{self, Case, Surroundings};
use crate::upload::Run;

/// A message is closed at this size. With one more finding and its run, it stays under the log's limit.
const MESSAGE_BYTES: usize = 1 << 20;
/// Of the records that share one test in an upload, so many are judged. All are stored.
const MAX_RECORDS: usize = 10;

impl Findings {
    /// Cuts them into as many messages as they need, which is none when there are no findings.
    pub fn into_messages(mut self) -> Vec<Findings> {
        let (mut messages, mut room) = (Vec::<Findings>::new(), 0);
        for mut finding in std::mem::take(&mut self.findings) {
            finding.failures.sort_by_key(|failure| std::cmp::Reverse(failure.outcome));
            finding.failures.truncate(MAX_RECORDS);
            let weight = finding.weight();
            if weight > room {
                messages.push(self.clone());
                room = MESSAGE_BYTES;
            }
            room = room.saturating_sub(weight);
            messages.last_mut().expect("there was no room before the first").findings.push(finding);
        }
        messages
    }

    /// An event for each distinct failure of a test, and then one for each of its transitions.
    pub fn triage(&self, surroundings: &Surroundings, policy: &Policy) -> Vec<TriageEvent> {
        let brief = self.source.as_ref().map(|source| Source {
            run: Run { changed_files: Vec::new(), ..source.run.clone() },
            origin: source.origin.clone(),
            totals: source.totals,
        });
        let mut events = Vec::new();
        for finding in &self.findings {
            let Finding { state, circumstances, .. } = finding;
            let event =
                |id, at, transition: Option<&Transition>, failure: Option<&Failure>, triage| TriageEvent {
                    id,
                    at,
                    quiet: self.quiet,
                    state: state.clone(),
                    transition: transition.cloned(),
                    source: brief.clone(),
                    failure: failure
                        .zip(brief.as_ref())
                        .map(|(failure, source)| Sample::of(failure, source, policy)),
                    triage,
                };
            let first = events.len();
            for (source, failure) in
                self.source.iter().flat_map(|it| std::iter::repeat(it).zip(&finding.failures))
            {
                let parts = [state.test.id.0, source.origin.job_run.0, failure.signatures()[0].id.0];
                let id = EventId(hash_parts(&[parts.map(u64::to_le_bytes).as_flattened()]));
                if events[first..].iter().all(|earlier: &TriageEvent| earlier.id != id) {
                    let case = Case { source, failure, state: Some(state), circumstances, surroundings };
                    events.push(event(
                        id,
                        source.run.at,
                        None,
                        Some(failure),
                        triage::classify(case, policy),
                    ));
                }
            }
            for transition in &finding.transitions {
                let triage = triage::classify_state(state, transition.kind, policy);
                events.push(event(
                    transition.id,
                    transition.at,
                    Some(transition),
                    finding.failures.first(),
                    triage,
                ));
            }
        }
        events
    }
}

impl Finding {
    /// How many bytes it encodes to, erring high.
    fn weight(&self) -> usize {
        let witnesses = self.state.signatures.iter().flat_map(|record| &record.witnesses);
        let labels = witnesses.map(|it| 1024 + it.origin.branch.len() + it.origin.job.len()).sum::<usize>();
        4096 + labels + self.failures.iter().map(crate::batch::weight_of).sum::<usize>()
    }
}

impl Sample {
    pub fn of(failure: &Failure, source: &Source, policy: &Policy) -> Sample {
        Sample {
            outage: failure.is_outage(&source.run, source.totals, &policy.rules),
            ..Sample::from(failure)
        }
    }
}

/// Of a failure from an earlier run, whose totals are not at hand.
impl From<&Failure> for Sample {
    fn from(failure: &Failure) -> Sample {
        Sample {
            outcome: failure.outcome,
            signature: failure.signatures()[0],
            outage: false,
            spread: failure.spread,
            evidence: failure.evidence().cloned().unwrap_or_default(),
        }
    }
}
