//! From what a failed Go test printed to its faults.

use crate::fault::Fault;
use crate::text::{clean, join, pattern};

/// The subtest is a record of its own, with its own error.
pub const SUBTEST_FAILED: &str = "a subtest failed";

/// The lines by which `go test` itself marks tests and packages.
pub fn is_framing(line: &str) -> bool {
    let marks =
        ["=== RUN", "=== PAUSE", "=== CONT", "=== NAME", "--- PASS: ", "--- FAIL: ", "--- SKIP: ", "FAIL\t"];
    let line = line.trim_start();
    line.starts_with(['=', '-', 'F']) && marks.iter().any(|mark| line.starts_with(mark))
}

pub fn is_crash(line: &str) -> bool {
    ["panic: ", "fatal error: ", "SIGQUIT: ", "SIGSEGV: ", "SIGABRT: ", "*** Test killed"]
        .iter()
        .any(|mark| line.starts_with(mark))
}

/// The names of the tests that a subtest is inside.
pub fn parents(name: &str) -> impl Iterator<Item = &str> {
    name.match_indices('/').map(|(at, _)| &name[..at])
}

/// A subtest's panic is printed under its own name or under that of a test around it.
pub fn are_related(one: &str, other: &str) -> bool {
    one == other || parents(one).any(|parent| parent == other) || parents(other).any(|parent| parent == one)
}

/// A panic and the stacks that follow it.
pub fn crash(text: &str) -> Fault {
    let text = clean(text);
    // What follows these differs from run to run: the tests that happened to be running, and addresses.
    let end =
        pattern!(r"\n\s*(?:goroutine \d|running tests:|\[signal |runtime stack:|panic: )|\n\n| \[recovered");
    let headline = &text[..end.find(&text).map_or(text.len(), |found| found.start())];
    let (kind, message) = headline.split_once(": ").unwrap_or(("", headline));
    Fault::new(kind, message, &text)
}

/// Go prints `t.Log` and `t.Error` alike, so every such entry is part of the message. Other output is not,
/// unless there is nothing else.
pub fn faults(output: &str) -> Vec<Fault> {
    // The mark of a cut would otherwise end the entry that it falls in.
    let output = output.replace("\n[…]\n", " […] ");
    let output = clean(&join(output.lines().filter(|line| !is_framing(line)), "\n"));
    let entry = pattern!(r"^\s*(?:\S+: )?\S+\.go:\d+:(?: |$)");
    let (mut entries, mut in_entry) = (Vec::new(), false);
    for line in output.lines() {
        in_entry = entry.is_match(line) || in_entry && line.starts_with([' ', '\t']);
        if in_entry {
            entries.push(line.trim());
        }
    }
    let from = |mark: &regex::Regex| mark.find(&output).map(|found| &output[found.start()..]);
    let mut faults = Vec::new();
    // Every race has the same message, so only its stacks tell one from another.
    if let Some(race) = from(pattern!(r"(?m)^WARNING: DATA RACE")) {
        faults.push(Fault::new("DATA RACE", "", race));
    }
    faults.extend(from(pattern!(r"(?m)^(?:panic|fatal error): .*\n(?s:.*)^goroutine \d")).map(crash));
    if !entries.is_empty() {
        faults.push(Fault::new("", &entries.join("\n"), ""));
    } else if faults.is_empty() && !output.is_empty() {
        faults.push(Fault::new("", &output, ""));
    }
    faults
}
