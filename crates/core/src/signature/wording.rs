//! What runners and assertion libraries say, and what it is worth.

pub(super) fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| byte.is_ascii() && !byte.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

/// Whether `word` is in `list`, which is in lower case.
pub(super) fn is_one_of(word: &[u8], list: &[&str]) -> bool {
    list.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

fn starts_with_any(line: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| line.starts_with(start))
}

/// How much an error's text tells.
pub(super) struct Said {
    /// Only that something failed.
    pub nothing: bool,
    /// That a process exited.
    pub exit_code: bool,
    /// Enough to be recognised in another test.
    pub distinctive: bool,
}

#[rustfmt::skip]
const FILLER: &[&str] = &[
    "a", "an", "the", "with", "was", "is", "has", "in", "no", "non", "zero", "see", "for", "details", "log", "logs",
    "output", "test", "tests", "case", "step", "script", "process", "command", "completed", "finished", "returned",
    "fail", "failed", "failure", "error", "err", "exception", "unknown", "occurred", "message", "null", "none",
    "exit", "exited", "status", "code", "assert", "assertion", "false", "java", "lang", "junit", "framework",
    "assertionerror", "assertionfailederror", "testcodefailure", "failuretype", "cause", "exitcode", "signal",
];

impl Said {
    pub fn in_text(text: &[u8]) -> Said {
        const ENOUGH_WORDS: usize = 4;
        let (mut telling, mut exit_code, mut timeout) = (0, false, false);
        for word in words(text) {
            exit_code |= is_one_of(word, &["exit", "exited"]);
            timeout |= is_one_of(word, &["timeout", "timed", "deadline"]);
            if telling < ENOUGH_WORDS && !is_one_of(word, FILLER) {
                telling += 1;
            }
        }
        Said { nothing: telling == 0, exit_code, distinctive: telling == ENOUGH_WORDS && !timeout }
    }
}

pub(super) fn is_assertion_type(error_type: &str) -> bool {
    ["ssert", "Comparison", "xpect", "NotSatisfied", "Xunit.Sdk"].iter().any(|part| error_type.contains(part))
}

pub(super) fn is_error_name(name: &str) -> bool {
    !name.contains(' ') && ["Error", "Exception", "Failure"].iter().any(|end| name.ends_with(end))
}

pub(super) fn starts_error(line: &str) -> bool {
    line.split_once(':').is_some_and(|(name, _)| is_error_name(name) || name == "panic")
        || (line.starts_with("thread '") && line.contains("panicked at "))
}

/// Whether the line sets an expected value against an actual one.
pub(super) fn compares(line: &str, in_assertion: bool) -> bool {
    const ANYWHERE: &[&str] = &[
        "expected",
        "expect",
        "expecting",
        "want",
        "wanted",
        "actual",
        "assert",
        "assertion",
        "mismatch",
        "instead",
    ];
    const IN_ASSERTION: &[&str] =
        &["got", "received", "but", "should", "equal", "equals", "than", "be", "differ", "found", "was"];
    names_a_value(line)
        || line.as_bytes().windows(3).any(|three| matches!(three, b"== " | b"!= " | b">= " | b"<= "))
        || words(line.as_bytes())
            .any(|word| is_one_of(word, ANYWHERE) || (in_assertion && is_one_of(word, IN_ASSERTION)))
}

pub(super) fn names_a_value(line: &str) -> bool {
    starts_with_any(
        line,
        &[
            "Expected", "expected", "Received", "Actual", "actual", "But was", "but was", "left:", "right:",
            "got",
        ],
    )
}

/// The error on a line that introduces a cause.
pub(super) fn cause_in(line: &str) -> Option<&str> {
    ["Caused by:", "[cause]:", "---> "].iter().find_map(|start| line.strip_prefix(start)).map(str::trim_start)
}

/// The heading of one thread in a JVM's dump.
pub(super) fn starts_thread(line: &str) -> bool {
    line.starts_with('"') && [" prio=", " tid=", " Id="].iter().any(|field| line.contains(field))
}

pub(super) fn starts_appendix(line: &str) -> bool {
    const STARTS: &[&str] = &[
        "attachment #",
        "Error Context:",
        "Browser logs:",
        "Build info:",
        "(Session info:",
        "Stacktrace:",
        "Ignored nodes:",
        "Full thread dump",
        "stack backtrace:",
        "Stack backtrace:",
        "running tests:",
    ];
    starts_with_any(line, STARTS)
}

/// Lines that name the test, count frames or decorate, and say nothing about the error.
pub(super) fn is_noise(line: &str) -> bool {
    const STARTS: &[&str] = &[
        "=== RUN",
        "=== PAUSE",
        "=== CONT",
        "=== NAME",
        "--- FAIL",
        "--- PASS",
        "--- End of",
        "FAIL\t",
        "Test:",
        "Retry #",
        "note: run with",
        "note: Some details",
        "Traceback (most",
        "During handling of",
        "The above exception",
        "[signal SIG",
        "[…]",
    ];
    starts_with_any(line, STARTS)
        || (line.starts_with("... ") && (line.ends_with(" more") || line.ends_with(" omitted")))
        || (line.starts_with('[') && line.contains("] › "))
        || line.ends_with("───")
        || line.chars().all(|c| matches!(c, '^' | '~' | '=' | '-' | '_' | ' ' | '⎯'))
}

/// Whether a line of a test's output reports something going wrong.
pub(super) fn reports_failure(line: &str) -> bool {
    const WORDS: &[&str] = &[
        "fail",
        "failed",
        "failure",
        "fatal",
        "panic",
        "panicked",
        "assert",
        "assertion",
        "expected",
        "want",
        "refused",
        "denied",
        "timeout",
        "timed",
        "killed",
        "aborted",
        "segmentation",
        "cannot",
        "unable",
        "not",
    ];
    let ends_with = |word: &[u8], end: &str| {
        word.len().checked_sub(end.len()).is_some_and(|at| word[at..].eq_ignore_ascii_case(end.as_bytes()))
    };
    !is_noise(line)
        && (location_first(line)
            || names_a_value(line)
            || words(line.as_bytes()).any(|word| {
                is_one_of(word, WORDS) || ends_with(word, "error") || ends_with(word, "exception")
            }))
}

fn location_first(line: &str) -> bool {
    super::frame::location(line).is_some()
}
