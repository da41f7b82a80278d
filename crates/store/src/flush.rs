//! What a scorer writes for the messages that it has just folded.

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::batch::Batch;
use flakeline_core::event::{Circumstances, Finding};
use flakeline_core::failure::Failure;
use flakeline_core::id::{JobRunId, RosterId, SignatureId, TestId, UploadId};
use flakeline_core::lease::command::{Action, Command};
use flakeline_core::ledger::{Mark, Posting};
use flakeline_core::roster::Roster;
use flakeline_core::shard::{Moment, Recorded, Versioned};
use flakeline_core::test::{TestInfo, TestState};
use flakeline_core::time::Time;
use flakeline_core::transition::Transition;
use flakeline_core::upload::{Outcome, Run};
use serde::Serialize;

use crate::columns::{Json, OriginColumn, origin_column};
use crate::{Result, Store};

/// Set in the catalogue version of details from trunk, so that no change overwrites them.
const FROM_TRUNK: u64 = 1 << 62;

#[derive(Row, Serialize)]
struct ResultRow {
    repo: Text,
    shard: u8,
    at: Time,
    upload: UploadId,
    part: u32,
    job_run: JobRunId,
    origin: OriginColumn,
    roster: RosterId,
    idle: RosterId,
    durations: Vec<u32>,
    failed: Vec<TestId>,
    flaky: Vec<TestId>,
    marks: Json<Vec<Mark>>,
    log_partition: u8,
    position: u64,
    stamp: Time,
}

#[derive(Row, Serialize)]
struct RosterRow {
    repo: Text,
    shard: u8,
    roster: RosterId,
    tests: Vec<TestId>,
    stamp: Time,
}

#[derive(Row, Serialize)]
struct CatalogueRow {
    repo: Text,
    suite: Text,
    name: Text,
    variant: Text,
    test: TestId,
    file: Text,
    line: u32,
    owner: Text,
    tags: Vec<Text>,
    renamed: bool,
    version: u64,
    stamp: Time,
}

#[derive(Row, Serialize)]
struct UploadRow {
    repo: Text,
    at: Time,
    upload: UploadId,
    job_run: JobRunId,
    origin: OriginColumn,
    slice: Text,
    variant: Text,
    executed: u32,
    failed: u32,
    duration_ms: i64,
    errors: Vec<String>,
    stopped_early: String,
    details: Json<Run>,
    stamp: Time,
}

#[derive(Row, Serialize)]
struct FailureRow {
    repo: Text,
    test: TestId,
    at: Time,
    upload: UploadId,
    part: u32,
    record: u32,
    job_run: JobRunId,
    origin: OriginColumn,
    outcome: &'static str,
    signatures: Vec<SignatureId>,
    cause: SignatureId,
    outage: bool,
    circumstances: Json<Circumstances>,
    details: Json<Failure>,
    position: u64,
    stamp: Time,
}

#[derive(Row, Serialize)]
struct TransitionRow {
    repo: Text,
    test: TestId,
    sequence: u32,
    kind: &'static str,
    at: Time,
    command: u64,
    details: Json<Transition>,
}

#[derive(Row, Serialize)]
struct StateRow {
    repo: Text,
    shard: u8,
    test: TestId,
    position: u64,
    health: &'static str,
    pass_rate: f64,
    red_runs: u32,
    rerun_seconds: u32,
    proven: Vec<SignatureId>,
    gone: bool,
    status: &'static str,
    lease_owner: Text,
    expires_at: Time,
    due_at: Time,
    state: Json<TestState>,
}

/// Rows that wait to be written together.
#[derive(Default)]
pub struct Flush {
    results: Vec<ResultRow>,
    rosters: Vec<RosterRow>,
    catalogue: Vec<CatalogueRow>,
    uploads: Vec<UploadRow>,
    failures: Vec<FailureRow>,
    transitions: Vec<TransitionRow>,
    states: Vec<StateRow>,
}

impl Flush {
    pub fn add_batch(&mut self, batch: &Batch, moment: Moment, recorded: &Recorded) {
        let Recorded { posting, listed, findings } = recorded;
        let (origin, listing) = (&posting.origin, &listed.listing);
        let tests_that = |outcome| {
            posting.marks.iter().filter(|mark| mark.outcome == outcome).map(|mark| mark.test).collect()
        };
        self.results.push(ResultRow {
            repo: batch.run.repo.clone(),
            shard: batch.shard,
            at: origin.at,
            upload: batch.upload,
            part: batch.part,
            job_run: origin.job_run,
            origin: origin_column(origin),
            roster: listing.executed.id,
            idle: listing.idle.id,
            durations: posting.durations.clone(),
            failed: tests_that(Outcome::Failed),
            flaky: tests_that(Outcome::Flaky),
            marks: Json(posting.marks.clone()),
            log_partition: batch.partition() as u8,
            position: moment.position,
            stamp: moment.stamp,
        });
        if listed.fresh {
            self.add_roster(batch, &listing.executed, moment.stamp);
            self.add_roster(batch, &listing.idle, moment.stamp);
        }
        let version = origin.at.0.unsigned_abs() | if origin.is_trunk() { FROM_TRUNK } else { 0 };
        listed.changed.iter().for_each(|test| self.add_test(test.clone(), false, version, moment.stamp));
        if batch.part == 0 {
            self.add_upload(batch, posting, moment);
        }
        let outages: foldhash::HashSet<_> =
            posting.marks.iter().filter(|mark| mark.outage).map(|mark| mark.test).collect();
        for finding in findings {
            self.add_failures(finding, posting, moment, outages.contains(&finding.state.test.id));
            self.add_transitions(finding);
        }
    }

    pub fn add_command(&mut self, command: &Command, moment: Moment, findings: &[Finding]) {
        findings.iter().for_each(|finding| self.add_transitions(finding));
        if command.action == Action::Rename {
            self.add_test(
                command.test.clone(),
                true,
                moment.stamp.0.unsigned_abs() | FROM_TRUNK,
                moment.stamp,
            );
        }
    }

    fn add_test(&mut self, test: TestInfo, renamed: bool, version: u64, stamp: Time) {
        self.catalogue.push(CatalogueRow {
            repo: test.repo,
            suite: test.suite,
            name: test.name,
            variant: test.variant.unwrap_or_default(),
            test: test.id,
            file: test.file.unwrap_or_default(),
            line: test.line.unwrap_or_default(),
            owner: test.owner.unwrap_or_default(),
            tags: test.tags,
            renamed,
            version,
            stamp,
        });
    }

    fn add_transitions(&mut self, finding: &Finding) {
        self.transitions.extend(finding.transitions.iter().map(|transition| TransitionRow {
            repo: finding.state.test.repo.clone(),
            test: transition.test,
            sequence: transition.sequence,
            kind: transition.kind.name(),
            at: transition.at,
            command: transition.command.map_or(0, |command| command.0),
            details: Json(transition.clone()),
        }));
    }

    pub fn add_state(&mut self, Versioned { position, state }: &Versioned) {
        let (assessment, lease) = (&state.assessment, state.lease.as_ref());
        self.states.push(StateRow {
            repo: state.test.repo.clone(),
            shard: state.test.shard(),
            test: state.test.id,
            position: *position,
            health: assessment.health.name(),
            pass_rate: assessment.recent.pass_rate(),
            red_runs: assessment.cost.red_runs,
            rerun_seconds: assessment.cost.rerun_seconds,
            proven: state.proven().map(|record| record.signature.id).collect(),
            gone: state.gone,
            status: lease.map_or("", |lease| lease.status.name()),
            lease_owner: lease.and_then(|lease| lease.owner.clone()).unwrap_or_default(),
            expires_at: lease.and_then(|lease| lease.expires_at).unwrap_or_default(),
            due_at: state.due_at().unwrap_or_default(),
            state: Json(state.clone()),
        });
    }

    fn add_roster(&mut self, batch: &Batch, roster: &Roster, stamp: Time) {
        self.rosters.extend((!roster.tests.is_empty()).then(|| RosterRow {
            repo: batch.run.repo.clone(),
            shard: batch.shard,
            roster: roster.id,
            tests: roster.tests.clone(),
            stamp,
        }));
    }

    fn add_upload(&mut self, batch: &Batch, posting: &Posting, moment: Moment) {
        self.uploads.push(UploadRow {
            repo: batch.run.repo.clone(),
            at: batch.run.at,
            upload: batch.upload,
            job_run: posting.origin.job_run,
            origin: origin_column(&posting.origin),
            slice: batch.run.shard.clone().unwrap_or_default(),
            variant: batch.run.variant.clone().unwrap_or_default(),
            executed: batch.totals.executed,
            failed: batch.totals.failed,
            duration_ms: batch.totals.duration_ms,
            errors: batch.errors.clone(),
            stopped_early: batch.stopped_early.clone().unwrap_or_default(),
            details: Json(batch.run.clone()),
            stamp: moment.stamp,
        });
    }

    fn add_failures(&mut self, finding: &Finding, posting: &Posting, moment: Moment, outage: bool) {
        self.failures.extend((0..).zip(&finding.failures).map(|(record, failure)| {
            let signatures = failure.signatures();
            FailureRow {
                repo: failure.test.repo.clone(),
                test: failure.test.id,
                at: posting.origin.at,
                upload: posting.upload,
                part: posting.part,
                record,
                job_run: posting.origin.job_run,
                origin: origin_column(&posting.origin),
                outcome: failure.outcome.name(),
                signatures: signatures.iter().map(|signature| signature.id).collect(),
                cause: signatures[0].cause,
                outage,
                circumstances: Json(finding.circumstances.clone()),
                details: Json(failure.clone()),
                position: moment.position,
                stamp: moment.stamp,
            }
        }));
    }
}

impl Store {
    /// Writes all but the states. A replay writes the same rows again.
    pub async fn write_facts(&self, flush: &Flush) -> Result<()> {
        let store = self.unchecked();
        tokio::try_join!(
            store.insert_rows("results", &flush.results),
            store.insert_rows("rosters", &flush.rosters),
            store.insert_rows("catalogue", &flush.catalogue),
            store.insert_rows("uploads", &flush.uploads),
            store.insert_rows("failures", &flush.failures),
            store.insert_rows("transitions", &flush.transitions),
        )?;
        Ok(())
    }

    /// A replay passes over a test whose state is stored, so this comes after all else about the test.
    pub async fn write_states(&self, flush: &Flush) -> Result<()> {
        self.insert_rows("states", &flush.states).await
    }
}
