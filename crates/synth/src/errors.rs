//! Failures as each language's runner prints them, with the noise of a real run: ids, ports, paths and lines.

use std::fmt::Write;

use fastrand::Rng;
use flakeline_core::upload::{Attachment, Evidence, TestResult};

use crate::catalogue::{Language, Test};

#[derive(Clone, Copy)]
pub enum Fault {
    /// One of the ways in which tests flake.
    Flake(usize),
    /// A regression's own error.
    Bug(usize),
    DeadDatabase,
}

enum Error {
    Mismatch { expected: usize, actual: usize },
    Thrown { kind: &'static str, text: String, method: &'static str },
}

impl Fault {
    /// Regressions come close to flakes on purpose: the same assertion with another value, or the same
    /// timeout in another place.
    fn error(self, random: &mut Rng) -> Error {
        let thrown = |kind, method, text| Error::Thrown { kind, text, method };
        let (id, port, millis) = (random.u64(..), random.u16(32768..), random.u32(5000..5400));
        let timeout = format!("no reply to request {id:016x} after {millis} ms");
        match self {
            Fault::Flake(way) => match way % 5 {
                0 => Error::Mismatch { expected: 3, actual: 2 },
                1 => thrown("Timeout", "await", timeout),
                2 => thrown("Bind", "listen", format!("address 127.0.0.1:{port} is already in use")),
                3 => thrown("Lock", "flush", format!("/tmp/run-{id:x}/state.db is locked by pid {port}")),
                _ => thrown("Conflict", "save", format!("row {port} was changed by another transaction")),
            },
            Fault::Bug(number) => match number % 4 {
                0 => Error::Mismatch { expected: 3, actual: 4 + number },
                1 => Error::Mismatch { expected: 12840, actual: 14200 + number },
                2 => thrown("Timeout", "connect", timeout),
                _ => thrown("Validation", "parse", format!("currency is missing from record {port}")),
            },
            Fault::DeadDatabase => {
                thrown("Connection", "open", "db.internal:5432: Connection refused".into())
            }
        }
    }
}

struct Scene<'a> {
    result: &'a TestResult,
    test: &'a Test,
    file: &'a str,
    checkout: String,
    line: u32,
}

pub fn evidence(
    fault: Fault,
    language: Language,
    (result, test): (&TestResult, &Test),
    trace_bytes: usize,
    random: &mut Rng,
) -> Evidence {
    let scene = Scene {
        result,
        test,
        file: result.file.as_deref().unwrap_or_default(),
        checkout: format!("/home/ci/agent-{}/shop", random.u8(1..9)),
        line: result.line.unwrap_or_default() + random.u32(2..9),
    };
    let error = fault.error(random);
    let (error_type, message) = headline(&error, language);
    let method = match error {
        Error::Mismatch { .. } => None,
        Error::Thrown { method, .. } => Some(method),
    };
    let trace = scene.trace(language, (&error_type, &message), method, trace_bytes);
    let mut evidence = Evidence { error_type, message, trace, ..Evidence::default() };
    if language == Language::Playwright {
        let folder = format!("test-results/{}", result.name.replace(' ', "-"));
        let attach = |name: &str, file| Attachment {
            name: name.into(),
            path: format!("{folder}/{file}"),
            url: String::new(),
        };
        evidence.attachments = vec![attach("screenshot", "test-failed-1.png"), attach("trace", "trace.zip")];
    }
    evidence
}

fn headline(error: &Error, language: Language) -> (String, String) {
    use Language::*;
    match error {
        Error::Mismatch { expected, actual } => {
            let (kind, message) = match language {
                Java => (
                    "org.opentest4j.AssertionFailedError",
                    format!("expected: <{expected}> but was: <{actual}>"),
                ),
                Playwright | Jest => (
                    "Error",
                    format!("expect(received).toBe(expected)\n\nExpected: {expected}\nReceived: {actual}"),
                ),
                Python => ("AssertionError", format!("assert {actual} == {expected}")),
                Go => ("", format!("Count() = {actual}, want {expected}")),
                Rust => {
                    ("", format!("assertion `left == right` failed\n  left: {actual}\n right: {expected}"))
                }
                DotNet => (
                    "Xunit.Sdk.EqualException",
                    format!("Assert.Equal() Failure\nExpected: {expected}\nActual:   {actual}"),
                ),
            };
            (kind.into(), message)
        }
        Error::Thrown { kind, text, .. } => {
            let kind = match language {
                Java => format!("com.acme.common.{kind}Exception"),
                DotNet => format!("Acme.Common.{kind}Exception"),
                Playwright | Jest | Python => format!("{kind}Error"),
                Go | Rust => String::new(),
            };
            (kind, text.clone())
        }
    }
}

impl Scene<'_> {
    /// `method` of the class under test threw; without one, the test's own assertion failed.
    fn trace(
        &self,
        language: Language,
        (kind, message): (&str, &str),
        method: Option<&str>,
        size: usize,
    ) -> String {
        let Scene { result: TestResult { suite, name, .. }, file, checkout, line, .. } = self;
        let Test { area, subject, source, .. } = self.test;
        let inner = |frame: &dyn Fn(&str) -> String| method.map(frame).unwrap_or_default();
        let padded = |mut text: String, frame: &str| {
            for depth in 0..size.saturating_sub(text.len()) / (frame.len() + 2) {
                let _ = writeln!(text, "{}", frame.replace('#', &(40 + depth * 7).to_string()));
            }
            text
        };
        match language {
            Language::Java => {
                let inner = inner(&|method| {
                    format!("\tat com.acme.{area}.{subject}.{method}({subject}.java:{line})\n")
                });
                padded(
                    format!("{kind}: {message}\n{inner}\tat {suite}.{name}({subject}Test.java:{line})\n"),
                    "\tat org.junit.platform.engine.support.hierarchical.NodeTestTask.execute(NodeTestTask.java:#)",
                )
            }
            Language::Playwright | Language::Jest => {
                let inner =
                    inner(&|method| format!("    at {subject}.{method} ({checkout}/{source}:{line}:11)\n"));
                padded(
                    format!(
                        "{kind}: {message}\n{inner}    at Object.<anonymous> ({checkout}/{file}:{line}:5)\n"
                    ),
                    &format!("    at runTest ({checkout}/node_modules/runner/build/run.js:#:9)"),
                )
            }
            Language::Python => {
                let outer = padded(
                    "Traceback (most recent call last):\n".into(),
                    "  File \"/usr/lib/python3.12/site-packages/pluggy/_callers.py\", line #, in _multicall",
                );
                let inner =
                    inner(&|method| format!("  File \"{checkout}/{source}\", line {line}, in {method}\n"));
                format!(
                    "{outer}  File \"{checkout}/{file}\", line {line}, in {name}\n{inner}{kind}: {message}\n"
                )
            }
            Language::Go => {
                let (file, call) =
                    (file.rsplit('/').next().unwrap_or(file), inner(&|method| format!("{method}: ")));
                format!(
                    "=== RUN   {name}\n    {file}:{line}: {call}{message}\n--- FAIL: {name} (0.{line}s)\n"
                )
            }
            Language::Rust => {
                let inner = inner(&|method| {
                    format!("   2: {suite}::{method}\n             at ./{source}:{line}:9\n")
                });
                let place = if method.is_some() { source.as_str() } else { file };
                padded(
                    format!(
                        "thread '{name}' panicked at {place}:{line}:9:\n{message}\nstack backtrace:\n{inner}"
                    ),
                    "  #: core::ops::function::FnOnce::call_once\n             at /rustc/library/core/src/ops/function.rs:#:5",
                )
            }
            Language::DotNet => {
                let class = suite.trim_end_matches("Tests");
                let inner =
                    inner(&|method| format!("   at {class}.{method}() in {checkout}/{source}:line {line}\n"));
                padded(
                    format!("{inner}   at {suite}.{name}() in {checkout}/{file}:line {line}\n"),
                    "   at System.Reflection.MethodBaseInvoker.InvokeWithNoArgs(Object obj, BindingFlags invokeAttr)",
                )
            }
        }
    }
}
