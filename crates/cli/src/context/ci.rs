//! What each CI system says about the job, as a pure function of its environment.

use serde_json::Value;

use super::names::{repo_of_remote, split_shard, tag_ref};
use super::{Base, Context};
use crate::env::Env;

#[derive(Clone, Copy)]
pub enum System {
    GitHub,
    GitLab,
    Buildkite,
    CircleCi,
    Jenkins,
}

impl System {
    pub fn of(env: &Env) -> Option<System> {
        let signs = [
            ("GITHUB_ACTIONS", System::GitHub),
            ("GITLAB_CI", System::GitLab),
            ("BUILDKITE", System::Buildkite),
            ("CIRCLECI", System::CircleCi),
            ("JENKINS_URL", System::Jenkins),
            ("JENKINS_HOME", System::Jenkins),
        ];
        signs.into_iter().find(|(variable, _)| env.is_on(variable)).map(|(_, system)| system)
    }

    pub fn name(self) -> &'static str {
        match self {
            System::GitHub => "GitHub Actions",
            System::GitLab => "GitLab CI",
            System::Buildkite => "Buildkite",
            System::CircleCi => "CircleCI",
            System::Jenkins => "Jenkins",
        }
    }
}

/// `github_event` is the file at `GITHUB_EVENT_PATH`, or null.
pub fn detect(env: &Env, github_event: &Value) -> Option<Context> {
    let mut context = match System::of(env)? {
        System::GitHub => github(env, github_event),
        System::GitLab => gitlab(env),
        System::Buildkite => buildkite(env),
        System::CircleCi => circleci(env),
        System::Jenkins => jenkins(env),
    };
    if let Some((job, shard)) = context.job.as_deref().and_then(split_shard) {
        context.job = Some(job);
        context.shard.get_or_insert(shard);
    }
    context.pr = context.pr.or_else(|| context.branch.as_deref().and_then(pull_request_of_ref));
    Some(context)
}

fn github(env: &Env, event: &Value) -> Context {
    let field = |pointer: &str| text_at(event, pointer);
    let git_ref = env.get("GITHUB_REF").unwrap_or_default();
    let branch = match env.first(&["GITHUB_REF_NAME"]) {
        _ if git_ref.starts_with("refs/tags/") => Some(git_ref.to_owned()),
        Some(tag) if env.get("GITHUB_REF_TYPE") == Some("tag") => Some(tag_ref(tag)),
        name => git_ref.strip_prefix("refs/heads/").map(str::to_owned).or(name),
    };
    let job = env.get("GITHUB_JOB").map(|job| match env.get("GITHUB_WORKFLOW") {
        // Job ids such as `test` repeat across workflows that run in different conditions.
        Some(workflow) => format!("{workflow} / {job}"),
        None => job.to_owned(),
    });
    let url = env.get("GITHUB_REPOSITORY").zip(env.get("GITHUB_RUN_ID")).map(|(repo, id)| {
        let server = env.get("GITHUB_SERVER_URL").unwrap_or("https://github.com");
        let attempt = env.get("GITHUB_RUN_ATTEMPT").unwrap_or("1");
        format!("{server}/{repo}/actions/runs/{id}/attempts/{attempt}")
    });
    let mut context = Context {
        repo: env.first(&["GITHUB_REPOSITORY"]),
        branch,
        commit: env.first(&["GITHUB_SHA"]),
        pr: pull_request_of_ref(git_ref),
        id: env.first(&["GITHUB_RUN_ID"]),
        attempt: env.number("GITHUB_RUN_ATTEMPT").map(attempt_from),
        job,
        url,
        subject: field("/head_commit/message").or_else(|| field("/merge_group/head_commit/message")),
        author: field("/head_commit/author/username")
            .or_else(|| field("/head_commit/author/name"))
            .or_else(|| field("/pull_request/user/login")),
        runner: env.first(&["RUNNER_NAME"]),
        base: field("/merge_group/base_sha").and_then(Base::commit),
        ..Context::default()
    };
    match env.get("GITHUB_EVENT_NAME").unwrap_or_default() {
        "push" => context.base = field("/before").and_then(Base::commit),
        "workflow_run" => github_workflow_run(&mut context, event),
        "issue_comment" if event.pointer("/issue/pull_request").is_some() => {
            // The variables describe the default branch; only git knows what the job checked out.
            (context.commit, context.branch) = (None, None);
            context.pr = field("/issue/number");
        }
        name if name.starts_with("pull_request") || env.get("GITHUB_HEAD_REF").is_some() => {
            github_pull_request(&mut context, env, event);
        }
        _ => {}
    }
    context
}

fn github_pull_request(context: &mut Context, env: &Env, event: &Value) {
    let field = |pointer: &str| text_at(event, pointer);
    context.branch = env.first(&["GITHUB_HEAD_REF"]).or_else(|| field("/pull_request/head/ref"));
    context.head_commit = field("/pull_request/head/sha");
    context.subject = field("/pull_request/title");
    let number = field("/pull_request/number").or(context.pr.take());
    context.pr = number.or_else(|| Some(unnumbered(context.branch.as_deref())));
    if env.get("GITHUB_EVENT_NAME") == Some("pull_request_target") {
        // GITHUB_SHA is the base here, which every push to the pull request would share.
        context.commit = context.head_commit.clone();
        context.base = env.first(&["GITHUB_BASE_REF"]).map(Base::Branch);
    }
}

/// This event runs on the default branch whatever it follows, so the run that it follows is described.
fn github_workflow_run(context: &mut Context, event: &Value) {
    let field = |name: &str| text_at(event, &format!("/workflow_run/{name}"));
    context.commit = field("head_sha");
    context.branch = field("head_branch");
    context.subject = field("head_commit/message");
    context.author = field("head_commit/author/name");
    let from_fork = field("head_repository/full_name").is_some_and(|head| Some(head) != context.repo);
    if from_fork || field("event").is_some_and(|name| name.starts_with("pull_request")) {
        // The list of pull requests is empty for a fork's.
        context.pr = field("pull_requests/0/number").or_else(|| Some(unnumbered(context.branch.as_deref())));
    }
}

fn gitlab(env: &Env) -> Context {
    let merge_queue = env.get("CI_MERGE_REQUEST_EVENT_TYPE") == Some("merge_train");
    let head_commit = env.first(&["CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"]);
    let branch = match env.first(&["CI_COMMIT_TAG"]) {
        Some(tag) => Some(tag_ref(tag)),
        None if merge_queue => env.first(&["CI_MERGE_REQUEST_TARGET_BRANCH_NAME"]),
        None => env.first(&["CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "CI_COMMIT_BRANCH", "CI_COMMIT_REF_NAME"]),
    };
    // A merged result differs from its first parent by exactly the change.
    let base = env.first(&["CI_MERGE_REQUEST_DIFF_BASE_SHA", "CI_COMMIT_BEFORE_SHA"]);
    let retries = env.number("CI_JOB_RETRY_COUNT");
    Context {
        repo: env.first(&["CI_MERGE_REQUEST_PROJECT_PATH", "CI_PROJECT_PATH"]),
        branch,
        commit: env.first(&["CI_COMMIT_SHA"]),
        base: base.filter(|_| head_commit.is_none()).and_then(Base::commit),
        head_commit,
        pr: env.first(&["CI_MERGE_REQUEST_IID", "CI_EXTERNAL_PULL_REQUEST_IID", "CI_MERGE_REQUEST_ID"]),
        merge_queue,
        id: env.first(&["CI_PIPELINE_ID"]),
        // Before GitLab 19.3 only the job's id tells a retry from the first try.
        attempt: retries.map(|count| count.saturating_add(1)).or(env.number("CI_JOB_ID")).map(attempt_from),
        job: env.first(&["CI_JOB_NAME"]),
        shard: env.first(&["CI_NODE_INDEX"]),
        url: env.first(&["CI_JOB_URL", "CI_PIPELINE_URL"]),
        subject: env.first(&["CI_MERGE_REQUEST_TITLE", "CI_COMMIT_TITLE"]),
        author: env.get("CI_COMMIT_AUTHOR").and_then(|author| author.split(" <").next()).map(str::to_owned),
        runner: env.first(&["CI_RUNNER_DESCRIPTION", "CI_RUNNER_ID"]),
        ..Context::default()
    }
}

fn buildkite(env: &Env) -> Context {
    let base_branch = env.first(&["BUILDKITE_PULL_REQUEST_BASE_BRANCH"]);
    let label = env.get("BUILDKITE_LABEL").map(|label| match env.number("BUILDKITE_PARALLEL_JOB_COUNT") {
        Some(count) if split_shard(label).is_none() => without_index(label, count).to_owned(),
        _ => label.to_owned(),
    });
    Context {
        repo: env.get("BUILDKITE_REPO").and_then(repo_of_remote),
        branch: env.first(&["BUILDKITE_TAG"]).map(tag_ref).or_else(|| env.first(&["BUILDKITE_BRANCH"])),
        commit: env.first(&["BUILDKITE_COMMIT"]),
        pr: env.first(&["BUILDKITE_PULL_REQUEST"]).filter(|number| number != "false"),
        id: env.first(&["BUILDKITE_BUILD_ID"]),
        attempt: env.number("BUILDKITE_RETRY_COUNT").map(|count| attempt_from(count.saturating_add(1))),
        job: env.first(&["BUILDKITE_STEP_KEY"]).or(label),
        shard: env.first(&["BUILDKITE_PARALLEL_JOB"]),
        url: env.get("BUILDKITE_BUILD_URL").map(|url| match env.get("BUILDKITE_JOB_ID") {
            Some(job) => format!("{url}#{job}"),
            None => url.to_owned(),
        }),
        subject: env.first(&["BUILDKITE_MESSAGE"]),
        author: env.first(&["BUILDKITE_BUILD_AUTHOR"]),
        runner: env.first(&["BUILDKITE_AGENT_NAME"]),
        base: base_branch.map(Base::Branch),
        ..Context::default()
    }
}

/// Drops the number that `%n` leaves at the end of a parallel step's label. A larger one is a version.
fn without_index(label: &str, count: u64) -> &str {
    match label.rsplit_once([' ', '#']) {
        Some((name, index)) if index.parse().is_ok_and(|index: u64| index <= count) => name.trim_end(),
        _ => label,
    }
}

fn circleci(env: &Env) -> Context {
    let project = env.get("CIRCLE_PROJECT_USERNAME").zip(env.get("CIRCLE_PROJECT_REPONAME"));
    let linked = env.get("CIRCLE_PULL_REQUEST").and_then(|url| url.rsplit('/').next()).map(str::to_owned);
    let pr = env.first(&["CIRCLE_PR_NUMBER"]).or(linked);
    Context {
        repo: project.map(|(owner, name)| format!("{owner}/{name}")),
        branch: env.first(&["CIRCLE_TAG"]).map(tag_ref).or_else(|| env.first(&["CIRCLE_BRANCH"])),
        commit: env.first(&["CIRCLE_SHA1"]),
        // CircleCI does not name the target, so the default branch stands in.
        base: pr.is_some().then(|| Base::Branch("HEAD".to_owned())),
        pr,
        id: env.first(&["CIRCLE_WORKFLOW_ID", "CIRCLE_BUILD_NUM"]),
        attempt: env.number("CIRCLE_BUILD_NUM").map(attempt_from),
        job: env.first(&["CIRCLE_JOB"]),
        shard: env.first(&["CIRCLE_NODE_INDEX"]).filter(|_| env.number("CIRCLE_NODE_TOTAL") != Some(1)),
        url: env.first(&["CIRCLE_BUILD_URL"]),
        ..Context::default()
    }
}

fn jenkins(env: &Env) -> Context {
    let checked_out = env.get("GIT_BRANCH").map(|branch| {
        let prefixes = ["refs/remotes/origin/", "refs/heads/", "origin/"];
        prefixes.iter().find_map(|prefix| branch.strip_prefix(prefix)).unwrap_or(branch).to_owned()
    });
    let branch = env.first(&["CHANGE_BRANCH", "ghprbSourceBranch", "gitlabSourceBranch", "BRANCH_NAME"]);
    // A multibranch job's name ends in its branch or pull request.
    let pipeline = env.get("JOB_NAME").map(|name| match name.rsplit_once('/') {
        Some((pipeline, _)) if env.get("BRANCH_NAME").is_some() => pipeline,
        _ => name,
    });
    let job: Vec<&str> = pipeline.into_iter().chain(env.get("STAGE_NAME")).collect();
    Context {
        repo: env.get("GIT_URL").or(env.get("GIT_URL_1")).and_then(repo_of_remote),
        branch: env.first(&["TAG_NAME"]).map(tag_ref).or(branch).or(checked_out),
        commit: env.first(&["GIT_COMMIT"]),
        pr: env.first(&["CHANGE_ID", "ghprbPullId", "gitlabMergeRequestIid", "GERRIT_CHANGE_NUMBER"]),
        // BUILD_ID counts from 1 on every branch; the tag is unique. A rebuild is a new run.
        id: env.first(&["BUILD_TAG", "BUILD_ID", "BUILD_NUMBER"]),
        job: Some(job.join(" / ")),
        url: env.first(&["BUILD_URL"]),
        subject: env.first(&["CHANGE_TITLE"]),
        author: env.first(&["CHANGE_AUTHOR"]),
        runner: env.first(&["NODE_NAME"]),
        base: env.first(&["CHANGE_TARGET", "ghprbTargetBranch", "gitlabTargetBranch"]).map(Base::Branch),
        ..Context::default()
    }
}

/// Job ids outgrow 32 bits. The remainder still tells a job's tries apart, and keeps their order.
fn attempt_from(number: u64) -> u32 {
    ((number % (1 << 31)) as u32).max(1)
}

/// Stands for a pull request whose number is not told, so that it still is not trunk.
fn unnumbered(branch: Option<&str>) -> String {
    format!("from {}", branch.unwrap_or("an unknown branch"))
}

/// The number in `refs/pull/12/merge`, `pull/12` and their like.
fn pull_request_of_ref(name: &str) -> Option<String> {
    let mut parts = name.strip_prefix("refs/").unwrap_or(name).split('/');
    let (kind, number) = (parts.next()?, parts.next()?);
    (["pull", "pr", "merge-requests"].contains(&kind) && number.parse::<u64>().is_ok()).then(|| number.into())
}

fn text_at(event: &Value, pointer: &str) -> Option<String> {
    match event.pointer(pointer)? {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}
