//! Keeps one comment on each pull request that has had a failure.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use flakeline_core::Text;
use flakeline_core::event::TriageEvent;
use flakeline_core::id::hash_parts;
use flakeline_core::job_run::{self, Leg};
use flakeline_core::origin::Place;
use flakeline_core::time::{DAY, Time};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::client::{Client, Repo};
use super::comment_text::{self, MARKER};
use crate::destination::{Destination, Draft};
use crate::lane::{Courier, Opened, Queue, report, to_json};
use crate::outside::{doubt_left, real_time};
use crate::trouble::Trouble;

const PAGE: usize = 5000;
/// A green re-run and the gate's answer make no event, so a pull request is looked at this often.
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// Until it has been quiet for so long.
const FOLLOW_FOR: Duration = DAY.saturating_mul(14);
const PRS_PER_QUERY: usize = 2000;

pub struct Comments(pub Arc<Client>);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Note {
    comment: Option<u64>,
    /// Hashes of the uploads and answers that it was last written from, and of its text.
    sources: u64,
    text: u64,
    active_at: Time,
    creating_since: Option<Time>,
}

#[derive(Deserialize)]
struct Comment {
    id: u64,
    body: String,
}

impl Destination for Comments {
    fn name(&self) -> Text {
        Text::new_static("github_comments")
    }

    fn drafts(&self, events: &[&TriageEvent]) -> Vec<(usize, Draft)> {
        let mut seen = BTreeSet::new();
        let mut draft = |event: &TriageEvent| {
            let (origin, repo) = (&event.source.as_ref()?.origin, &event.state.test.repo);
            let pr: u64 = origin.pr.as_ref()?.parse().ok()?;
            let is_wanted = origin.place == Place::Change
                && event.transition.is_none()
                && self.0.settings.github.covers(repo);
            (is_wanted && seen.insert(origin.job_run)).then(|| Draft {
                id: event.id,
                lane: repo.clone(),
                payload: to_json(&pr),
            })
        };
        events.iter().enumerate().filter_map(|(index, event)| Some((index, draft(event)?))).collect()
    }

    fn courier(self: Arc<Self>) -> Box<dyn Courier> {
        Box::new(self)
    }

    fn follows_repositories(&self) -> bool {
        true
    }
}

#[async_trait]
impl Courier for Arc<Comments> {
    async fn round(&mut self, queue: &Queue) -> Result<Option<Duration>, Trouble> {
        let (store, repo, now) =
            (&queue.context.store, self.0.repo(&queue.lane.name), queue.context.clock.now());
        let waiting: Vec<Opened<u64>> = queue.waiting(PAGE).await?;
        let mut notes: BTreeMap<String, Note> = queue.notes(None).await?.into_iter().collect();
        for pr in &waiting {
            let note = notes.entry(pr.to_string()).or_default();
            (note.active_at, note.sources) = (now, 0);
        }
        notes.retain(|_, note| now.since(note.active_at) < FOLLOW_FOR);
        for prs in notes.keys().map(String::as_str).collect::<Vec<_>>().chunks(PRS_PER_QUERY) {
            let legs = store.legs(repo.name, prs, now - FOLLOW_FOR).await?;
            let current: Vec<_> = legs.iter().map(|(pr, legs)| (pr, job_run::current(legs))).collect();
            let job_runs: Vec<_> = current.iter().flat_map(|(_, legs)| legs).map(|leg| leg.job_run).collect();
            let gated = store.gated_at(repo.name, &job_runs).await?;
            for (pr, legs) in current {
                let source =
                    |leg: &&Leg| leg.upload.0 ^ gated.get(&leg.job_run).map_or(0, |at| at.0.unsigned_abs());
                let (sources, known) =
                    (legs.iter().map(source).fold(1, u64::wrapping_add), &notes[pr.as_str()]);
                if sources == known.sources {
                    continue;
                }
                let mut note = Note { active_at: now, ..known.clone() };
                match keep(queue, repo, pr, &legs, &mut note).await {
                    Ok(None) => {}
                    Ok(doubt) => return Ok(doubt),
                    Err(refusal @ Trouble::Refused(_)) => {
                        report(&queue.lane.destination, &queue.lane.name, &refusal)
                    }
                    Err(trouble) => return Err(trouble),
                }
                queue.write_note(pr, &Note { sources, creating_since: None, ..note }).await?;
            }
        }
        queue.delivered(waiting.iter().map(|it| &it.letter).collect()).await?;
        // A repository that has gone quiet is looked at less and less often.
        let quiet_for = notes.values().map(|note| now.since(note.active_at)).min();
        Ok(quiet_for.map(|quiet_for| (quiet_for / 60).clamp(LOOK_EVERY, LOOK_EVERY * 12)))
    }
}

/// Returns how long to wait, if an earlier write may yet show.
async fn keep(
    queue: &Queue,
    repo: Repo<'_>,
    pr: &str,
    legs: &[&Leg],
    note: &mut Note,
) -> Result<Option<Duration>, Trouble> {
    let mut runs = Vec::new();
    for id in legs.iter().map(|leg| leg.job_run).collect::<BTreeSet<_>>() {
        let Some(mut run) = queue.context.store.job_run(id).await? else { continue };
        run.failures.retain(|failure| legs.iter().any(|leg| leg.upload == failure.upload));
        runs.push(run);
    }
    let body = comment_text::body(&legs[0].commit, &runs, &queue.context.settings.http);
    let (text, body, path) =
        (hash_parts(&[body.as_bytes()]), json!({"body": body}), format!("/issues/{pr}/comments"));
    if text == note.text {
        return Ok(None);
    }
    if note.comment.is_none() {
        let comments: Vec<Comment> = repo.list(&path, &[]).await?.unwrap_or_default();
        note.comment =
            comments.iter().find(|comment| comment.body.starts_with(MARKER)).map(|comment| comment.id);
        if let Some(doubt) = note.creating_since.and_then(doubt_left).filter(|_| note.comment.is_none()) {
            return Ok(Some(doubt));
        }
    }
    if let Some(id) = note.comment {
        note.comment = repo.patch(queue, &format!("/issues/comments/{id}"), &body).await?.map(|_| id);
    }
    if note.comment.is_none() && comment_text::has_news(&runs) {
        let begin =
            async { queue.write_note(pr, &Note { creating_since: Some(real_time()), ..note.clone() }).await };
        let created = repo.write(queue, (Method::POST, &path), &body, begin).await?;
        note.comment =
            created.ok_or_else(|| Trouble::Refused(format!("GitHub has no pull request {pr}")))?["id"]
                .as_u64();
    }
    note.text = text;
    Ok(None)
}
