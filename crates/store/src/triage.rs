//! Triage events, and people's feedback on them.

use clickhouse::Row;
use flakeline_core::Text;
use flakeline_core::api::{Feedback, FeedbackReport, Opinion, PastTriage};
use flakeline_core::event::TriageEvent;
use flakeline_core::id::{EventId, JobRunId, TestId};
use flakeline_core::test::TestInfo;
use flakeline_core::time::Time;
use flakeline_core::triage::Triage;
use serde::{Deserialize, Serialize};

use crate::columns::{Json, given};
use crate::{Result, Store};

#[derive(Row, Serialize, Deserialize)]
struct TriageRow {
    repo: Text,
    test: TestId,
    id: EventId,
    at: Time,
    about: Text,
    job_run: JobRunId,
    run: Text,
    label: Text,
    confidence: u8,
    details: Json<Triage>,
    stamp: Time,
    classified_at: Time,
    seniority: u64,
}

impl From<TriageRow> for PastTriage {
    fn from(row: TriageRow) -> Self {
        let job_run = (row.job_run != JobRunId::default()).then_some(row.job_run);
        PastTriage {
            id: row.id,
            at: row.at,
            about: row.about,
            job_run,
            run: given(row.run),
            triage: row.details.0,
        }
    }
}

#[derive(Row, Serialize)]
struct FeedbackRow {
    repo: Text,
    event: EventId,
    given_by: Text,
    test: TestId,
    opinion: &'static str,
    label: Text,
    right_label: &'static str,
    note: String,
    classified_at: Time,
    stamp: Time,
}

impl Store {
    /// Each event comes with the stamp of the message that caused it.
    pub async fn write_triage(&self, events: &[(Time, TriageEvent)], now: Time) -> Result<()> {
        let row = |(stamp, event): &(Time, TriageEvent)| {
            let origin = event.source.as_ref().map(|source| &source.origin);
            TriageRow {
                repo: event.state.test.repo.clone(),
                test: event.state.test.id,
                id: event.id,
                at: event.at,
                about: event
                    .transition
                    .as_ref()
                    .map_or("failure", |transition| transition.kind.name())
                    .into(),
                job_run: origin.map(|origin| origin.job_run).unwrap_or_default(),
                run: origin.map(|origin| origin.run.clone()).unwrap_or_default(),
                label: event.triage.label.name().into(),
                confidence: event.triage.confidence,
                details: Json(event.triage.clone()),
                stamp: *stamp,
                classified_at: now,
                seniority: u64::MAX - now.0.unsigned_abs(),
            }
        };
        self.insert_rows("triage", &events.iter().map(row).collect::<Vec<_>>()).await
    }

    /// A test's triage events, newest first.
    pub async fn triage_of(&self, test: &TestInfo, limit: usize) -> Result<Vec<PastTriage>> {
        Ok(self.triage_rows(test, None, limit).await?.into_iter().map(PastTriage::from).collect())
    }

    async fn triage_rows(
        &self,
        test: &TestInfo,
        event: Option<EventId>,
        limit: usize,
    ) -> Result<Vec<TriageRow>> {
        let query = "
            SELECT * FROM triage FINAL
            WHERE repo = {repo:String} AND test = {test:UInt64} AND {id:UInt64} IN (0, id)
            ORDER BY at DESC, id LIMIT {limit:UInt32}";
        let query = self.about(test, query).param("id", event.unwrap_or_default().0).param("limit", limit);
        Ok(query.fetch_all().await?)
    }

    /// Returns the event that the feedback is about, or none, and stores nothing, if there is no such event.
    pub async fn write_feedback(
        &self,
        test: &TestInfo,
        feedback: &Feedback,
        by: Text,
        now: Time,
    ) -> Result<Option<PastTriage>> {
        let Some(event) = self.triage_rows(test, feedback.event, 1).await?.pop() else { return Ok(None) };
        let row = FeedbackRow {
            repo: test.repo.clone(),
            event: event.id,
            given_by: by,
            test: test.id,
            opinion: feedback.opinion.name(),
            label: event.label.clone(),
            right_label: feedback.label.map_or("", |label| label.name()),
            note: feedback.note.clone().unwrap_or_default(),
            classified_at: event.classified_at,
            stamp: now,
        };
        self.insert_rows("feedback", &[row]).await?;
        Ok(Some(event.into()))
    }

    /// Over these repositories, or all.
    pub async fn feedback_report(&self, repos: Option<&[Text]>) -> Result<FeedbackReport> {
        let ask = |select: &str, rest: &str| {
            let query = format!("{select} WHERE ({{all:Bool}} OR repo IN {{repos:Array(String)}}) {rest}");
            self.query(&query).param("all", repos.is_none()).param("repos", repos.unwrap_or_default())
        };
        let opinions =
            ask("SELECT toString(opinion), uniqExact(event) FROM feedback FINAL", "GROUP BY opinion");
        let judged = ask(
            "SELECT count(), medianExact(waited) FROM (
                SELECT min(dateDiff('millisecond', classified_at, stamp)) / 1000 AS waited FROM feedback FINAL",
            "GROUP BY event)",
        );
        let classified = ask(
            "SELECT count(), toFloat64(median(dateDiff('millisecond', stamp, classified_at)) / 1000) FROM triage",
            "AND about = 'failure'",
        );
        let (opinions, judged, classified) = tokio::try_join!(
            opinions.fetch_all::<(String, u64)>(),
            judged.fetch_one::<(u64, f64)>(),
            classified.fetch_one::<(u64, f64)>(),
        )?;
        let wrong = opinions.iter().find(|(name, _)| name == Opinion::WrongLabel.name()).map_or(0, |it| it.1);
        Ok(FeedbackReport {
            wrong_label_rate: (judged.0 > 0).then(|| wrong as f64 / judged.0 as f64),
            seconds_to_classify: (classified.0 > 0).then_some(classified.1),
            seconds_to_feedback: (judged.0 > 0).then_some(judged.1),
            opinions: opinions.into_iter().map(|(name, events)| (name.into(), events)).collect(),
        })
    }
}
