//! Keeps one repository's issues in step with its tests.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use flakeline_core::Text;
use flakeline_core::event::TriageEvent;
use flakeline_core::health::Health;
use flakeline_core::issue::{self, Filing, Limits, Member, Step, Tracked};
use flakeline_core::signature::own_files;
use flakeline_core::test::TestInfo;
use flakeline_core::time::{DAY, HOUR, Time};
use flakeline_core::upload::Outcome;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::{Client, Repo};
use super::commits;
use super::issue_text::{self, Findings};
use super::tracker::{Issue, Tracker};
use crate::destination::{Destination, Draft};
use crate::lane::{Courier, Opened, Queue, report, to_json};
use crate::outside::{doubt_left, real_time};
use crate::trouble::Trouble;

const PAGE: usize = 5000;
/// Counts and commits change with no event, and GitHub allows few writes, so they are brought up to date this often.
const REFRESH_EVERY: Duration = HOUR.saturating_mul(6);
/// An event is published just before its state is stored.
const STATE_PATIENCE: Duration = Duration::from_secs(60);
const EXECUTIONS_READ: usize = 100;

pub struct Issues(pub Arc<Client>);

#[derive(Serialize, Deserialize)]
struct Mention {
    test: TestInfo,
    /// How many transitions the test had had.
    transitions: u32,
    /// A transition, rather than one more failure.
    is_change: bool,
}

/// What is remembered of a group. Its first fields are those of a [`Filing`].
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Note {
    number: Option<u64>,
    url: Option<String>,
    open: bool,
    why_not: Option<String>,
    base: String,
    /// Those that were unhealthy when last looked at.
    tests: Vec<TestInfo>,
    closed_by_rules: bool,
    looked_at: Time,
    /// Set before an issue is created, and a workflow dispatched, so that a crash repeats neither.
    creating_since: Option<Time>,
    dispatching_since: Option<Time>,
    owes_dispatch: bool,
}

impl Note {
    fn file(&mut self, Filing { number, url, open, why_not }: Filing) {
        (self.number, self.url, self.open, self.why_not) = (number, url, open, why_not);
    }
}

impl Destination for Issues {
    fn name(&self) -> Text {
        Text::new_static(issue::SUBJECT)
    }

    fn drafts(&self, events: &[&TriageEvent]) -> Vec<(usize, Draft)> {
        let mut seen = BTreeSet::new();
        let mut draft = |event: &TriageEvent| {
            let (state, is_change) = (&event.state, event.transition.is_some());
            let on_trunk = event.source.as_ref().is_some_and(|source| source.origin.is_trunk());
            let adds_up = on_trunk && matches!(state.assessment.health, Health::Flaky | Health::Broken);
            let is_wanted = self.0.settings.github.covers(&state.test.repo)
                && (is_change || adds_up && seen.insert(state.test.id));
            let mention = || Mention { test: state.test.clone(), transitions: state.transitions, is_change };
            is_wanted.then(|| Draft {
                id: event.id,
                lane: state.test.repo.clone(),
                payload: to_json(&mention()),
            })
        };
        events.iter().enumerate().filter_map(|(index, event)| Some((index, draft(event)?))).collect()
    }

    fn courier(self: Arc<Self>) -> Box<dyn Courier> {
        Box::new(Keeper { client: Arc::clone(&self.0), tracker: Tracker::default() })
    }

    fn follows_repositories(&self) -> bool {
        true
    }
}

struct Keeper {
    client: Arc<Client>,
    tracker: Tracker,
}

struct Group {
    key: String,
    note: Note,
    members: Vec<Member>,
    /// Whether an open issue's text is to be rewritten.
    is_stale: bool,
}

#[async_trait]
impl Courier for Keeper {
    async fn round(&mut self, queue: &Queue) -> Result<Option<Duration>, Trouble> {
        let waiting: Vec<Opened<Mention>> = queue.waiting(PAGE).await?;
        let Some(mut groups) = gather(queue, &waiting).await? else { return Ok(Some(Duration::ZERO)) };
        let client = Arc::clone(&self.client);
        let repo = client.repo(&queue.lane.name);
        if !groups.is_empty() {
            self.tracker.refresh(repo).await?;
        }
        // Those that close make room, and then the worst take it.
        groups.sort_by_cached_key(|group| {
            (!group.members.is_empty(), Reverse(issue::severity(&group.members)))
        });
        let mut changed = Vec::new();
        for mut group in groups {
            let before = group.note.clone();
            match self.keep(queue, repo, &mut group).await {
                Ok(None) => {}
                Ok(Some(doubt)) => return Ok(Some(doubt)),
                Err(refusal @ Trouble::Refused(_)) => {
                    report(&queue.lane.destination, &queue.lane.name, &refusal);
                    group.note.why_not = Some(refusal.to_string());
                }
                Err(trouble) => return Err(trouble),
            }
            changed.extend((group.note != before).then(|| (group.key, to_json(&group.note))));
        }
        queue.write_notes(&changed).await?;
        queue.delivered(waiting.iter().map(|it| &it.letter).collect()).await?;
        Ok(Some(if waiting.len() == PAGE { Duration::ZERO } else { HOUR }))
    }
}

/// The groups that may need a step. None while the store is behind the letters.
async fn gather(queue: &Queue, waiting: &[Opened<Mention>]) -> Result<Option<Vec<Group>>, Trouble> {
    let (context, github) = (&queue.context, &queue.context.settings.github);
    let (now, mut notes) =
        (context.clock.now(), queue.notes::<Note>(None).await?.into_iter().collect::<BTreeMap<_, _>>());
    let is_old = |note: &Note| !note.tests.is_empty() && now.since(note.looked_at) >= REFRESH_EVERY;
    let mut stale: BTreeMap<_, _> =
        notes.iter().filter(|(_, note)| is_old(note)).map(|(key, _)| (key.clone(), true)).collect();
    for mention in waiting {
        let base = github.base_name(&mention.test);
        let key = issue::key(&base);
        let note = notes.entry(key.clone()).or_insert_with(|| Note { base, ..Note::default() });
        note.tests.retain(|test| test.id != mention.test.id);
        note.tests.push(mention.test.clone());
        *stale.entry(key).or_default() |= mention.is_change;
    }
    let may_make_room = stale.values().any(|&is_stale| is_stale);
    notes.retain(|key, note| {
        stale.contains_key(key) || note.owes_dispatch || may_make_room && note.why_not.is_some()
    });

    let tests: Vec<_> = notes.values().flat_map(|note| &note.tests).collect();
    let (mut states, counts) = tokio::try_join!(
        context.store.states(&tests),
        context.store.failure_counts(&tests, now - DAY * github.noise_days)
    )?;
    let is_ahead =
        |it: &Opened<Mention>| states.get(&it.test.id).is_none_or(|state| state.transitions < it.transitions);
    if waiting.iter().any(|it| is_ahead(it) && real_time().since(it.letter.queued_at) < STATE_PATIENCE) {
        return Ok(None);
    }
    let group = |(key, note): (String, Note)| {
        let member = |test: &TestInfo| {
            Some(Member {
                state: states.remove(&test.id)?,
                failing: counts.get(&test.id).copied().unwrap_or_default(),
            })
        };
        let mut members: Vec<_> = note.tests.iter().filter_map(member).filter(Member::is_unhealthy).collect();
        members
            .sort_by_cached_key(|it| (Reverse(issue::severity(std::slice::from_ref(it))), it.state.test.id));
        Group { is_stale: stale.get(&key) == Some(&true), key, note, members }
    };
    Ok(Some(notes.into_iter().map(group).collect()))
}

impl Keeper {
    /// Returns how long to wait, if an earlier write may yet show.
    async fn keep(
        &mut self,
        queue: &Queue,
        repo: Repo<'_>,
        group: &mut Group,
    ) -> Result<Option<Duration>, Trouble> {
        let (github, title) = (&queue.context.settings.github, issue::title(&group.note.base));
        let mut found = self.tracker.find(repo, group.note.number, &group.key, &title).await?;
        if let Some(doubt) = group.note.creating_since.and_then(doubt_left).filter(|_| found.is_none()) {
            return Ok(Some(doubt));
        }
        let tracked =
            found.as_ref().map_or(Tracked::Absent, |issue| issue.tracked(group.note.closed_by_rules));
        let limits = Limits {
            noise_floor: github.noise_floor,
            noise_days: github.noise_days,
            max_open: github.max_open_issues,
        };
        let (step, mut why_not) = (issue::step(&group.members, tracked, self.tracker.open(), &limits), None);
        // What a person wrote is theirs.
        let own_body =
            found.as_ref().filter(|issue| issue.is_ours(&group.key)).and_then(|issue| issue.body.clone());
        let change = match (&step, own_body) {
            (Step::Withhold(why), _) => {
                why_not = Some(why.clone());
                None
            }
            (Step::Close, body) if body.is_some() || group.note.open => {
                group.note.closed_by_rules = true;
                queue.write_note(&group.key, &group.note).await?;
                let mut change = json!({"state": "closed", "state_reason": "completed"});
                body.inspect(|body| change["body"] = issue_text::closing_body(&group.key, body).into());
                Some(change)
            }
            (Step::Update, Some(old)) if group.is_stale => Some(describe(queue, repo, group).await?)
                .filter(|new| *new != old)
                .map(|body| json!({"body": body})),
            (Step::Open, None) if found.is_some() => Some(json!({"state": "open"})),
            (Step::Open, Some(_)) => {
                Some(json!({"state": "open", "body": describe(queue, repo, group).await?}))
            }
            (Step::Open, None) => {
                let body = json!({"title": title, "body": describe(queue, repo, group).await?, "labels": ["flaky-test"]});
                group.note.owes_dispatch = github.remediation_workflow.is_some();
                let begin = async {
                    queue
                        .write_note(
                            &group.key,
                            &Note { creating_since: Some(real_time()), ..group.note.clone() },
                        )
                        .await
                };
                let created = repo.write(queue, (Method::POST, "/issues"), &body, begin).await;
                if created.as_ref().is_err_and(Trouble::is_certain) {
                    queue.write_note(&group.key, &group.note).await?;
                }
                found = self.learn(Some(created?.ok_or_else(|| repo.missing())?));
                None
            }
            _ => None,
        };
        if let Some((change, number)) = change.zip(found.as_ref().map(|issue| issue.number)) {
            self.tracker.forget(number);
            found = self.learn(repo.patch(queue, &format!("/issues/{number}"), &change).await?);
        }

        let (note, open) = (&mut group.note, found.as_ref().is_some_and(Issue::is_open));
        note.file(Filing {
            number: found.as_ref().map(|it| it.number),
            url: found.and_then(|it| it.html_url),
            open,
            why_not,
        });
        note.tests = group.members.iter().map(|member| member.state.test.clone()).collect();
        (note.creating_since, note.closed_by_rules) = (None, note.closed_by_rules && !open);
        if group.is_stale || step == Step::Open {
            note.looked_at = queue.context.clock.now();
        }
        dispatch(queue, repo, &group.key, note).await
    }

    fn learn(&mut self, answer: Option<Value>) -> Option<Issue> {
        serde_json::from_value::<Issue>(answer?).ok().inspect(|issue| self.tracker.note(issue.clone()))
    }
}

async fn describe(queue: &Queue, repo: Repo<'_>, group: &Group) -> Result<String, Trouble> {
    let (context, mut findings, mut area) = (&queue.context, Findings::default(), Vec::new());
    let Some(newest) =
        group.members.iter().map(|it| &it.state).max_by_key(|state| state.assessment.last_failed_at)
    else {
        return Ok(String::new());
    };
    let failure = context.store.failures_of(&newest.test, None, 1).await?.pop();
    findings.sample = failure.and_then(|failure| failure.evidence().cloned());
    area.extend(newest.test.file.clone());
    area.extend(findings.sample.iter().flat_map(|evidence| own_files(evidence, &newest.test.suite)));
    let mut failed = context.store.executions(&newest.test, EXECUTIONS_READ).await?;
    failed.retain(|execution| execution.outcome >= Outcome::Flaky);
    for (name, value) in failed.iter().flat_map(|execution| &execution.tags) {
        findings.tags.entry(name.clone()).or_default().insert(value.clone());
    }
    if let Some(last) = failed.iter().map(|execution| &execution.origin).find(|origin| origin.is_trunk()) {
        findings.commits =
            Some((last.commit.clone(), commits::later(repo, &last.commit, &last.branch, &area).await?));
    }
    Ok(issue_text::body(&group.key, &group.members, &findings, &context.settings, context.clock.now()))
}

/// Starts the remediation workflow for a new issue. After a crash, a run that names the issue shows that it was.
async fn dispatch(
    queue: &Queue,
    repo: Repo<'_>,
    key: &str,
    note: &mut Note,
) -> Result<Option<Duration>, Trouble> {
    let settings = &queue.context.settings;
    let owed = settings.github.remediation_workflow.as_ref().filter(|_| note.owes_dispatch && note.open);
    if let (Some(workflow), Some(number), Some(test)) = (owed, note.number, note.tests.first()) {
        let mut is_done = false;
        if let Some(begun_at) = note.dispatching_since {
            let runs: Value =
                repo.get(&format!("/actions/workflows/{workflow}/runs"), &[]).await?.unwrap_or_default();
            let names_it = |run: &Value| {
                run["display_title"].as_str().is_some_and(|it| it.ends_with(&format!("#{number}")))
            };
            is_done = runs["workflow_runs"].as_array().is_some_and(|runs| runs.iter().any(names_it));
            if let Some(doubt) = doubt_left(begun_at).filter(|_| !is_done) {
                return Ok(Some(doubt));
            }
        }
        if !is_done {
            let bundle = settings
                .http
                .link(&format!("/v1/tests/{}/bundle?format=markdown", test.id))
                .unwrap_or_default();
            let inputs = json!({"issue": number.to_string(), "test": test.id, "bundle": bundle});
            let body = json!({"ref": repo.default_branch().await?, "inputs": inputs});
            let begin = async {
                queue.write_note(key, &Note { dispatching_since: Some(real_time()), ..note.clone() }).await
            };
            let path = format!("/actions/workflows/{workflow}/dispatches");
            // A workflow that is missing or wrong must not hold up the issues.
            let problem = match repo.write(queue, (Method::POST, &path), &body, begin).await {
                Ok(answer) => answer
                    .is_none()
                    .then(|| Trouble::Misconfigured(format!("there is no workflow {workflow}"))),
                Err(trouble @ (Trouble::Refused(_) | Trouble::Misconfigured(_))) => Some(trouble),
                Err(trouble) => return Err(trouble),
            };
            problem.inspect(|problem| report(&queue.lane.destination, &queue.lane.name, problem));
        }
        (note.owes_dispatch, note.dispatching_since) = (false, None);
        queue.write_note(key, note).await?;
    }
    note.owes_dispatch = false;
    Ok(None)
}
