//! Where and when tests ran: flags first, then the CI system's environment, then git.

mod ci;
mod history;
mod names;
#[cfg(test)]
mod tests;

use anyhow::Context as _;
use flakeline_core::Text;
use flakeline_core::time::Time;
use flakeline_core::upload::Run;

use crate::checkout::Checkout;
use crate::env::Env;
use crate::git::Git;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Run (each defaults from the CI environment, then git)")]
pub struct RunFlags {
    /// The repository, such as acme/shop
    #[arg(long)]
    pub repo: Option<String>,
    /// The branch that was tested
    #[arg(long)]
    pub branch: Option<String>,
    /// The commit that was tested
    #[arg(long)]
    pub commit: Option<String>,
    /// The pull request's number; a run that has one is never trunk
    #[arg(long)]
    pub pr: Option<String>,
    /// The CI run [outside CI: derived from the results]
    #[arg(long)]
    pub run_id: Option<String>,
    /// Which try of the run this is [otherwise: 1]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    pub attempt: Option<u32>,
    /// The job's stable name, without its shard number
    #[arg(long)]
    pub job: Option<String>,
    /// Which slice of a parallel job this is
    #[arg(long)]
    pub shard: Option<String>,
    /// The browser, system or matrix leg; each variant of a test has its own history
    #[arg(long)]
    pub variant: Option<String>,
    /// When the tests ran [otherwise: when the newest report was written]
    #[arg(long, value_name = "RFC3339")]
    pub at: Option<Time>,
    /// A file that the change touches (repeatable)
    #[arg(long = "changed-file", value_name = "PATH")]
    pub changed_files: Vec<String>,
    /// A version or other fact about the run (repeatable)
    #[arg(long = "tag", value_name = "KEY=VALUE", value_parser = parse_tag)]
    pub tags: Vec<(Text, Text)>,
    /// The page of the CI run
    #[arg(long, value_name = "URL")]
    pub run_url: Option<String>,
}

fn parse_tag(tag: &str) -> Result<(Text, Text), &'static str> {
    let pair = tag.split_once('=').filter(|(key, _)| !key.trim().is_empty());
    pair.map(|(key, value)| (key.trim().into(), value.trim().into())).ok_or("expected KEY=VALUE")
}

/// What is known of a run so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Context {
    pub repo: Option<String>,
    pub branch: Option<String>,
    pub commit: Option<String>,
    head_commit: Option<String>,
    pr: Option<String>,
    merge_queue: bool,
    pub id: Option<String>,
    attempt: Option<u32>,
    job: Option<String>,
    shard: Option<String>,
    url: Option<String>,
    subject: Option<String>,
    author: Option<String>,
    runner: Option<String>,
    base: Option<Base>,
    changed_files: Vec<String>,
    /// The tested commit, where the clone cannot say what it changed.
    unlisted: Option<history::Commit>,
}

/// What a change is compared with. Without one, it is the tested commit's first parent.
#[derive(Clone, Debug, PartialEq)]
enum Base {
    Commit(String),
    /// The point where the change left this branch of `origin`.
    Branch(String),
}

impl Base {
    /// A new branch's previous commit is given as zeros.
    fn commit(sha: String) -> Option<Base> {
        sha.bytes().any(|digit| digit != b'0').then_some(Base::Commit(sha))
    }
}

impl Context {
    pub fn discover(flags: &RunFlags, env: &Env, checkout: &Checkout) -> Context {
        let from_ci = detect(env);
        let in_ci = from_ci.is_some() || env.is_on("CI");
        let mut context = from_ci.unwrap_or_default().overridden_by(flags);
        if let Some(git) = checkout.git() {
            history::fill_in(&mut context, &git, in_ci);
            context.repo = context.repo.or_else(|| repo_of_checkout(&git));
        }
        context
    }

    pub fn fetch_changed_files(&mut self, checkout: &Checkout) {
        if let Some(git) = checkout.git() {
            history::fetch_changed_files(self, &git);
        }
    }

    fn overridden_by(mut self, flags: &RunFlags) -> Context {
        let given = |flag: &Option<String>| {
            flag.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(str::to_owned)
        };
        if given(&flags.commit).is_some_and(|commit| self.commit.as_ref().is_some_and(|own| *own != commit)) {
            // These described the commit that the flag replaces.
            (self.subject, self.author, self.head_commit) = (None, None, None);
        }
        for (field, flag) in [
            (&mut self.repo, &flags.repo),
            (&mut self.branch, &flags.branch),
            (&mut self.commit, &flags.commit),
            (&mut self.pr, &flags.pr),
            (&mut self.id, &flags.run_id),
            (&mut self.job, &flags.job),
            (&mut self.shard, &flags.shard),
            (&mut self.url, &flags.run_url),
        ] {
            *field = given(flag).or(field.take());
        }
        self.attempt = flags.attempt.or(self.attempt);
        self.changed_files = flags.changed_files.clone();
        // Every run would share a commit called HEAD, and any fix would look like a flake.
        self.commit.take_if(|commit| commit == "HEAD");
        self.pr.take_if(|pr| pr == "false");
        self.branch = self.branch.map(|name| name.strip_prefix("refs/heads/").unwrap_or(&name).to_owned());
        if let Some((target, pr)) = self.branch.as_deref().and_then(names::merge_queue_entry) {
            (self.branch, self.merge_queue) = (Some(target), true);
            self.pr.get_or_insert(pr);
        }
        self
    }

    /// `content_id` stands in for a run id or commit that nothing gave. The repository may be left empty.
    pub fn into_run(self, flags: &RunFlags, written_at: Time, content_id: impl Fn() -> String) -> Run {
        let text = |value: Option<String>| value.map(Text::from);
        let id = self.id.unwrap_or_else(content_id);
        // A commit that no other run shares can prove no flake.
        let commit = self.commit.unwrap_or_else(|| format!("unknown-{id}"));
        let changed = self.changed_files.iter().map(|path| path.replace('\\', "/"));
        Run {
            repo: self.repo.unwrap_or_default().into(),
            branch: self.branch.as_deref().unwrap_or("HEAD").into(),
            head_commit: text(self.head_commit.filter(|head| *head != commit)),
            commit: commit.into(),
            pr: text(self.pr),
            merge_queue: self.merge_queue,
            id: id.into(),
            attempt: self.attempt.unwrap_or(1),
            job: self.job.unwrap_or_default().into(),
            shard: text(self.shard),
            variant: flags.variant.as_deref().filter(|variant| !variant.is_empty()).map(Text::from),
            at: flags.at.unwrap_or(written_at),
            subject: self.subject.and_then(|message| message.lines().next().map(str::to_owned)),
            author: text(self.author),
            url: self.url,
            runner: text(self.runner),
            changed_files: changed.map(|path| path.trim_start_matches("./").into()).collect(),
            tags: flags.tags.iter().cloned().collect(),
        }
    }
}

/// The `--repo` flag of queries and decisions.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct RepoFlag {
    /// The repository, such as acme/shop [default: from the CI environment, then git]
    #[arg(long, global = true)]
    pub repo: Option<String>,
}

pub const NO_REPO: &str = "cannot tell which repository this is: pass --repo OWNER/NAME";

impl RepoFlag {
    pub fn find(&self, env: &Env) -> Option<String> {
        let named = self.repo.clone().filter(|repo| !repo.is_empty()).or_else(|| detect(env)?.repo);
        named.or_else(|| repo_of_checkout(&Checkout::find(env).git()?))
    }

    pub fn require(&self, env: &Env) -> anyhow::Result<String> {
        self.find(env).context(NO_REPO)
    }
}

/// The CI system that runs this job, if it is a known one.
pub fn ci_name(env: &Env) -> Option<&'static str> {
    ci::System::of(env).map(ci::System::name)
}

fn detect(env: &Env) -> Option<Context> {
    let event = env.get("GITHUB_EVENT_PATH").and_then(|path| std::fs::read(path).ok());
    ci::detect(env, &event.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
}

fn repo_of_checkout(git: &Git) -> Option<String> {
    let remote = git.line(&["config", "--get", "remote.origin.url"]);
    let folder = || Some(git.root().file_name()?.to_string_lossy().into_owned());
    remote.as_deref().and_then(names::repo_of_remote).or_else(folder)
}
