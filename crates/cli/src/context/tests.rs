use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::names::{repo_of_remote, split_shard};
use super::*;

fn env(pairs: &str) -> Env {
    pairs.split(';').filter_map(|pair| pair.trim().split_once('=')).collect()
}

fn finish(context: Context) -> Run {
    context.into_run(&RunFlags::default(), Time(0), || "content".to_owned())
}

fn run_in(pairs: &str, event: &Value) -> Run {
    finish(ci::detect(&env(pairs), event).unwrap().overridden_by(&RunFlags::default()))
}

fn run_of(pairs: &str) -> Run {
    run_in(pairs, &Value::Null)
}

const GITHUB: &str = "GITHUB_ACTIONS=true; GITHUB_REPOSITORY=acme/shop; GITHUB_SHA=tested; GITHUB_RUN_ID=812;
    GITHUB_RUN_ATTEMPT=2; GITHUB_WORKFLOW=CI; GITHUB_JOB=unit; GITHUB_REF=refs/heads/main; GITHUB_HEAD_REF=";

#[test]
fn a_github_pull_request_has_a_tested_and_a_head_commit() {
    let event = json!({"pull_request": {"number": 7, "title": "Round totals", "head": {"sha": "tip"}}});
    let pairs = "GITHUB_EVENT_NAME=pull_request; GITHUB_REF=refs/pull/7/merge; GITHUB_HEAD_REF=round";
    let run = run_in(&format!("{GITHUB};{pairs}"), &event);
    assert_eq!([&run.repo, &run.branch, &run.commit, &run.id], ["acme/shop", "round", "tested", "812"]);
    assert_eq!((run.pr.as_deref(), run.head_commit.as_deref()), (Some("7"), Some("tip")));
    assert_eq!((run.attempt, &*run.job, run.subject.as_deref()), (2, "CI / unit", Some("Round totals")));
    assert_eq!(run.url.unwrap(), "https://github.com/acme/shop/actions/runs/812/attempts/2");
}

#[test]
fn a_pull_request_from_a_forks_main_is_always_a_pull_request() {
    let fork =
        json!({"event": "pull_request", "head_branch": "main", "head_sha": "tip", "pull_requests": []});
    let pull = json!({"pull_request": {"number": 7, "head": {"sha": "tip", "ref": "main"}}});
    for (name, event) in [
        ("pull_request", Value::Null),
        ("pull_request_target", pull),
        ("workflow_run", json!({"workflow_run": fork})),
        ("issue_comment", json!({"issue": {"number": 7, "pull_request": {}}})),
    ] {
        let run = run_in(&format!("{GITHUB}; GITHUB_EVENT_NAME={name}"), &event);
        assert!(run.pr.is_some(), "{name}");
        assert_eq!(run.commit == "tested", name == "pull_request", "{name} names the base as its commit");
    }
    for pairs in [
        "GITLAB_CI=true; CI_COMMIT_REF_NAME=main; CI_MERGE_REQUEST_IID=7",
        "BUILDKITE=true; BUILDKITE_BRANCH=main; BUILDKITE_PULL_REQUEST=7",
        "CIRCLECI=true; CIRCLE_BRANCH=main; CIRCLE_PULL_REQUEST=https://github.com/acme/shop/pull/7",
        "CIRCLECI=true; CIRCLE_BRANCH=pull/7",
        "JENKINS_URL=u; BRANCH_NAME=PR-7; CHANGE_BRANCH=main; CHANGE_ID=7",
        "JENKINS_URL=u; GIT_BRANCH=origin/pr/7/merge",
    ] {
        assert_eq!(run_of(pairs).pr.as_deref(), Some("7"), "{pairs}");
    }
}

#[test]
fn a_push_to_main_is_trunk_and_a_tag_is_not() {
    for (pairs, tag) in [
        (GITHUB, "GITHUB_REF=refs/tags/main"),
        ("GITLAB_CI=true; CI_COMMIT_REF_NAME=main", "CI_COMMIT_TAG=main"),
        ("BUILDKITE=true; BUILDKITE_BRANCH=main; BUILDKITE_PULL_REQUEST=false", "BUILDKITE_TAG=main"),
        ("CIRCLECI=true; CIRCLE_BRANCH=main", "CIRCLE_TAG=main"),
        ("JENKINS_URL=u; GIT_BRANCH=origin/main", "TAG_NAME=main"),
    ] {
        let run = run_of(pairs);
        assert_eq!((&*run.branch, run.pr), ("main", None), "{pairs}");
        assert_eq!(run_of(&format!("{pairs};{tag}")).branch, "refs/tags/main");
    }
}

#[test]
fn a_merge_queue_names_its_target_and_its_pull_request() {
    for pairs in [
        &format!("{GITHUB}; GITHUB_REF=refs/heads/gh-readonly-queue/release/2/pr-7-9f2c"),
        "BUILDKITE=true; BUILDKITE_BRANCH=gh-readonly-queue/release/2/pr-7-9f2c",
        "GITLAB_CI=true; CI_MERGE_REQUEST_EVENT_TYPE=merge_train; CI_MERGE_REQUEST_IID=7;
         CI_MERGE_REQUEST_TARGET_BRANCH_NAME=release/2; CI_COMMIT_REF_NAME=round",
    ] {
        let run = run_of(pairs);
        assert_eq!((run.merge_queue, &*run.branch, run.pr.as_deref()), (true, "release/2", Some("7")));
    }
}

#[test]
fn a_retried_job_keeps_its_name_and_is_another_job_run() {
    for (first, retry, job) in [
        ("GITLAB_CI=1; CI_JOB_NAME=rspec 2/8; CI_JOB_ID=12884901888", "CI_JOB_ID=12884901990", "rspec"),
        (
            "GITLAB_CI=1; CI_JOB_NAME=e2e: [webkit]; CI_JOB_RETRY_COUNT=0",
            "CI_JOB_RETRY_COUNT=1",
            "e2e: [webkit]",
        ),
        (
            "BUILDKITE=1; BUILDKITE_LABEL=Jest 3; BUILDKITE_PARALLEL_JOB_COUNT=4",
            "BUILDKITE_RETRY_COUNT=1",
            "Jest",
        ),
        (
            "CIRCLECI=1; CIRCLE_JOB=unit; CIRCLE_WORKFLOW_ID=w; CIRCLE_BUILD_NUM=5",
            "CIRCLE_BUILD_NUM=9",
            "unit",
        ),
        ("JENKINS_URL=u; JOB_NAME=shop/PR-7; BRANCH_NAME=PR-7; STAGE_NAME=Shard 2", "BUILD_ID=2", "shop"),
    ] {
        let (first, retry) = (run_of(first), run_of(&format!("{first};{retry}")));
        assert_eq!([&first.job, &retry.job], [job, job]);
        assert_ne!(first.job_run(), retry.job_run(), "{job}");
    }
}

#[test]
fn only_shard_numbers_leave_a_jobs_name() {
    for name in ["unit 2/8", "unit (2 of 8)", "unit-shard-2", "unit: [shard 2/8]", "unit_2_of_8"] {
        assert_eq!(split_shard(name), Some(("unit".to_owned(), "2".to_owned())), "{name}");
    }
    for name in ["node 18", "py3.11", "http2/3", "java 21/17", "e2e", ""] {
        assert_eq!(split_shard(name), None, "{name}");
    }
}

#[test]
fn a_remote_gives_its_repository_and_never_its_credentials() {
    for remote in
        ["git@host:acme/shop.git", "https://ci:secret@host/acme/shop/", "ssh://git@host:22/acme/shop"]
    {
        assert_eq!(repo_of_remote(remote).as_deref(), Some("acme/shop"));
    }
    assert_eq!([repo_of_remote("/srv/shop"), repo_of_remote(r"C:\shop")], [None, None]);
}

#[test]
fn flags_win_unless_they_are_blank() {
    let flags = RunFlags { job: Some("lint".into()), branch: Some(String::new()), ..RunFlags::default() };
    let run = finish(ci::detect(&env(GITHUB), &Value::Null).unwrap().overridden_by(&flags));
    assert_eq!([&run.job, &run.branch], ["lint", "main"]);
}

fn git(folder: &Path, arguments: &str) {
    let identity =
        ["-c", "user.name=Payments", "-c", "user.email=pay@example.com", "-c", "commit.gpgsign=false"];
    let mut command = Command::new("git");
    assert!(
        command.args(identity).args(arguments.split(' ')).current_dir(folder).status().unwrap().success()
    );
}

fn repository_of_two_commits() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    git(folder.path(), "init -q -b main");
    for name in ["old.py", "new.py"] {
        std::fs::write(folder.path().join(name), name).unwrap();
        git(folder.path(), "add .");
        git(folder.path(), &format!("commit -q -m Add-{name}"));
    }
    folder
}

fn discovered(folder: &Path, pairs: &str) -> Run {
    let checkout = Checkout::around(folder, &env(""));
    let mut context = Context::discover(&RunFlags::default(), &env(pairs), &checkout);
    context.fetch_changed_files(&checkout);
    finish(context)
}

#[test]
fn a_shallow_clone_lists_only_what_changed() {
    let origin = repository_of_two_commits();
    git(origin.path(), &format!("clone -q --depth=1 file://{} shallow", origin.path().display()));
    let shallow = origin.path().join("shallow");
    let run = discovered(&shallow, "BUILDKITE=true; BUILDKITE_COMMIT=HEAD");
    assert_eq!((&*run.branch, run.commit.len(), run.changed_files), ("main", 40, vec!["new.py".into()]));
    assert_eq!((run.subject.as_deref(), run.author.as_deref()), (Some("Add-new.py"), Some("Payments")));

    git(origin.path(), &format!("clone -q --depth=1 file://{} cut-off", origin.path().display()));
    git(&origin.path().join("cut-off"), "remote remove origin");
    assert!(discovered(&origin.path().join("cut-off"), "CI=true").changed_files.is_empty());
}

#[test]
fn uncommitted_edits_are_neither_trunk_nor_the_same_commit() {
    let folder = repository_of_two_commits();
    let clean = discovered(folder.path(), "");
    std::fs::write(folder.path().join("old.py"), "fixed").unwrap();
    let edited = discovered(folder.path(), "");
    assert_eq!([&clean.branch, &edited.branch], ["main", "main+edits"]);
    assert_ne!(clean.commit, edited.commit);
}
