//! Each team's weekly digest. Its letter's id comes from the team and the week, so queuing it again does nothing.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use flakeline_core::Text;
use flakeline_core::health::Health;
use flakeline_core::id::{EventId, hash_parts};
use flakeline_core::lease::Status;
use flakeline_core::test::TestState;
use flakeline_core::time::{DAY, Time};
use flakeline_core::words::{count, percent};
use flakeline_settings::Settings;
use serde::{Deserialize, Serialize};

use super::courier::Mail;
use super::message::{Message, link, named, section};
use super::routes;
use crate::destination::Draft;
use crate::lane::to_json;
use crate::text::slack_code;

const WEEK: Duration = DAY.saturating_mul(7);
/// A digest that downtime has delayed for longer is left out.
const LATEST: Duration = DAY;
const SHOWN: usize = 5;

#[derive(Serialize, Deserialize)]
pub struct Digest {
    pub repo: Text,
    pub owner: Option<Text>,
    title: String,
    sections: Vec<Vec<String>>,
}

impl Digest {
    pub fn message(&self) -> Message {
        let title = std::iter::once(section(std::slice::from_ref(&self.title)));
        Message {
            text: self.title.clone(),
            blocks: title.chain(self.sections.iter().map(|lines| section(lines))).collect(),
        }
    }
}

/// The time of this week's digest, while it is fresh.
pub fn due(settings: &Settings, now: Time) -> Option<Time> {
    let first = Time(0) + DAY * 4 + settings.slack.digest.0?;
    let since = Duration::from_millis((now.since(first).as_millis() % WEEK.as_millis()) as u64);
    (since < LATEST).then(|| now - since)
}

/// One for each owner in each repository, with that repository.
pub fn drafts(settings: &Settings, states: Vec<TestState>, due: Time) -> Vec<(Text, Draft)> {
    let mut teams = BTreeMap::<_, Vec<_>>::new();
    // What began after the digest's time was told as it happened, and belongs to the next.
    let is_older = |state: &TestState| {
        state.lease.as_ref().map(|it| it.since).or(state.assessment.last_failed_at) < Some(due)
    };
    for state in states {
        let held =
            state.lease.as_ref().filter(|it| it.status != Status::Released).and_then(|it| it.owner.clone());
        let owner = held.or_else(|| settings.policies.of(&state.test.repo).quarantine.owner_of(&state.test));
        teams.entry((state.test.repo.clone(), owner)).or_default().push(state);
    }
    teams.retain(|_, states| states.iter().any(is_older));
    let draft = |((repo, owner), states): ((Text, Option<Text>), Vec<TestState>)| {
        let (lane, _) = routes::place_for(&settings.slack, &repo, owner.as_deref())?;
        let team = owner.as_deref().unwrap_or_default();
        let id = EventId(hash_parts(&[b"digest", repo.as_bytes(), team.as_bytes(), &due.0.to_le_bytes()]));
        let digest = write(settings, repo.clone(), owner, states, due);
        Some((repo, Draft { id, lane, payload: to_json(&Mail::Digest(digest)) }))
    };
    teams.into_iter().filter_map(draft).collect()
}

fn write(
    settings: &Settings,
    repo: Text,
    owner: Option<Text>,
    mut states: Vec<TestState>,
    now: Time,
) -> Digest {
    states.sort_by_key(|state| (Reverse(state.assessment.cost.red_runs), state.test.id));
    let status = |state: &TestState| state.lease.as_ref().map(|lease| lease.status_at(now));
    let heading = |state: &TestState| match (status(state), state.assessment.health) {
        (Some(Status::Rejected), _) => None,
        (_, Health::Broken) => Some((0, "Broken on trunk")),
        (Some(Status::Expired), _) => Some((1, "Overdue")),
        (Some(Status::Proposed), _) => Some((2, "Awaiting approval")),
        (Some(Status::Active), _) => Some((3, "Quarantined")),
        (_, Health::Flaky) => Some((4, "Flaky, with no lease")),
        _ => None,
    };
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    states
        .iter()
        .filter_map(|state| heading(state).zip(Some(state)))
        .for_each(|(heading, state)| groups.entry(heading).or_default().push(state));
    let row = |state: &&TestState| {
        let end = state
            .lease
            .as_ref()
            .filter(|_| status(state) == Some(Status::Active))
            .and_then(|lease| lease.expires_at);
        let (name, rate) = (
            named(settings, state.test.id, &state.test.to_string()),
            percent(state.assessment.recent.pass_rate()),
        );
        let until = end.map(|end| end.format(", until %Y-%m-%d")).unwrap_or_default();
        format!("• {name} passes {rate}, {}{until}", count(state.assessment.cost.red_runs, "red run"))
    };
    let lines = |((_, heading), states): ((u8, &str), Vec<&TestState>)| {
        std::iter::once(format!("*{heading}: {}*", states.len()))
            .chain(states.iter().take(SHOWN).map(row))
            .collect()
    };
    let team = owner.as_deref().map_or("tests with no owner".to_owned(), |owner| slack_code(owner, 100));
    let title = format!(
        "*Weekly digest* for {team} in {} {}",
        slack_code(&repo, 100),
        link(settings, "/quarantine", "Flakeline")
    );
    Digest { repo, owner, title, sections: groups.into_iter().map(lines).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_due_for_a_day_from_monday_at_nine() {
        let at = |text: &str| due(&Settings::default(), text.parse().unwrap()).map(|due| due.to_string());
        assert_eq!(at("2027-01-05T08:00:00Z").unwrap(), "2027-01-04T09:00:00Z");
        assert_eq!([at("2027-01-04T08:59:00Z"), at("2027-01-05T09:00:00Z")], [None, None]);
    }
}
