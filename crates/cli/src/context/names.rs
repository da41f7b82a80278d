//! What CI systems and git pack into names.

/// A tag as a branch name, spelled so that a tag called `main` is not trunk.
pub fn tag_ref(tag: String) -> String {
    format!("refs/tags/{tag}")
}

/// `acme/shop` from any spelling of its remote, without the credentials that one may hold.
pub fn repo_of_remote(remote: &str) -> Option<String> {
    let path = match remote.trim().split_once("://") {
        Some(("file", _)) => return None,
        Some((_, rest)) => rest.split_once('/')?.1,
        // A single letter before the colon is a Windows drive.
        None => remote.trim().split_once(':').filter(|(host, _)| host.len() > 1)?.1,
    };
    let path = path.split(['?', '#']).next()?.trim_matches('/');
    Some(path.strip_suffix(".git").unwrap_or(path).to_owned()).filter(|repo| !repo.is_empty())
}

/// The target branch and pull request in `gh-readonly-queue/main/pr-12-9f2c`.
pub fn merge_queue_entry(branch: &str) -> Option<(String, String)> {
    let (target, entry) = branch.strip_prefix("gh-readonly-queue/")?.rsplit_once("/pr-")?;
    Some((target.to_owned(), entry.split('-').next()?.to_owned()))
}

/// Splits `rspec 2/8`, `e2e (2 of 8)` or `unit-shard-2` into the job's stable name and its shard.
pub fn split_shard(job: &str) -> Option<(String, String)> {
    const SEPARATORS: [char; 7] = [' ', '-', '_', '#', '(', '[', ':'];
    let (before, last) = split_number(job.trim_end_matches([')', ']', ' ']))?;
    let counted = ["/", " of ", "-of-", "_of_"]
        .iter()
        .find_map(|link| split_number(before.strip_suffix(link)?))
        .filter(|(name, index)| *index <= last && name.ends_with(SEPARATORS));
    let (name, shard) = counted.unwrap_or((before, last));
    let name = name.trim_end_matches(SEPARATORS);
    let word = name.rsplit(SEPARATORS).next()?;
    let name = if ["shard", "split", "chunk", "batch", "partition"].contains(&&*word.to_lowercase()) {
        name[..name.len() - word.len()].trim_end_matches(SEPARATORS).trim_end_matches(" /")
    } else {
        counted.map(|_| name)?
    };
    Some((name.to_owned(), shard.to_string()))
}

fn split_number(text: &str) -> Option<(&str, u32)> {
    let before = text.trim_end_matches(|c: char| c.is_ascii_digit());
    Some((before, text[before.len()..].parse().ok()?))
}
