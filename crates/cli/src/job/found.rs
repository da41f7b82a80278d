//! Looks for a gate's reports, where finding none is a reason to block and not to give up.

use std::path::PathBuf;

use flakeline_reports::{FindError, ReportFile};
use foldhash::HashSet;

#[derive(Default)]
pub struct Found {
    pub files: Vec<ReportFile>,
    /// For each pattern that gave no file, why.
    pub not_found: Vec<String>,
}

/// Files that are not `is_fresh` are left out.
pub fn find_each(patterns: &[PathBuf], is_fresh: impl Fn(&ReportFile) -> bool) -> Result<Found, FindError> {
    let (mut found, mut seen) = (Found::default(), HashSet::default());
    for pattern in patterns {
        match flakeline_reports::find(&[pattern]) {
            Ok(mut files) => {
                files.retain(&is_fresh);
                if files.is_empty() {
                    found
                        .not_found
                        .push(format!("{} matches only reports of an earlier run", pattern.display()));
                }
                found.files.extend(
                    files.into_iter().filter(|file| patterns.len() == 1 || seen.insert(real_path(file))),
                );
            }
            Err(error @ FindError::NoMatch { .. }) => found.not_found.push(error.to_string()),
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

pub fn real_path(file: &ReportFile) -> PathBuf {
    file.path.canonicalize().unwrap_or_else(|_| file.path.clone())
}
