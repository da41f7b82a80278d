//! From the files, folders and globs that a user names to report files.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::HashSet;
use globset::GlobBuilder;
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::format;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReportFile {
    pub path: PathBuf,
    pub modified: SystemTime,
}

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("no test report matches {pattern}; looked in {}", .looked_in.display())]
    NoMatch { pattern: String, looked_in: PathBuf },
    #[error("{0}")]
    BadGlob(#[from] globset::Error),
    #[error("{}: {cause}", .path.display())]
    Io { path: PathBuf, cause: io::Error },
}

/// The files in the order of the patterns, and by path within one. A file that is found twice counts once.
pub fn find(patterns: &[impl AsRef<Path>]) -> Result<Vec<ReportFile>, FindError> {
    let (mut files, mut seen) = (Vec::new(), HashSet::default());
    for pattern in patterns {
        for path in expand(pattern.as_ref())? {
            let modified = fs::metadata(&path).and_then(|metadata| metadata.modified());
            let modified = modified.map_err(|cause| FindError::Io { path: path.clone(), cause })?;
            if seen.insert(fs::canonicalize(&path).unwrap_or_else(|_| path.clone())) {
                files.push(ReportFile { path, modified });
            }
        }
    }
    Ok(files)
}

fn expand(pattern: &Path) -> Result<Vec<PathBuf>, FindError> {
    let is_literal = |part: &&std::ffi::OsStr| !part.to_string_lossy().contains(['*', '?', '[', '{']);
    // A name that exists is meant literally, whatever marks it has.
    let (base, matches): (PathBuf, _) = if pattern.exists() {
        (pattern.into(), vec![pattern.into()])
    } else {
        let base: PathBuf = pattern.parent().unwrap_or(pattern).iter().take_while(is_literal).collect();
        let matches = glob(&base, pattern.strip_prefix(&base).unwrap_or(pattern))?;
        (base, matches)
    };
    let mut files = Vec::new();
    for path in matches {
        if path.is_dir() { files.extend(search(&path)?) } else { files.push(path) }
    }
    if files.is_empty() {
        let looked_in = std::path::absolute(Path::new(".").join(&base)).unwrap_or(base);
        return Err(FindError::NoMatch { pattern: pattern.display().to_string(), looked_in });
    }
    Ok(files)
}

fn glob(base: &Path, below: &Path) -> Result<Vec<PathBuf>, FindError> {
    let text = below.to_string_lossy();
    let matcher = GlobBuilder::new(&text).literal_separator(true).build()?.compile_matcher();
    let depth = if text.contains("**") { usize::MAX } else { below.iter().count() };
    let start = if base.as_os_str().is_empty() { Path::new(".") } else { base };
    let found = walk(start, depth, &text)?;
    let relative =
        found.iter().filter_map(|(path, is_folder)| Some((path.strip_prefix(start).ok()?, is_folder)));
    // `**` reaches the files itself; a folder that another pattern matches is searched.
    let matched =
        relative.filter(|(path, is_folder)| matcher.is_match(path) && !(**is_folder && text.ends_with("**")));
    Ok(matched.map(|(path, _)| base.join(path)).collect())
}

/// The files below a folder, except those that plainly are not reports.
fn search(folder: &Path) -> Result<Vec<PathBuf>, FindError> {
    let files = walk(folder, usize::MAX, "")?.into_par_iter().filter(|(_, is_folder)| !is_folder);
    Ok(files.map(|(path, _)| path).filter(|path| format::may_be_report(path)).collect())
}

/// Every file and folder below `start`, sorted, with whether it is a folder. Links are followed, as Bazel needs.
fn walk(start: &Path, depth: usize, pattern: &str) -> Result<Vec<(PathBuf, bool)>, FindError> {
    // Dependencies bring their own sample reports.
    let unwanted: Vec<_> =
        [".git", "node_modules"].into_iter().filter(|name| !pattern.contains(name)).collect();
    let walker = WalkDir::new(start).min_depth(1).max_depth(depth).follow_links(true).sort_by_file_name();
    let mut found = Vec::new();
    for entry in
        walker.into_iter().filter_entry(|entry| !unwanted.iter().any(|name| entry.file_name() == *name))
    {
        match entry {
            Ok(entry) if entry.file_type().is_dir() => found.push((entry.into_path(), true)),
            Ok(entry) if entry.file_type().is_file() => found.push((entry.into_path(), false)),
            Ok(_) => {}
            Err(error) => {
                let path = error.path().unwrap_or(start).to_owned();
                // A loop of links or a dangling one hides nothing, but a folder that cannot be listed may.
                let hides_nothing = |cause: &io::Error| cause.kind() == io::ErrorKind::NotFound;
                if let Some(cause) = error.into_io_error().filter(|cause| !hides_nothing(cause)) {
                    return Err(FindError::Io { path, cause });
                }
            }
        }
    }
    Ok(found)
}
