//! A copy of the repository's issues of our kind. Search lags and labels can be dropped, so all issues are listed
//! once, and then what has changed.

use std::collections::BTreeMap;

use flakeline_core::issue::{TITLE_PREFIX, Tracked};
use flakeline_core::time::{MINUTE, Time};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::client::Repo;
use super::issue_text::{MARKER, marker};
use crate::outside::real_time;
use crate::trouble::Trouble;

#[derive(Clone, Debug, Deserialize)]
pub struct Issue {
    pub number: u64,
    pub html_url: Option<String>,
    pub body: Option<String>,
    title: String,
    state: String,
    state_reason: Option<String>,
    closed_at: Option<Time>,
    pull_request: Option<IgnoredAny>,
}

impl Issue {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn is_ours(&self, key: &str) -> bool {
        self.body.as_ref().is_some_and(|body| body.starts_with(&marker(key)))
    }

    pub fn tracked(&self, closed_by_rules: bool) -> Tracked {
        match self.state_reason.as_deref() {
            _ if self.is_open() => Tracked::Open,
            Some("not_planned" | "duplicate") => Tracked::Dismissed,
            _ if closed_by_rules => Tracked::ClosedByRules,
            _ => Tracked::ClosedByPerson(self.closed_at.unwrap_or_default()),
        }
    }
}

#[derive(Default)]
pub struct Tracker {
    issues: BTreeMap<u64, Issue>,
    read_at: Option<Time>,
}

impl Tracker {
    pub async fn refresh(&mut self, repo: Repo<'_>) -> Result<(), Trouble> {
        // The margin allows for GitHub's clock.
        let (now, since) = (real_time(), self.read_at.map(|at| (at - MINUTE * 5).format("%FT%TZ")));
        let mut query = vec![("state", if since.is_some() { "all" } else { "open" }), ("direction", "asc")];
        query.extend(since.as_deref().map(|since| ("since", since)));
        for issue in repo.list::<Issue>("/issues", &query).await?.ok_or_else(|| repo.missing())? {
            let is_of_our_kind = issue.title.starts_with(TITLE_PREFIX)
                || issue.body.as_ref().is_some_and(|it| it.starts_with(MARKER));
            if issue.pull_request.is_none() && (is_of_our_kind || self.issues.contains_key(&issue.number)) {
                self.note(issue);
            }
        }
        self.read_at = Some(now);
        Ok(())
    }

    pub fn note(&mut self, issue: Issue) {
        self.issues.insert(issue.number, issue);
    }

    pub fn forget(&mut self, number: u64) {
        self.issues.remove(&number);
    }

    pub fn open(&self) -> usize {
        self.issues.values().filter(|issue| issue.is_open()).count()
    }

    /// An open issue comes first, whoever filed it, so that none is filed beside it.
    pub async fn find(
        &mut self,
        repo: Repo<'_>,
        number: Option<u64>,
        key: &str,
        title: &str,
    ) -> Result<Option<Issue>, Trouble> {
        if let Some(number) = number.filter(|number| !self.issues.contains_key(number)) {
            self.issues.extend(
                repo.get::<Issue>(&format!("/issues/{number}"), &[]).await?.map(|issue| (number, issue)),
            );
        }
        let is_noted = |issue: &Issue| Some(issue.number) == number;
        let alike = self
            .issues
            .values()
            .filter(|it| is_noted(it) || it.is_ours(key) || it.is_open() && it.title == title);
        Ok(alike.max_by_key(|issue| (issue.is_open(), is_noted(issue))).cloned())
    }
}
