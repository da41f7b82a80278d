//! What one line of `go test`'s text is.

use std::borrow::Cow;

use flakeline_core::upload::AttemptOutcome;

use crate::text::{pattern, seconds, without_colour};

pub enum Line<'a> {
    Run(&'a str),
    /// The output that follows is this test's.
    Switch(&'a str),
    /// `before` is a subtest's indentation, or output that did not end its line.
    Result {
        name: &'a str,
        outcome: AttemptOutcome,
        duration_ms: u32,
        before: &'a str,
    },
    /// A bare `PASS` or `FAIL`, which a test binary prints when it has run everything.
    Verdict {
        failed: bool,
    },
    Package {
        name: &'a str,
        failed: bool,
        cached: bool,
    },
    /// The compiler's heading.
    Build(&'a str),
    /// A heading in gotestsum's summary.
    Summary {
        failed: bool,
    },
    /// gotestsum's last line.
    Done {
        reruns: bool,
    },
    StepFailed,
    Cancelled,
    Output,
}

impl<'a> Line<'a> {
    pub fn of(line: &'a str) -> Line<'a> {
        let known = match line.as_bytes() {
            [b'=', b'=', b'=', b' ', ..] => Line::heading(&line[4..]),
            b"PASS" | b"FAIL" => Some(Line::Verdict { failed: line == "FAIL" }),
            [b'o', b'k', ..] | [b'F', b'A', b'I', b'L', ..] | [b'?', ..] => Line::package(line),
            [b'#', b' ', ..] => {
                line[2..].split(' ').next().map(|name| Line::Build(name.trim_matches(['[', ']'])))
            }
            _ if line.starts_with("DONE ") && line.contains(" test") => {
                Some(Line::Done { reruns: line.contains(" runs, ") })
            }
            _ if line.starts_with("Process completed with exit code") => Some(Line::StepFailed),
            _ if line == "The operation was canceled." => Some(Line::Cancelled),
            _ => None,
        };
        known.or_else(|| Line::result(line)).unwrap_or(Line::Output)
    }

    fn heading(text: &'a str) -> Option<Line<'a>> {
        let (word, name) = text.split_once(' ').unwrap_or((text, ""));
        match word {
            "RUN" if !name.trim().is_empty() => Some(Line::Run(name.trim())),
            "CONT" | "NAME" | "PAUSE" => Some(Line::Switch(name.trim())),
            "Failed" | "Errors" | "FAIL:" => Some(Line::Summary { failed: true }),
            "Skipped" if name.is_empty() => Some(Line::Summary { failed: false }),
            _ => None,
        }
    }

    fn result(line: &'a str) -> Option<Line<'a>> {
        let start = memchr::memmem::rfind(line.as_bytes(), b"--- ")?;
        let (word, rest) = line[start + 4..].split_once(": ")?;
        let outcome = match word {
            "PASS" => AttemptOutcome::Passed,
            "FAIL" => AttemptOutcome::Failed,
            "SKIP" => AttemptOutcome::Skipped,
            _ => return None,
        };
        // Go writes a name's spaces as underscores. A benchmark has no time.
        let (name, time) = rest.split_once(' ').unwrap_or((rest, ""));
        let time = time.trim_start_matches('(').split([' ', ')']).next().unwrap_or_default();
        let duration_ms = seconds(time.trim_end_matches('s'));
        (!name.is_empty()).then_some(Line::Result { name, outcome, duration_ms, before: &line[..start] })
    }

    fn package(line: &'a str) -> Option<Line<'a>> {
        let ending = pattern!(
            r"^(ok|FAIL|\?)(?:\s+(\S+)\s+(?:\d+[.,]\d+(?:s| seconds)|\(cached\)|\[\w+ failed\]|\[no test files\])|\t(\S+)$)"
        );
        let found = ending.captures(line)?;
        let name = found.get(2).or(found.get(3))?.as_str();
        Some(Line::Package { name, failed: &found[1] == "FAIL", cached: line.contains("(cached)") })
    }
}

/// The job that `gh run view --log` names, and the line without what CI and terminals add to it.
pub fn without_decoration(raw: &str) -> (&str, Cow<'_, str>) {
    let mut line = raw.trim_end().trim_start_matches('\u{feff}');
    let mut job = "";
    if line.starts_with('{') {
        return (job, line.into());
    }
    // Stamps are GitHub's, GitLab's (with a stream number), Jenkins's and Buildkite's.
    if line.contains("Z ") || line.ends_with('Z') || line.starts_with(['[', '\x1b']) {
        let stamp = pattern!(
            r"^(?:(?:[^\t]*\t[^\t]*\t\x{feff}?)?[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z(?: [0-9a-f]{2}[OE][ +]| |$)|\[[0-9T:.-]{8,}Z?\] |\x1b_bk;t=[0-9]+\x07)"
        );
        if let Some(found) = stamp.find(line) {
            job = found.as_str().split_once('\t').map_or("", |(job, _)| job);
            line = &line[found.end()..];
        }
    }
    let marks = ["##[error]", "##[warning]", "##[group]", "::group::", "\x16"];
    line = marks.iter().find_map(|mark| line.strip_prefix(mark)).unwrap_or(line);
    (job, without_colour(line))
}
