//! Results in columns. Nearly every result is a plain pass, and here one costs its name and nine bytes.

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::id::TestId;
use crate::test::TestInfo;
use crate::upload::{Outcome, Run, TestResult};

/// Neighbouring cases that share everything but name, line and result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Suite {
    pub suite: Text,
    /// The report's own variant, without the run's.
    pub variant: Option<Text>,
    pub file: Option<Text>,
    pub owner: Option<Text>,
    pub tags: Vec<Text>,
    /// Each name followed by a zero byte.
    pub names: String,
    /// Four little-endian bytes a case, zero where unknown; or empty when all are.
    #[serde(with = "serde_bytes")]
    pub lines: Vec<u8>,
    /// A byte a case: 0 passed, 1 flaky, 2 failed, 3 skipped, 4 replayed from a cache.
    #[serde(with = "serde_bytes")]
    pub outcomes: Vec<u8>,
    /// Milliseconds, four little-endian bytes a case.
    #[serde(with = "serde_bytes")]
    pub durations: Vec<u8>,
}

/// A byte of [`Suite::outcomes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code(pub u8);

impl Code {
    pub const PASSED: Code = Code(0);
    pub const FLAKY: Code = Code(1);
    pub const FAILED: Code = Code(2);
    pub const SKIPPED: Code = Code(3);
    pub const CACHED: Code = Code(4);

    pub fn of(result: &TestResult) -> Code {
        match result.outcome() {
            Outcome::Skipped => Code::SKIPPED,
            _ if result.cached => Code::CACHED,
            Outcome::Passed => Code::PASSED,
            Outcome::Flaky => Code::FLAKY,
            Outcome::Failed => Code::FAILED,
        }
    }

    pub fn is_execution(self) -> bool {
        self.0 <= Code::FAILED.0
    }

    pub fn has_failure(self) -> bool {
        self == Code::FLAKY || self == Code::FAILED
    }
}

pub struct Case<'a> {
    pub name: &'a str,
    pub line: Option<u32>,
    pub code: Code,
}

impl Suite {
    pub fn starting_with(result: &TestResult) -> Suite {
        Suite {
            suite: result.suite.clone(),
            variant: result.variant.clone(),
            file: result.file.clone(),
            owner: result.owner.clone(),
            tags: result.tags.clone(),
            ..Suite::default()
        }
    }

    pub fn fits(&self, result: &TestResult) -> bool {
        (&self.suite, &self.variant, &self.file, &self.owner, &self.tags)
            == (&result.suite, &result.variant, &result.file, &result.owner, &result.tags)
    }

    pub fn push(&mut self, result: &TestResult, code: Code) {
        self.names.push_str(&without_zero_bytes(&result.name));
        self.names.push('\0');
        if result.line.is_some() || !self.lines.is_empty() {
            self.lines.resize(self.durations.len(), 0);
            self.lines.extend(result.line.unwrap_or(0).to_le_bytes());
        }
        self.outcomes.push(code.0);
        self.durations.extend(result.duration_ms().to_le_bytes());
    }

    /// Whether the columns agree with each other.
    pub fn is_whole(&self) -> bool {
        let cases = self.outcomes.len();
        memchr::memchr_iter(0, self.names.as_bytes()).count() == cases
            && self.names.ends_with('\0')
            && self.durations.len() == cases * 4
            && (self.lines.is_empty() || self.lines.len() == cases * 4)
            && self.outcomes.iter().all(|&code| code <= Code::CACHED.0)
    }

    pub fn codes(&self) -> impl Iterator<Item = Code> {
        self.outcomes.iter().map(|&code| Code(code))
    }

    pub fn durations_ms(&self) -> impl Iterator<Item = u32> {
        numbers(&self.durations)
    }

    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        let mut lines = numbers(&self.lines);
        self.names.split_terminator('\0').zip(self.codes()).map(move |(name, code)| Case {
            name,
            line: lines.next().filter(|&line| line > 0),
            code,
        })
    }

    pub fn info(&self, run: &Run, case: &Case<'_>) -> TestInfo {
        let variant = run.variant_of(self.variant.as_deref());
        TestInfo {
            id: TestId::of(&run.repo, &self.suite, case.name, variant.as_deref()),
            repo: run.repo.clone(),
            suite: self.suite.clone(),
            name: case.name.into(),
            variant,
            file: self.file.clone(),
            line: case.line,
            owner: self.owner.clone(),
            tags: self.tags.clone(),
        }
    }

    /// Everything that says which tests these are, and nothing of how they did.
    pub fn identity(&self) -> impl Iterator<Item = &[u8]> {
        let optional = [&self.variant, &self.file, &self.owner].map(|text| text.as_deref().unwrap_or(""));
        let texts = [self.suite.as_str(), &self.names].into_iter().chain(optional);
        texts.chain(self.tags.iter().map(Text::as_str)).map(str::as_bytes).chain([self.lines.as_slice()])
    }

    /// About how many bytes it encodes to.
    pub fn weight(&self) -> usize {
        self.identity().map(|part| part.len() + 4).sum::<usize>() + self.outcomes.len() * 5
    }
}

fn numbers(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().map(|&number| u32::from_le_bytes(number))
}

/// A zero byte separates names, so one inside a name is spelled out.
pub fn without_zero_bytes(name: &str) -> std::borrow::Cow<'_, str> {
    if memchr::memchr(0, name.as_bytes()).is_some() { name.replace('\0', "\\0").into() } else { name.into() }
}
