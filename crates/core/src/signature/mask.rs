//! Rewrites an error's text so that what changes from run to run becomes `#`.

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::frame::Frame;
use super::reading::{Reading, without_colours};
use super::volatile::{self, Numbers};
use super::wording;
use crate::upload::Evidence;

/// How many earlier lines a line is compared with, so that a polling loop's repeats count once.
const REMEMBERED_LINES: usize = 32;

/// The text that a signature hashes.
pub(super) struct Masked {
    text: Vec<u8>,
    seen: SmallVec<u64, REMEMBERED_LINES>,
    in_assertion: bool,
    /// A comparison has begun, and its values may run over many lines.
    comparing: bool,
    compared: bool,
}

impl Masked {
    pub fn new(in_assertion: bool) -> Self {
        let text = Vec::with_capacity(512);
        Masked { text, seen: SmallVec::new(), in_assertion, comparing: false, compared: in_assertion }
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.text
    }

    /// Whether this is an assertion's text.
    pub fn compared(&self) -> bool {
        self.compared
    }

    /// Returns where the root cause starts.
    pub fn push_error(&mut self, error_type: &str, reading: &Reading) -> usize {
        volatile::mask(error_type.trim(), Numbers::Short, &mut self.text);
        self.text.push(b'\n');
        let mut root_from = 0;
        for (index, line) in reading.lines.iter().enumerate() {
            if reading.root == Some(index) {
                root_from = self.text.len();
                self.seen.clear();
                (self.comparing, self.in_assertion) = (false, wording::is_assertion_type(line));
            }
            self.push_line(line);
        }
        root_from
    }

    /// Adds the failed step and the output's failure lines, and says whether they tell anything.
    pub fn push_context(&mut self, evidence: &Evidence) -> bool {
        let start = self.text.len();
        let output = without_colours(&evidence.output);
        let failures = output.lines().map(str::trim).filter(|line| wording::reports_failure(line));
        for line in evidence.step.lines().chain(failures) {
            self.comparing = false;
            self.push_line(super::frame::location(line).map_or(line, |(_, rest)| rest));
        }
        !wording::Said::in_text(&self.text[start..]).nothing
    }

    /// Compilers number lambdas and closures by position, so those numbers shift like lines.
    pub fn push_frame(&mut self, frame: &Frame) {
        let mut generated = false;
        let function = frame.function.rsplit_once("::h").filter(|(_, hash)| hash.len() == 16);
        for byte in function.map_or(frame.function, |(name, _)| name).bytes() {
            if !byte.is_ascii_digit() {
                generated = matches!(byte, b'$' | b'_' | b'.' | b'|')
                    || (byte == b'c' && self.text.ends_with(b".fun"))
                    || (byte == b's' && self.text.ends_with(b"DisplayClas"))
                    || (byte == b'y' && self.text.ends_with(b"$Prox"));
            }
            if !(generated && byte.is_ascii_digit()) {
                self.text.push(byte);
            }
        }
        self.text.push(b' ');
        volatile::mask(frame.file_name(), Numbers::Short, &mut self.text);
        self.text.push(b'\n');
    }

    /// Source code is the same on every run, so only its spacing is dropped.
    pub fn push_statement(&mut self, statement: &str) {
        self.text.extend(statement.bytes().filter(|byte| !byte.is_ascii_whitespace()));
    }

    fn push_line(&mut self, line: &str) {
        let start = self.text.len();
        if !self.comparing && wording::compares(line, self.in_assertion) {
            (self.comparing, self.compared) = (true, true);
        }
        // JUnit puts the test's own remark before the values, and pytest explains them after.
        let remark = match line.find("expected:<").or_else(|| line.find("==> expected")) {
            Some(values) => values,
            None if line.starts_with("+  where") || line.starts_with("+ where") => line.len(),
            None => 0,
        };
        let numbers = match (self.comparing, self.in_assertion) {
            (true, _) => Numbers::Values,
            (false, true) => Numbers::Short,
            (false, false) => Numbers::Codes,
        };
        volatile::mask(&line[..remark], Numbers::Codes, &mut self.text);
        volatile::mask(&line[remark..], numbers, &mut self.text);
        self.text.push(b'\n');

        let hash = xxh3_64(&self.text[start..]);
        if !self.comparing && self.seen.contains(&hash) {
            self.text.truncate(start);
        } else if self.seen.len() < REMEMBERED_LINES {
            self.seen.push(hash);
        }
    }
}
