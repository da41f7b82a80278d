//! A GitHub Actions job that proves who it is with an identity token.

use flakeline_core::Text;
use flakeline_core::access::{Grant, Role};
use flakeline_core::origin::{Origin, Place};
use flakeline_core::policy::Trunk;
use flakeline_core::upload::Run;
use flakeline_runtime::Context;
use serde::Deserialize;

use super::{forbidden, issuer, unauthorized};
use crate::Result;

/// These run the code of their ref. Others, such as `pull_request_target` and `workflow_run`, have the default
/// branch as their ref whatever they test.
const DIRECT_EVENTS: [&str; 5] = ["push", "schedule", "workflow_dispatch", "repository_dispatch", "release"];
const QUEUE: &str = "gh-readonly-queue/";

/// The verified claims.
#[derive(Debug, Default, Deserialize)]
pub struct Workflow {
    repository: Text,
    repository_id: Text,
    repository_owner_id: Text,
    #[serde(rename = "ref")]
    git_ref: Text,
    sha: Text,
    event_name: Text,
    #[serde(default)]
    head_ref: Text,
}

impl Workflow {
    pub async fn verify(context: &Context, token: &str) -> Result<Workflow> {
        let Some(trust) = &context.settings.auth.github_actions else {
            return Err(unauthorized("identity tokens are not accepted here; configure auth.github_actions"));
        };
        let is_ours = |audience: &str| {
            let mut ours = trust.audiences.iter().chain(&context.settings.http.public_url);
            ours.any(|own| own.trim_end_matches('/').eq_ignore_ascii_case(audience.trim_end_matches('/')))
        };
        let claims = issuer::verify(context, &trust.issuer, token, is_ours).await?;
        let workflow = Workflow::deserialize(claims)
            .map_err(|error| unauthorized(format!("this identity token is not a job's: {error}")))?;
        let Workflow { repository, repository_id, repository_owner_id, .. } = &workflow;
        let lists = |ids: &[u64], id: &str| id.parse().is_ok_and(|id| ids.contains(&id));
        if !lists(&trust.owner_ids, repository_owner_id) && !lists(&trust.repository_ids, repository_id) {
            return Err(forbidden(format!(
                "{repository} is not trusted here; add {repository_id} to auth.github_actions.repository_ids, \
                 or {repository_owner_id} to owner_ids"
            )));
        }
        Ok(workflow)
    }

    pub fn grant(&self) -> Grant {
        let name = format!("github:{}", self.repository).into();
        Grant { name, role: Role::Upload, repos: Some(vec![self.repository.clone()]) }
    }

    /// Replaces what the run says of its ref. A job may always say that it is less than trunk.
    pub fn bind(&self, run: &mut Run, trunk: &Trunk) {
        let pr = self.git_ref.strip_prefix("refs/pull/").and_then(|rest| rest.split('/').next());
        let branch = self.git_ref.strip_prefix("refs/heads/").filter(|name| !name.starts_with("refs/"));
        let branch = branch.unwrap_or(&self.git_ref);
        let proven = |branch: &str| Run { branch: branch.into(), ..Run::default() };
        let origin = Origin::of(&proven(branch), trunk);
        let says_change = Origin::of(run, trunk).place == Place::Change;

        if self.event_name == "merge_group" {
            (run.branch, run.pr, run.merge_queue) = (origin.branch, origin.pr, true);
            run.commit = self.sha.clone();
            return;
        }
        if let Some(pr) = pr {
            run.branch = if self.head_ref.is_empty() { run.branch.clone() } else { self.head_ref.clone() };
            (run.pr, run.commit) = (Some(pr.into()), self.sha.clone());
        } else if !DIRECT_EVENTS.contains(&self.event_name.as_str()) {
            run.pr.get_or_insert_with(|| self.event_name.clone());
        } else if !origin.is_trunk() {
            (run.branch, run.pr, run.commit) = (branch.into(), None, self.sha.clone());
        } else if !says_change {
            run.branch = branch.into();
        }
        // Anyone who can push can name a branch like a merge queue's, whose passes count as trunk's.
        (run.branch, run.merge_queue) = (run.branch.replace(QUEUE, "gh-readonly-queue:").into(), false);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(event: &str, git_ref: &str, head_ref: &str, mut run: Run) -> Run {
        let (event_name, git_ref, head_ref) = (event.into(), git_ref.into(), head_ref.into());
        let workflow =
            Workflow { event_name, git_ref, head_ref, sha: "proven".into(), ..Workflow::default() };
        workflow.bind(&mut run, &Trunk::default());
        run
    }

    fn said(branch: &str, pr: Option<&str>, merge_queue: bool) -> Run {
        Run {
            branch: branch.into(),
            pr: pr.map(Text::from),
            merge_queue,
            commit: "proven".into(),
            ..Run::default()
        }
    }

    #[test]
    fn whatever_a_change_says_it_stays_a_change() {
        let queue = "gh-readonly-queue/main/pr-1-9f2c";
        let jobs = [
            ("pull_request", "refs/pull/7/merge", "main"),
            ("pull_request", "refs/pull/7/merge", queue),
            ("pull_request_review", "refs/pull/7/merge", ""),
            ("pull_request_target", "refs/heads/main", "fix"),
            ("workflow_run", "refs/heads/main", ""),
            ("issue_comment", "refs/heads/main", ""),
            ("push", "refs/heads/fix", ""),
            ("push", "refs/heads/refs/heads/main", ""),
            ("push", "refs/heads/my/gh-readonly-queue/main/pr-1-9f2c", ""),
            ("push", "refs/tags/main", ""),
        ];
        for (event, git_ref, head_ref) in jobs {
            for run in [said("main", None, false), said("main", Some("1"), true), said(queue, None, false)] {
                let run = bound(event, git_ref, head_ref, run);
                assert_eq!(Origin::of(&run, &Trunk::default()).place, Place::Change, "{event} {run:?}");
            }
        }
    }

    #[test]
    fn a_pull_request_cannot_pose_as_another_or_borrow_a_commit() {
        let run = Run { commit: "of trunk".into(), ..said("other", Some("8"), false) };
        assert_eq!(bound("pull_request", "refs/pull/7/merge", "fix", run), said("fix", Some("7"), false));
    }

    #[test]
    fn an_honest_run_is_left_as_it_is() {
        let jobs = [
            ("push", "refs/heads/main", "", said("main", None, false)),
            ("push", "refs/heads/fix", "", said("fix", None, false)),
            ("push", "refs/tags/v1", "", said("refs/tags/v1", None, false)),
            ("pull_request", "refs/pull/7/merge", "fix", said("fix", Some("7"), false)),
            ("pull_request_target", "refs/heads/main", "fix", said("fix", Some("7"), false)),
            ("merge_group", "refs/heads/gh-readonly-queue/main/pr-7-9f2c", "", said("main", Some("7"), true)),
            ("workflow_dispatch", "refs/heads/main", "", said("fix", None, false)),
        ];
        for (event, git_ref, head_ref, run) in jobs {
            assert_eq!(bound(event, git_ref, head_ref, run.clone()), run);
        }
    }
}
