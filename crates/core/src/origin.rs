//! Whose code a run tested: trunk's, or a change's.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;
use crate::id::JobRunId;
use crate::policy::Trunk;
use crate::time::Time;
use crate::upload::Run;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Trunk,
    /// A merge queue: its passes are trunk's, and its failures a change's.
    Queue,
    /// A pull request or any other branch.
    Change,
}

crate::named!(Place { Trunk = "trunk", Queue = "queue", Change = "change" });

/// What the rules need to know of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Origin {
    pub job_run: JobRunId,
    pub at: Time,
    pub place: Place,
    /// For a merge queue, the branch that it merges into.
    pub branch: Text,
    pub pr: Option<Text>,
    pub commit: Text,
    pub run: Text,
    pub attempt: u32,
    pub job: Text,
}

impl Origin {
    pub fn of(run: &Run, trunk: &Trunk) -> Origin {
        let queued = github_queue(&run.branch);
        let branch = queued.map_or(run.branch.as_str(), |(base, _)| base);
        let branch = branch.strip_prefix("refs/heads/").unwrap_or(branch);
        let place = match (trunk.branches.matches(branch), run.merge_queue || queued.is_some()) {
            (true, true) => Place::Queue,
            (true, false) if run.pr.is_none() => Place::Trunk,
            _ => Place::Change,
        };
        Origin {
            job_run: run.job_run(),
            at: run.at,
            place,
            branch: branch.into(),
            pr: run.pr.clone().or_else(|| queued.map(|(_, pr)| pr.into())),
            commit: run.commit.clone(),
            run: run.id.clone(),
            attempt: run.attempt,
            job: run.job.clone(),
        }
    }

    pub fn is_trunk(&self) -> bool {
        self.place == Place::Trunk
    }

    /// One change is often built twice: as a pull request and a plain branch, or as a reopened pull request.
    pub fn same_change(&self, other: &Origin) -> bool {
        !self.is_trunk()
            && !other.is_trunk()
            && match (&self.pr, &other.pr) {
                (Some(own), Some(others)) => own == others || self.commit == other.commit,
                _ => self.branch == other.branch || self.commit == other.commit,
            }
    }

    /// Whether this is the job run `run` itself, or another of its change.
    pub fn is_own(&self, run: &Origin) -> bool {
        self.job_run == run.job_run || self.same_change(run)
    }

    /// Event order. Ties fall to the run's number, so that arrival never decides.
    pub fn order(&self) -> impl Ord + '_ {
        (self.at, self.run.len(), &self.run, self.attempt, self.job_run)
    }

    /// `run 812 (attempt 2) of unit`, for people.
    pub fn cite(&self) -> String {
        let attempt = if self.attempt > 1 { format!(" (attempt {})", self.attempt) } else { String::new() };
        let job = if self.job.is_empty() { String::new() } else { format!(" of {}", self.job) };
        format!("run {}{attempt}{job}", self.run)
    }
}

/// A commit as people abbreviate it.
pub fn short_commit(commit: &str) -> &str {
    let is_hash = commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    commit.get(..10).filter(|_| is_hash && commit.len() >= 40).unwrap_or(commit)
}

/// The base branch and pull request in `gh-readonly-queue/main/pr-12-9f2c…`.
fn github_queue(branch: &str) -> Option<(&str, &str)> {
    let (base, rest) = branch.split_once("gh-readonly-queue/")?.1.rsplit_once("/pr-")?;
    Some((base, rest.split('-').next()?))
}
