//! Paths as parts of a test's identity: the same in every checkout folder and on every system.

use std::path::{Path, PathBuf};

use flakeline_core::Text;
use flakeline_core::upload::TestResult;
use foldhash::HashMap;

const MONOREPO_FOLDERS: [&str; 4] = ["/packages/", "/apps/", "/libs/", "/services/"];

/// Turns the paths in one report into labels.
pub struct Paths {
    root: PathBuf,
    /// The report's own folder and those above it in the checkout, nearest first, relative to the root.
    bases: Vec<String>,
    labels: HashMap<Text, Text>,
    /// The absolute paths that each label was guessed for, with no checkout to go by.
    guesses: HashMap<Text, Vec<String>>,
}

impl Paths {
    pub fn new(root: &Path, report: &Path) -> Paths {
        let report = std::path::absolute(report).unwrap_or_default();
        let inside = report.strip_prefix(root).ok().filter(|_| root.is_absolute());
        let folders = inside.into_iter().flat_map(|report| report.ancestors().skip(1));
        let bases = folders.map(|folder| forward(&folder.to_string_lossy())).collect();
        Paths { root: root.into(), bases, labels: HashMap::default(), guesses: HashMap::default() }
    }

    /// `path` relative to the checkout, as far as that can be known.
    pub fn label(&mut self, path: &str) -> Text {
        if let Some(known) = self.labels.get(path) {
            return known.clone();
        }
        let plain = forward(path);
        let label = if is_absolute(&plain) {
            self.in_checkout(&plain).map(Text::new).unwrap_or_else(|| {
                let guess = Text::new(conventional_tail(&plain));
                self.guesses.entry(guess.clone()).or_default().push(plain);
                guess
            })
        } else {
            // A monorepo's package writes paths relative to itself, and its report somewhere below itself.
            let mut candidates = self.bases.iter().map(|base| forward(&format!("./{base}/{plain}")));
            candidates.find(|candidate| self.holds(candidate)).unwrap_or(plain).into()
        };
        self.labels.insert(path.into(), label.clone());
        label
    }

    /// Where files were given one label, begins their suites with the folders in which they differ.
    pub fn tell_apart(&self, results: &mut [TestResult]) {
        let mut missing: HashMap<&str, (&str, &str)> = HashMap::default();
        for (label, paths) in self.guesses.iter().filter(|(_, paths)| paths.len() > 1) {
            let shared =
                |path: &String| path.bytes().zip(paths[0].bytes()).take_while(|(a, b)| a == b).count();
            let shared = &paths[0].as_bytes()[..paths.iter().map(shared).min().unwrap_or(0)];
            let start = memchr::memrchr(b'/', shared).map_or(0, |at| at + 1);
            let folders = |path: &'_ str| start.min(path.len() - label.len())..path.len() - label.len();
            missing.extend(paths.iter().map(|path| (path.as_str(), (label.as_str(), &path[folders(path)]))));
        }
        for result in results.iter_mut().filter(|_| !missing.is_empty()) {
            let found = result.file.as_deref().and_then(|file| missing.get(file));
            if let Some((_, folders)) = found.filter(|(label, _)| result.suite.starts_with(label)) {
                result.suite = smol_str::format_smolstr!("{folders}{}", result.suite);
            }
        }
    }

    /// The label of `file`, which its runner gives relative to `folder`.
    pub fn label_below(&mut self, folder: &str, file: &str) -> Text {
        let whole = forward(&format!("{folder}/{file}"));
        let known =
            self.in_checkout(&whole).or_else(|| Some(&whole[last_of(&whole, &MONOREPO_FOLDERS)? + 1..]));
        known.filter(|_| is_absolute(folder)).map(Text::new).unwrap_or_else(|| self.label(file))
    }

    /// An absolute path's part below the checkout, also when a container or another job had it elsewhere.
    pub fn in_checkout<'a>(&self, path: &'a str) -> Option<&'a str> {
        if !self.root.is_absolute() {
            return None;
        }
        let root = forward(&self.root.to_string_lossy());
        let below = path.strip_prefix(root.as_str()).and_then(|rest| rest.strip_prefix('/'));
        let mut tails = path.match_indices('/').take(64).map(|(at, _)| &path[at + 1..]);
        below.or_else(|| tails.find(|tail| self.holds(tail)))
    }

    fn holds(&self, relative: &str) -> bool {
        self.root.join(relative).is_file()
    }
}

/// With forward slashes, and without `file://`, `.` or `..` parts that can be resolved.
pub fn forward(path: &str) -> String {
    let path = path.strip_prefix("file://").unwrap_or(path);
    let mut parts = Vec::new();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    let rooted = path.starts_with(['/', '\\']) && !parts.first().is_some_and(|first| first.ends_with(':'));
    format!("{}{}", if rooted { "/" } else { "" }, parts.join("/"))
}

pub fn is_absolute(path: &str) -> bool {
    matches!(path.as_bytes(), [b'/' | b'\\', ..] | [_, b':', b'/' | b'\\', ..]) || path.starts_with("file://")
}

/// With no checkout to compare with, a path counts from the folder where projects usually keep tests.
fn conventional_tail(path: &str) -> &str {
    let sources = || last_of(path, &["/src/", "/test/", "/tests/", "/spec/", "/e2e/", "/cypress/"]);
    let own_folder =
        || path.rmatch_indices('/').nth(1 + usize::from(path.contains("/__tests__/"))).map(|(at, _)| at);
    let start = last_of(path, &MONOREPO_FOLDERS).or_else(sources).or_else(own_folder);
    path[start.unwrap_or(0)..].trim_start_matches('/')
}

fn last_of(path: &str, folders: &[&str]) -> Option<usize> {
    folders.iter().filter_map(|folder| path.rfind(folder)).max()
}

fn extension(path: &str) -> &str {
    path.rsplit_once('.').map_or("", |(_, extension)| extension)
}

/// JavaScript and TypeScript, where a title says nothing of its file.
pub fn is_script(path: &str) -> bool {
    matches!(extension(path), "js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts" | "vue" | "svelte")
}

/// Whether a suite's or class's name is really the path of a source file.
pub fn is_source_file(name: &str) -> bool {
    let other = matches!(
        extension(name),
        "py" | "rb"
            | "php"
            | "t"
            | "feature"
            | "bats"
            | "sh"
            | "dart"
            | "exs"
            | "lua"
            | "cpp"
            | "cc"
            | "swift"
    );
    // A title may end in a file's name too: "loads index.js".
    (other || is_script(name))
        && (is_absolute(name) || !name.split(['/', '\\']).next().is_some_and(|first| first.contains(' ')))
}
