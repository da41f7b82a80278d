//! The review contract for agents: they propose, and a person accepts or declines.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;
use crate::id::{EventId, TestId, hash_parts};
use crate::time::Time;
use crate::wire::Malformed;

const MAX_NAME_BYTES: usize = 500;
const MAX_DETAILS_BYTES: usize = 64 << 10;

/// Acceptance is compared between the latest reviews, at most so many, and at most so many before those.
const RECENT: usize = 10;
const EARLIER: usize = 50;
/// With fewer reviews on either side, or a smaller fall, a drop is chance.
const FEWEST: usize = 5;
const DROP: f64 = 0.3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ProposalKind")]
pub enum Kind {
    TestPlan,
    NewTest,
    Repair,
    /// Accepting it gives the test a lease.
    Quarantine,
}

crate::named!(Kind { TestPlan = "test_plan", NewTest = "new_test", Repair = "repair", Quarantine = "quarantine" });

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "ProposalStatus")]
pub enum Status {
    Open,
    Accepted,
    Declined,
}

crate::named!(Status { Open = "open", Accepted = "accepted", Declined = "declined" });

/// The body of `POST /v1/proposals`, which answers the [`Proposal`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub repo: Text,
    pub kind: Kind,
    /// The agent or person who made it.
    pub author: Text,
    pub title: String,
    /// The plan, the reasoning or the diff.
    #[serde(default)]
    pub details: String,
    /// Its number or address.
    #[serde(default, deserialize_with = "crate::upload::optional_label")]
    pub pr: Option<Text>,
    #[serde(default)]
    pub test: Option<TestId>,
}

impl Submission {
    pub fn check(&self) -> Result<(), Malformed> {
        let pr = self.pr.as_deref().unwrap_or("none");
        check_lengths(&[("repo", &self.repo), ("author", &self.author), ("title", &self.title), ("pr", pr)])?;
        match self.kind {
            _ if self.details.len() > MAX_DETAILS_BYTES => {
                Err(Malformed(format!("details: must be at most {MAX_DETAILS_BYTES} bytes")))
            }
            Kind::Quarantine if self.test.is_none() => Err(Malformed("test: a quarantine needs one".into())),
            _ => Ok(()),
        }
    }

    /// From its content, so that the same one sent again is counted once.
    pub fn id(&self) -> EventId {
        let (pr, test) = (self.pr.as_deref().unwrap_or_default(), self.test.unwrap_or_default().to_string());
        let parts =
            [self.repo.as_str(), self.kind.name(), &self.author, &self.title, &self.details, pr, &test];
        EventId(hash_parts(&parts.map(str::as_bytes)))
    }
}

fn check_lengths(texts: &[(&str, &str)]) -> Result<(), Malformed> {
    match texts.iter().find(|(_, text)| text.trim().is_empty() || text.len() > MAX_NAME_BYTES) {
        Some((field, _)) => Err(Malformed(format!("{field}: must be from 1 to {MAX_NAME_BYTES} bytes"))),
        None => Ok(()),
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    pub id: EventId,
    pub submission: Submission,
    pub submitted_at: Time,
    /// The name of the token that sent it.
    pub submitted_by: Text,
    pub status: Status,
    pub reviewed_at: Option<Time>,
    pub reviewed_by: Option<Text>,
    pub note: String,
}

/// The body of `POST /v1/proposals/{id}/review`, which answers the [`Proposal`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Review {
    pub accept: bool,
    #[serde(default)]
    pub note: Option<String>,
    /// Of the lease, for a quarantine.
    #[serde(default)]
    pub owner: Option<Text>,
    #[serde(default)]
    pub by: Option<Text>,
}

impl Review {
    pub fn check(&self) -> Result<(), Malformed> {
        let texts = [("note", self.note.as_deref()), ("by", self.by.as_deref())];
        check_lengths(&Vec::from_iter(texts.into_iter().filter_map(|(field, text)| Some((field, text?)))))
    }
}

/// The query of `GET /v1/proposals`, which answers the newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProposalQuery {
    pub repo: Option<Text>,
    pub status: Option<Status>,
    /// 100 when absent, and at most 1,000.
    pub limit: Option<u32>,
    pub offset: u32,
}

/// A line of the answer to `GET /v1/proposals/acceptance?repo=`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Acceptance {
    pub kind: Kind,
    pub author: Text,
    pub open: usize,
    pub accepted: usize,
    pub declined: usize,
    /// Of all that were reviewed.
    pub rate: Option<f64>,
    /// Of the latest reviews, and of those before them, once there are enough to compare.
    pub recent_rate: Option<f64>,
    pub earlier_rate: Option<f64>,
    pub dropped: bool,
}

/// By kind and author. `proposals` are in the order of their reviews, oldest first.
pub fn acceptance(proposals: impl IntoIterator<Item = (Kind, Text, Status)>) -> Vec<Acceptance> {
    let mut groups = BTreeMap::<_, Vec<Status>>::new();
    for (kind, author, status) in proposals {
        groups.entry((kind, author)).or_default().push(status);
    }
    let accepted = |reviews: &[Status]| reviews.iter().filter(|status| **status == Status::Accepted).count();
    let rate = |reviews: &[Status], fewest| {
        (reviews.len() >= fewest).then(|| accepted(reviews) as f64 / reviews.len() as f64)
    };
    let line = |((kind, author), all): (_, Vec<Status>)| {
        let reviews: Vec<_> = all.iter().copied().filter(|status| *status != Status::Open).collect();
        let (earlier, recent) = reviews.split_at(reviews.len() - RECENT.min(reviews.len() / 2));
        let rates = rate(recent, FEWEST).zip(rate(&earlier[earlier.len().saturating_sub(EARLIER)..], FEWEST));
        Acceptance {
            kind,
            author,
            open: all.len() - reviews.len(),
            accepted: accepted(&reviews),
            declined: reviews.len() - accepted(&reviews),
            rate: rate(&reviews, 1),
            recent_rate: rates.map(|(recent, _)| recent),
            earlier_rate: rates.map(|(_, earlier)| earlier),
            dropped: rates.is_some_and(|(recent, earlier)| earlier - recent >= DROP - 1e-9),
        }
    };
    groups.into_iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn acceptance_drops_only_on_enough_reviews() {
        let of = |reviews: &str| {
            let status = |mark| [Status::Accepted, Status::Declined, Status::Open]["+-.".find(mark).unwrap()];
            acceptance(reviews.chars().map(|mark| (Kind::Repair, "healer".into(), status(mark)))).remove(0)
        };
        assert!(!of("++++----......").dropped);
        assert!(of("+++++++---").dropped);
        assert!(!of("+-+-+-+-+-+-+-+-+-+-").dropped);
        assert!(!of("+++++-----++++++++++").dropped);
        let line = of("+++-.");
        assert_eq!((line.open, line.accepted, line.declined, line.rate), (1, 3, 1, Some(0.75)));
    }
}
