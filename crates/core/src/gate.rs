//! The gate: whether a red run may be turned green. Whatever it does not know counts against the run.

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;
use crate::event::{Circumstances, Source};
use crate::failure::{Failure, measure_spread};
use crate::health::{Assessment, Health};
use crate::id::{JobRunId, SignatureId, TestId};
use crate::lease::{Lease, Status};
use crate::origin::{Origin, short_commit};
use crate::policy::Policy;
use crate::test::{TestInfo, TestState};
use crate::time::Time;
use crate::triage::{self, Case, Cited, Label, Surroundings};
use crate::upload::{Outcome, Run, TestResult, Totals, Upload};

/// A run with more failures than this is not sent to be judged: it is blocked.
pub const MAX_FAILURES: usize = 2000;
/// How many of a job's earlier uploads are searched for a whole run.
pub const JOB_HISTORY: usize = 200;
/// How many of those show what it steadily does.
const RECENT_UPLOADS: usize = 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Options {
    /// The runner's exit, when known.
    pub exit: Option<Exit>,
    /// Reports that could not be read, each with its cause.
    pub unreadable: Vec<String>,
    /// With `--expect`: the listed tests that did not run.
    pub missing: Option<Vec<String>>,
    pub ran_all: bool,
    pub strict: bool,
    pub fail_on_flaky: bool,
    pub allow_empty: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Exit {
    pub code: i32,
    /// Whether that is how this runner says "tests failed".
    pub ordinary: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Request {
    pub run: Run,
    /// Every record with a failed attempt.
    pub failing: Vec<TestResult>,
    pub totals: Totals,
    #[serde(default)]
    pub errors: Vec<String>,
    #[serde(default)]
    pub stopped_early: Option<String>,
    #[serde(default)]
    pub options: Options,
}

impl Request {
    pub fn new(upload: &Upload, options: Options) -> Request {
        Request {
            run: upload.run.clone(),
            failing: upload
                .results
                .iter()
                .filter(|result| result.outcome() >= Outcome::Flaky)
                .cloned()
                .collect(),
            totals: Totals::of(&upload.results),
            errors: upload.errors.clone(),
            stopped_early: upload.stopped_early.clone(),
            options,
        }
    }

    /// Its failures, signed as the collector signs them.
    pub fn failures(&self) -> Vec<Failure> {
        let failure =
            |result: &TestResult| Failure::new(TestInfo::of(&self.run, result), result.attempts.clone());
        let mut failures: Vec<_> =
            self.failing.iter().map(failure).filter(|it| it.outcome >= Outcome::Flaky).collect();
        measure_spread(&mut failures.iter_mut().collect::<Vec<_>>());
        failures
    }
}

/// What the server knows that bears on a request.
#[derive(Clone, Debug, Default)]
pub struct Knowledge {
    /// Whether the scorers are no more than a minute behind.
    pub fresh: bool,
    pub states: HashMap<TestId, TestState>,
    /// Each test's failure in this job run or, if that is not scored yet, its latest on this change or branch.
    pub latest: HashMap<TestId, (JobRunId, Circumstances)>,
    /// The job's last [`JOB_HISTORY`] uploads from other job runs, newest first; trunk's, if it has any.
    pub job_history: Vec<Totals>,
    pub surroundings: Surroundings,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub passed: bool,
    pub job_run: JobRunId,
    /// What blocks the run as a whole, each saying what to do.
    pub obstacles: Vec<String>,
    /// Blocking ones first. Passes on retry are here too.
    pub failures: Vec<Judged>,
    pub warnings: Vec<String>,
    /// The run's page.
    pub url: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Judged {
    pub id: TestId,
    pub suite: Text,
    pub name: Text,
    pub variant: Option<Text>,
    pub outcome: Outcome,
    pub blocking: bool,
    /// Why it blocks, or why not.
    pub reason: String,
    /// The lease that covers it. It still blocks in shadow mode, with `--strict`, or beside an obstacle.
    pub covered_by: Option<Cover>,
    /// The commit since which it has been failing on trunk.
    pub failing_on_trunk_since: Option<Text>,
    pub signature: SignatureId,
    /// The first line of the error.
    pub error: String,
    pub label: Label,
    pub confidence: u8,
    pub action_confidence: u8,
    pub evidence: Vec<Cited>,
    pub owner: Option<Text>,
    pub next_action: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cover {
    pub owner: Text,
    pub expires_at: Time,
}

/// `failures` are the request's own. `knowledge` is none when the server gave no answer.
pub fn decide(
    request: &Request,
    failures: &[Failure],
    knowledge: Option<&Knowledge>,
    policy: &Policy,
    now: Time,
) -> Verdict {
    let origin = Origin::of(&request.run, &policy.trunk);
    let source = Source { run: request.run.clone(), origin, totals: request.totals };
    let nothing = Knowledge::default();
    let judge = Judge {
        request,
        source,
        known: knowledge.unwrap_or(&nothing),
        asked: knowledge.is_some(),
        policy,
        now,
    };
    let mut judged = merge_records(failures.iter().map(|failure| judge.failure(failure)).collect());

    let any_failed = judged.iter().any(|it| it.outcome == Outcome::Failed);
    let mut obstacles = run_obstacles(request, any_failed);
    let any_covered = judged.iter().any(|it| it.covered_by.is_some());
    if any_covered {
        obstacles.extend(judge.doubts());
    }
    let withheld = if request.options.strict {
        Some("its lease covers it, but --strict excuses nothing")
    } else if policy.quarantine.shadow {
        Some("its lease would excuse it, but this repository is in shadow mode")
    } else {
        (!obstacles.is_empty()).then_some("its lease covers it, but the run as a whole cannot be excused")
    };
    if let Some(reason) = withheld {
        for covered in judged.iter_mut().filter(|it| it.covered_by.is_some()) {
            (covered.blocking, covered.reason) = (true, reason.to_owned());
        }
    }
    judged.sort_by_key(|it| (!it.blocking, it.covered_by.is_some(), std::cmp::Reverse(it.outcome)));
    Verdict {
        passed: obstacles.is_empty() && !judged.iter().any(|it| it.blocking),
        job_run: judge.source.origin.job_run,
        obstacles,
        failures: judged,
        warnings: Vec::new(),
        url: None,
    }
}

/// Of the records that share a test, the worst speaks for it.
fn merge_records(records: Vec<Judged>) -> Vec<Judged> {
    let mut index_of = HashMap::default();
    let mut merged: Vec<Judged> = Vec::new();
    for record in records {
        let index = *index_of.entry(record.id).or_insert(merged.len());
        match merged.get_mut(index) {
            Some(kept) if (record.blocking, record.outcome) > (kept.blocking, kept.outcome) => *kept = record,
            Some(_) => {}
            None => merged.push(record),
        }
    }
    merged
}

/// What is wrong with the run whatever its failures are.
fn run_obstacles(request: &Request, any_failed: bool) -> Vec<String> {
    let options = &request.options;
    let mut obstacles: Vec<_> =
        options.unreadable.iter().map(|it| format!("a report could not be read: {it}")).collect();
    obstacles.extend(
        request.errors.iter().map(|it| format!("something failed outside any test: {}", first_line(it))),
    );
    if request.totals.executed == 0 && !options.allow_empty && obstacles.is_empty() {
        obstacles.push("no tests ran; if that is expected here, add --allow-empty".to_owned());
    }
    if request.totals.failed > 0 && !any_failed {
        obstacles.push("the run counts failures that it does not list".to_owned());
    }
    match options.exit {
        Some(Exit { code: 0, .. }) | None => {}
        Some(Exit { code, .. }) if !any_failed => {
            obstacles
                .push(format!("the runner exited {code}, and no failed test in the reports explains that"));
        }
        Some(Exit { code, ordinary: false }) => {
            obstacles.push(format!("the runner exited {code}, which is not how it says that tests failed"));
        }
        Some(_) => {}
    }
    let exited_well = options.exit.is_some_and(|exit| exit.code == 0) && !any_failed;
    if let Some(sign) = request.stopped_early.as_ref().filter(|_| !exited_well) {
        obstacles
            .push(format!("the runner stopped early, so other failures may be hidden: {}", first_line(sign)));
    }
    obstacles
}

struct Judge<'a> {
    request: &'a Request,
    source: Source,
    known: &'a Knowledge,
    asked: bool,
    policy: &'a Policy,
    now: Time,
}

impl Judge<'_> {
    fn failure(&self, failure: &Failure) -> Judged {
        let test = &failure.test;
        let state = self.known.states.get(&test.id);
        let circumstances = self.circumstances(failure);
        let (blocking, reason, covered_by) = match failure.outcome {
            Outcome::Flaky if self.request.options.fail_on_flaky => {
                (true, "it passed only on retry, and --fail-on-flaky is set".to_owned(), None)
            }
            Outcome::Flaky => (false, "it passed on retry".to_owned(), None),
            _ => match self.cover(failure, state, &circumstances) {
                Ok(cover) => {
                    let reason = format!(
                        "a known failure, leased to {} until {}",
                        cover.owner,
                        cover.expires_at.to_minute()
                    );
                    (false, reason, Some(cover))
                }
                Err(reason) => (true, reason, None),
            },
        };
        let surroundings = &self.known.surroundings;
        let case = Case { source: &self.source, failure, state, circumstances: &circumstances, surroundings };
        let triage = triage::classify(case, self.policy);
        let streak = state.and_then(|state| state.assessment.streak.as_ref());
        let elsewhere = streak.filter(|streak| streak.first_bad.job_run != self.source.origin.job_run);
        let error = failure.evidence().map(|it| [&it.message, &it.error_type, &it.trace, &it.output]);
        Judged {
            id: test.id,
            suite: test.suite.clone(),
            name: test.name.clone(),
            variant: test.variant.clone(),
            outcome: failure.outcome,
            blocking,
            reason,
            covered_by,
            failing_on_trunk_since: elsewhere.map(|streak| streak.first_bad.commit.clone()),
            signature: failure.signatures()[0].id,
            error: error
                .into_iter()
                .flatten()
                .map(|it| first_line(it))
                .find(|it| !it.is_empty())
                .unwrap_or("")
                .to_owned(),
            label: triage.label,
            confidence: triage.confidence,
            action_confidence: triage.action_confidence,
            evidence: triage.evidence,
            owner: triage.owner,
            next_action: triage.next_action,
        }
    }

    /// If this failure is not scored yet, it is taken to continue the streak of the one before.
    fn circumstances(&self, failure: &Failure) -> Circumstances {
        let own = failure.failed_attempts();
        match self.known.latest.get(&failure.test.id) {
            Some((job_run, scored)) if *job_run == self.source.origin.job_run => {
                Circumstances { failed_in_a_row: scored.failed_in_a_row.max(own), ..scored.clone() }
            }
            earlier => {
                let before = earlier.map_or(0, |(_, earlier)| earlier.failed_in_a_row);
                Circumstances { failed_in_a_row: before + own, ..Circumstances::default() }
            }
        }
    }

    /// The lease that excuses a failure, or why none does.
    fn cover(
        &self,
        failure: &Failure,
        state: Option<&TestState>,
        circumstances: &Circumstances,
    ) -> Result<Cover, String> {
        if !self.asked {
            return Err("nothing is excused without an answer from the server".to_owned());
        }
        let Some((state, lease)) = state.and_then(|state| Some((state, state.lease.as_ref()?))) else {
            return Err("it is not quarantined".to_owned());
        };
        let cover = self.active(lease)?;
        let rules = &self.policy.rules;
        let unpinned: Vec<_> =
            failure.signatures().into_iter().filter(|it| !lease.pins(it.id, self.now)).collect();
        if unpinned.is_empty() {
            return Ok(cover);
        }
        for signature in unpinned {
            if lease.pending.contains(&signature.id) {
                return Err(
                    "this error is proven flaky, but adding it to the lease awaits approval".to_owned()
                );
            }
            if !lease.signatures.contains(&signature.id) {
                return Err("it is quarantined, but this is not an error that its lease covers".to_owned());
            }
            self.check_proof(state, signature.id)?;
        }
        if failure.is_outage(&self.request.run, self.request.totals, rules) {
            return Err(format!(
                "{} tests failed this way together, which is an outage",
                failure.spread.same_cause.tests
            ));
        }
        self.check_plausible(&state.assessment, circumstances.failed_in_a_row).map(|()| cover)
    }

    fn active(&self, lease: &Lease) -> Result<Cover, String> {
        match (lease.status_at(self.now), &lease.owner, lease.expires_at) {
            (Status::Active, Some(owner), Some(expires_at)) => Ok(Cover { owner: owner.clone(), expires_at }),
            (Status::Expired, _, Some(expiry)) => Err(format!("its lease expired at {}", expiry.to_minute())),
            (Status::Proposed, ..) => Err("its quarantine is proposed, and awaits approval".to_owned()),
            (Status::Rejected, ..) => Err("it was rejected, and should no longer run".to_owned()),
            _ => Err("it is not quarantined".to_owned()),
        }
    }

    fn check_proof(&self, state: &TestState, signature: SignatureId) -> Result<(), String> {
        let (run, rules) = (&self.source.origin, &self.policy.rules);
        let Some(record) = state.record_of(signature).filter(|it| it.is_proven_without(run, rules)) else {
            return Err("the proof that this error is flaky rests on this very change".to_owned());
        };
        // A commit that passed and has only failed since may be a date or a dependency that moved.
        let streak = state.assessment.streak.as_ref().filter(|streak| streak.executions > 1);
        let is_in_streak = |it: &Origin| streak.is_some_and(|streak| streak.holds(it));
        if !record.is_proven_by(|it| !it.is_own(run) && !is_in_streak(it), rules) {
            return Err("it has not passed on trunk since this error first seemed flaky".to_owned());
        }
        Ok(())
    }

    fn check_plausible(&self, assessment: &Assessment, in_a_row: u32) -> Result<(), String> {
        let is_plausible = |attempts| assessment.explains(attempts, &self.policy.rules);
        match &assessment.streak {
            Some(streak) if assessment.health == Health::Broken || !is_plausible(streak.attempts) => {
                Err(format!(
                    "it has failed every time on trunk since {}, which its flakiness does not explain",
                    short_commit(&streak.first_bad.commit)
                ))
            }
            _ if !is_plausible(in_a_row) => {
                Err(format!("it failed {in_a_row} attempts in a row, which its flakiness does not explain"))
            }
            _ => Ok(()),
        }
    }

    /// Why covered failures may not be the whole story.
    fn doubts(&self) -> Vec<String> {
        let mut doubts = Vec::new();
        if !self.known.fresh {
            doubts.push(
                "the server is over a minute behind, so its leases cannot be trusted; try again".to_owned(),
            );
        }
        let (options, executed) = (&self.request.options, self.request.totals.executed);
        let advice = "if the runner does not stop at the first failure, add --ran-all, or list the tests with --expect FILE";
        match (&options.missing, steady_count(&self.known.job_history)) {
            (Some(missing), _) => doubts.extend(missing.first().map(|first| {
                format!("{} of the tests that --expect lists did not run, such as {first}", missing.len())
            })),
            _ if options.ran_all => {}
            (None, Some(usual)) if executed >= usual => {}
            (None, Some(usual)) => {
                doubts.push(format!("this job ran {executed} tests where it usually runs {usual}; {advice}"))
            }
            (None, None) => {
                doubts.push(format!("this job has no steady number of tests to show that all ran; {advice}"))
            }
        }
        doubts
    }
}

/// How many tests a job steadily runs. Only green runs are sure to be whole, so they are preferred.
fn steady_count(history: &[Totals]) -> Option<u32> {
    // Red runs that all stop at the same test look steady too.
    let last_whole = history.iter().find(|totals| totals.failed == 0).map_or(0, |totals| totals.executed);
    let history = &history[..history.len().min(RECENT_UPLOADS)];
    let any_green = history.iter().any(|totals| totals.failed == 0);
    let counts =
        history.iter().filter(|totals| totals.failed == 0 || !any_green).map(|totals| totals.executed);
    let (fewest, most) = (counts.clone().take(5).min()?, counts.take(5).max()?);
    let is_enough = history.len() >= if any_green { 2 } else { 5 };
    (is_enough && u64::from(fewest) * 10 >= u64::from(most) * 9).then_some(most.max(last_whole))
}

fn first_line(text: &str) -> &str {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("");
    &line[..line.floor_char_boundary(300)]
}
