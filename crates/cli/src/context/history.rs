//! Asks git for what flags and the CI system left open, and for nothing else.

use std::time::Duration;

use xxhash_rust::xxh3::xxh3_64;

use super::{Base, Context};
use crate::git::Git;

const MAX_CHANGED_FILES: usize = 1000;
const FETCH_PATIENCE: Duration = Duration::from_secs(3);

pub fn fill_in(context: &mut Context, git: &Git, in_ci: bool) {
    let may_be_edited = context.commit.is_none() && !in_ci;
    let branch_is_named = context.branch.is_some();
    if !branch_is_named {
        let head = git.line(&["symbolic-ref", "--quiet", "HEAD"]);
        context.branch = head.and_then(|name| name.strip_prefix("refs/heads/").map(str::to_owned));
    }
    let described = context.commit.is_some() && context.subject.is_some() && context.author.is_some();
    if described && !context.changed_files.is_empty() {
        return;
    }
    let Some(commit) = Commit::read(git, context.commit.as_deref().unwrap_or("HEAD")) else { return };
    if context.changed_files.is_empty() {
        context.changed_files = changed_files(git, &commit, context.base.as_ref(), |_| false);
        context.unlisted = context.changed_files.is_empty().then(|| commit.clone());
    }
    context.subject.get_or_insert(commit.subject);
    context.author.get_or_insert(commit.author);
    let sha = context.commit.get_or_insert(commit.sha);
    if may_be_edited && let Some(edits) = uncommitted_edits(git) {
        // Failing, editing and passing on a laptop is a fix, and must not pass for a flake on trunk.
        sha.push_str(&format!("+{:08x}", edits as u32));
        if let Some(branch) = context.branch.as_mut().filter(|_| !branch_is_named) {
            branch.push_str("+edits");
        }
    }
}

/// Fetches the base that a shallow clone lacks. That takes a round trip, so it is asked for apart.
pub fn fetch_changed_files(context: &mut Context, git: &Git) {
    if let Some(commit) = context.unlisted.take() {
        let fetched = std::cell::OnceCell::new();
        let fetch_once = |sha: &str| fetched.set(()).is_ok() && fetch(git, sha);
        context.changed_files = changed_files(git, &commit, context.base.as_ref(), fetch_once);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Commit {
    sha: String,
    parent: Option<String>,
    author: String,
    subject: String,
}

impl Commit {
    /// From the raw object, which names its parents even where a shallow clone hides them.
    fn read(git: &Git, revision: &str) -> Option<Commit> {
        let raw = git.ask(&["cat-file", "--batch"], &format!("{revision}^{{commit}}\n"))?;
        let (headers, message) = raw.split_once("\n\n")?;
        let header = |name: &str| headers.lines().find_map(|line| line.strip_prefix(name));
        Some(Commit {
            sha: headers.split(' ').next()?.to_owned(),
            parent: header("parent ").map(str::to_owned),
            author: header("author ")?.split(" <").next()?.to_owned(),
            subject: message.lines().next().unwrap_or_default().to_owned(),
        })
    }
}

/// Empty where the base cannot be had: listing every file as changed would mislead triage.
fn changed_files(
    git: &Git,
    commit: &Commit,
    base: Option<&Base>,
    fetch: impl Fn(&str) -> bool,
) -> Vec<String> {
    let diff = |range: String| {
        git.paths(&["diff", "--name-only", "--no-renames", "-z", "--end-of-options", &range, "--"])
    };
    let since = |base: &str| {
        let range = format!("{base}..{}", commit.sha);
        diff(range.clone()).or_else(|| fetch(base).then(|| diff(range)).flatten())
    };
    let against_base = match base {
        Some(Base::Commit(sha)) => since(sha),
        Some(Base::Branch(name)) => diff(format!("origin/{name}...{}", commit.sha)),
        None => None,
    };
    let mut files = against_base.or_else(|| since(commit.parent.as_deref()?)).unwrap_or_default();
    files.truncate(MAX_CHANGED_FILES);
    files
}

/// Brings one commit into a shallow clone. It moves no ref, and a full clone is left alone.
fn fetch(git: &Git, sha: &str) -> bool {
    let quietly =
        ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules"];
    let arguments = [&["fetch", "--depth=1"][..], &quietly, &["--end-of-options", "origin", sha]].concat();
    git.line(&["rev-parse", "--is-shallow-repository"]).as_deref() == Some("true")
        && git.succeeds_within(&arguments, FETCH_PATIENCE)
}

fn uncommitted_edits(git: &Git) -> Option<u64> {
    let patch = git.ask(&["diff", "--no-ext-diff", "--no-textconv", "--no-color", "HEAD", "--"], "")?;
    (!patch.is_empty()).then(|| xxh3_64(patch.as_bytes()))
}
