//! Finds the commits that touched a test's area after its last failure.

use std::collections::{BTreeMap, HashSet};

use flakeline_core::Text;
use serde::Deserialize;

use super::client::Repo;
use crate::trouble::Trouble;

/// GitHub lists so many of a comparison's files.
const MOST_FILES_COMPARED: usize = 300;
const MAX_PATHS: usize = 5;

#[derive(Deserialize)]
struct Comparison {
    commits: Vec<Commit>,
    #[serde(default)]
    files: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    filename: String,
}

#[derive(Deserialize)]
struct Commit {
    sha: String,
    commit: Details,
}

#[derive(Deserialize)]
struct Details {
    message: String,
}

/// Each commit with its subject; none if GitHub cannot compare. `area` holds paths as reports and stacks spell them.
pub async fn later(
    repo: Repo<'_>,
    failed: &str,
    branch: &str,
    area: &[Text],
) -> Result<Option<BTreeMap<String, String>>, Trouble> {
    let is_plain = |name: &str| {
        !name.contains("..") && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c))
    };
    if !is_plain(failed) || !is_plain(branch) {
        return Ok(None);
    }
    let Comparison { commits, files } = match repo.get(&format!("/compare/{failed}...{branch}"), &[]).await {
        Ok(Some(comparison)) => comparison,
        Ok(None) | Err(Trouble::Misconfigured(_) | Trouble::Refused(_)) => return Ok(None),
        Err(trouble) => return Err(trouble),
    };
    let ends_in = |path: &str, tail: &str| {
        path.strip_suffix(tail).is_some_and(|head| head.is_empty() || head.ends_with('/'))
    };
    let changed = files.iter().map(|file| file.filename.as_str());
    let mut paths: Vec<_> =
        changed.filter(|path| area.iter().any(|own| ends_in(path, own) || ends_in(own, path))).collect();
    if files.len() >= MOST_FILES_COMPARED {
        paths.extend(area.iter().map(Text::as_str));
    }
    let (since, mut found): (HashSet<_>, _) =
        (commits.into_iter().map(|commit| commit.sha).collect(), BTreeMap::new());
    for path in paths.into_iter().take(MAX_PATHS) {
        let touching: Vec<Commit> =
            repo.get("/commits", &[("sha", branch), ("path", path)]).await?.unwrap_or_default();
        let subject = |it: Commit| (it.sha, it.commit.message.lines().next().unwrap_or_default().to_owned());
        found.extend(touching.into_iter().filter(|commit| since.contains(&commit.sha)).map(subject));
    }
    Ok(Some(found))
}
