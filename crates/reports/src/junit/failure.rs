//! What a `failure` or `error` element says, in each dialect.

use flakeline_core::upload::{Attempt, AttemptOutcome, Evidence, TestResult};

use crate::fault::{self, Fault, before_frames};
use crate::report::Report;
use crate::text::{clean, join, pattern, seconds};
use crate::xml::Element;
use crate::{Runner, go};

/// Some runners only show themselves when a test fails.
pub fn runner_of(element: &Element) -> Runner {
    match element.get("type") {
        "testCodeFailure" | "testTimeoutFailure" | "hookFailed" | "cancelledByParent" => Runner::Node,
        kind if kind.starts_with("PHPUnit") => Runner::Phpunit,
        _ if element.get("message").starts_with("XCTAssert") => Runner::Xcode,
        _ if element.get("message").starts_with("exited with error code") => Runner::Bazel,
        _ => Runner::Unknown,
    }
}

/// `name` is the test's, and `output` what this attempt printed.
pub fn faults(runner: Runner, element: &Element, name: &str, output: &str) -> Vec<Fault> {
    let body = join([element.text.trim(), element.text_at(&["stackTrace"]).trim()], "\n");
    let given = Fault::new(element.get("type"), element.get("message"), &body);
    let fault = match runner {
        Runner::Go if matches!(&*given.message, "" | "Failed") => return go::faults(&given.trace),
        Runner::Pytest if given.error_type.is_empty() => super::pytest::fault(given),
        Runner::Playwright => return playwright(given),
        Runner::Node => node(given),
        Runner::Nextest => nextest(given, output),
        Runner::Jest if given.trace.starts_with("{\"") => jest_hook(given),
        // These know only that a process failed. Its output is all that tells one failure from another.
        Runner::Ctest if given.message == "Failed" => Fault::new("", output, ""),
        Runner::Ctest => Fault::new(&given.message, output, ""),
        Runner::Bazel if given.message.starts_with("exited with error code") => Fault::default(),
        _ => plain(runner, given, name),
    };
    vec![fault]
}

pub fn headline(faults: &[Fault]) -> String {
    faults.first().unwrap_or(&Fault::default()).headline()
}

fn plain(runner: Runner, given: Fault, name: &str) -> Fault {
    let says_nothing = matches!(
        &*given.message.to_lowercase(),
        "" | "failed" | "failure" | "error" | "test failed" | "test failure" | "assertion failed"
    );
    let cut = given.message.strip_suffix("...").or(given.message.strip_suffix('…'));
    // Vitest and Mocha leave the compared values out of the attribute.
    let is_partial = cut.is_some() || matches!(runner, Runner::Vitest | Runner::Mocha | Runner::Jest);
    if !says_nothing && !is_partial || given.trace.is_empty() {
        return given;
    }
    let mut body = given.trace.as_str();
    if let Some((first, rest)) = body.split_once('\n').filter(|_| runner == Runner::Phpunit) {
        body = if first.contains("::") && first.contains(name) { rest } else { body };
    }
    if !says_nothing {
        let Some(start) = body.find(cut.unwrap_or(&given.message)) else { return given };
        let message = join([before_frames(&body[start..]), mocha_diff(runner, body)], "\n");
        return if message.len() > given.message.len() { Fault { message, ..given } } else { given };
    }
    let printed = Fault::printed(body.trim_start_matches("● Test suite failed to run"));
    let error_type = if printed.error_type.is_empty() { given.error_type } else { printed.error_type };
    Fault { error_type, message: printed.message, trace: given.trace }
}

/// Mocha prints the difference below the frames.
fn mocha_diff(runner: Runner, body: &str) -> &str {
    body.find("+ expected - actual").filter(|_| runner == Runner::Mocha).map_or("", |at| &body[at..])
}

/// The body is what the terminal shows: a heading, each error of the first attempt, then each retry.
fn playwright(given: Fault) -> Vec<Fault> {
    let first_attempt = given.trace.split("\n    Retry #").next().unwrap_or_default();
    let is_heading = |line: &&str| line.contains(" › ") && pattern!(r":\d+:\d+ › ").is_match(line);
    let mut lines = first_attempt.lines().peekable();
    let indent = if lines.next_if(is_heading).is_some() { "    " } else { "" };
    let lines = lines.take_while(|line| !pattern!(r"^\s*(?:attachment #\d|Error Context: )").is_match(line));
    let text = lines.map(|line| line.strip_prefix(indent).unwrap_or(line)).collect::<Vec<_>>().join("\n");
    // After the frames of one error, a blank line and unindented text begin the next.
    let starts = pattern!(r"(?m)^ +at .*\n\n\S")
        .find_iter(&text)
        .map(|found| text.floor_char_boundary(found.end() - 1));
    let bounds: Vec<usize> = std::iter::once(0).chain(starts).chain([text.len()]).collect();
    let errors =
        bounds.windows(2).map(|pair| crate::fault::without_call_log(Fault::printed(&text[pair[0]..pair[1]])));
    let errors: Vec<Fault> = errors.collect();
    if errors.iter().all(|error| error.message.is_empty()) { vec![given] } else { errors }
}

/// Node wraps the real error as the `cause` of one of its own.
fn node(given: Fault) -> Fault {
    let Some((_, cause)) = given.trace.split_once("cause: ").filter(|(_, cause)| !cause.starts_with('\''))
    else {
        return given;
    };
    let cause = Fault::printed(cause);
    let error_type = if cause.error_type.is_empty() { given.error_type } else { cause.error_type };
    Fault { error_type, message: given.message, trace: cause.trace }
}

/// The type only says how the process ended, and the attribute at most where it panicked.
fn nextest(given: Fault, output: &str) -> Fault {
    let text = if given.trace.contains("panicked at") { given.trace.clone() } else { clean(output) };
    let panics = pattern!(r"(?m)^thread '.*?'(?: \(\d+\))? panicked at (.*)\n?");
    let Some(first) = panics.find(&text) else { return plain(Runner::Nextest, given, "") };
    let trace = &text[first.start()..];
    let messages = panics.captures_iter(trace).zip(panics.split(trace).skip(1)).map(|(place, after)| {
        // Before Rust 1.73 the message stood on the first line, in quotes.
        let quoted = place.get(1).map_or("", |place| place.as_str());
        join([if quoted.starts_with('\'') { quoted } else { "" }, before_frames(after)], "\n")
    });
    Fault::new("panic", &messages.collect::<Vec<_>>().join("\n"), trace)
}

/// jest-junit writes an error from a hook as JSON.
fn jest_hook(given: Fault) -> Fault {
    let error: serde_json::Value = serde_json::from_str(&given.trace).unwrap_or_default();
    let text = ["stack", "message", "_originalMessage"]
        .iter()
        .find_map(|key| error[key].as_str().filter(|text| !text.is_empty()));
    Fault::printed(text.unwrap_or(&given.trace))
}

/// Attachments follow the Jenkins convention, `[[ATTACHMENT|path]]` in the output.
pub fn output(printed: &str) -> Evidence {
    if !printed.contains("[[ATTACHMENT|") {
        return Evidence { output: printed.into(), ..Evidence::default() };
    }
    let mark = pattern!(r"\[\[ATTACHMENT\|([^\n|]+?)(?:\|[^\n]*?)?\]\]");
    let attachments = mark.captures_iter(printed).map(|found| fault::attachment("", &found[1])).collect();
    Evidence { attachments, output: mark.replace_all(printed, "").into(), ..Evidence::default() }
}

/// A `flakyFailure`, `rerunFailure` or one of their kin.
pub fn retry(runner: Runner, element: &Element, name: &str, report: &Report) -> Attempt {
    let printed = join([element.text_at(&["system-out"]), element.text_at(&["system-err"])], "\n");
    report.failed(seconds(element.get("time")), faults(runner, element, name, &printed), output(&printed))
}

pub fn lacks_output(attempt: &Attempt) -> bool {
    attempt.outcome == AttemptOutcome::Failed
        && attempt.evidence.as_ref().is_none_or(|evidence| evidence.output.is_empty())
}

/// Runners invent a failed case for an import error or a broken hook. It stands for tests that never ran.
pub fn is_outside_tests(
    runner: Runner,
    case: &TestResult,
    failure: Option<&Element>,
    previous: Option<&TestResult>,
) -> bool {
    let name = case.name.as_str();
    let message = failure.map_or("", |failure| failure.get("message"));
    let is_a_file = || crate::paths::is_source_file(name);
    match runner {
        Runner::Pytest => matches!(message, "collection failure" | "internal error"),
        Runner::Jest => {
            name.starts_with("Test execution failure") || case.suite.ends_with("Test suite failed to run")
        }
        Runner::Vitest => {
            let inside = previous.and_then(|previous| previous.name.strip_prefix(name));
            is_a_file() || inside.is_some_and(|rest| rest.starts_with(" > "))
        }
        Runner::Node => is_a_file(),
        Runner::Mocha => {
            pattern!(r#""(?:before|after) (?:all|each)" hook|Uncaught error outside test"#).is_match(name)
        }
        Runner::Go => name == "TestMain" || name.ends_with(" failed]"),
        _ => {
            matches!(name, "" | "initializationError" | "executionError" | "classMethod" | "[build failed]")
                || name == case.suite
                    && name.contains('.')
                    && runner != Runner::Ctest
                    && runner != Runner::Bazel
        }
    }
}
