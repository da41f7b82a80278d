//! The names of neighbouring tests, kept together so that what they share is said once.

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::id::TestId;
use crate::test::TestInfo;
use crate::upload::{Run, TestResult};

/// Neighbouring cases that share everything but name and line. Stored events hold it in postcard's encoding,
/// which has no room for another field.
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
    /// For each case, zero where unknown.
    pub lines: Vec<u32>,
}

pub struct Case<'a> {
    pub name: &'a str,
    pub line: Option<u32>,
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

    pub fn push(&mut self, result: &TestResult) {
        self.names.push_str(&without_zero_bytes(&result.name));
        self.names.push('\0');
        self.lines.push(result.line.unwrap_or(0));
    }

    /// Whether its names and lines agree.
    pub fn is_whole(&self) -> bool {
        self.names.ends_with('\0')
            && memchr::memchr_iter(0, self.names.as_bytes()).count() == self.lines.len()
    }

    pub fn cases(&self) -> impl Iterator<Item = Case<'_>> {
        let cases = self.names.split_terminator('\0').zip(&self.lines);
        cases.map(|(name, &line)| Case { name, line: (line > 0).then_some(line) })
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

    /// About how many bytes it takes, its cases aside.
    pub fn weight_of_labels(&self) -> usize {
        let labels = [&self.variant, &self.file, &self.owner].into_iter().flatten().chain(&self.tags);
        labels.chain([&self.suite]).map(|label| label.len() + 4).sum()
    }
}

/// A zero byte separates names, so one inside a name is spelled out.
pub fn without_zero_bytes(name: &str) -> std::borrow::Cow<'_, str> {
    if memchr::memchr(0, name.as_bytes()).is_some() { name.replace('\0', "\\0").into() } else { name.into() }
}
