//! Which suite a JUnit case belongs to. Each record decides alone, so no other test can rename it.

use flakeline_core::Text;

use super::Suite;
use crate::Runner;
use crate::paths::{Paths, forward, is_absolute, is_script, is_source_file};
use crate::text::join;

/// Remembers the last answer, since neighbours nearly always share it.
#[derive(Default)]
pub struct Naming {
    class: String,
    file: String,
    answer: Option<(Text, Option<Text>)>,
}

impl Naming {
    pub fn forget(&mut self) {
        self.answer = None;
    }

    /// The suite and source file of a case.
    pub fn place(
        &mut self,
        runner: Runner,
        suites: &[Suite],
        class: &str,
        file: &str,
        paths: &mut Paths,
    ) -> (Text, Option<Text>) {
        if let Some(answer) = self.answer.as_ref().filter(|_| self.class == class && self.file == file) {
            return answer.clone();
        }
        class.clone_into(&mut self.class);
        file.clone_into(&mut self.file);
        let file = source_file(suites, class, file);
        let suite = suite_of(runner, suites, class, file, paths);
        self.answer.insert((suite, (!file.is_empty()).then(|| forward(file).into()))).clone()
    }
}

fn source_file<'a>(suites: &'a [Suite], class: &'a str, file: &'a str) -> &'a str {
    let given = std::iter::once(file).chain(suites.iter().rev().map(|suite| suite.file.as_str()));
    let named = std::iter::once(class).chain(suites.iter().map(|suite| suite.name.as_str()));
    given.chain(named.filter(|name| is_source_file(name))).find(|file| !file.is_empty()).unwrap_or_default()
}

fn suite_of(runner: Runner, suites: &[Suite], class: &str, file: &str, paths: &mut Paths) -> Text {
    if is_source_file(class) || is_absolute(class) {
        return paths.label(class);
    }
    let class_suffices = match runner {
        Runner::Jest | Runner::Vitest | Runner::Mocha | Runner::Node => false,
        Runner::Pytest | Runner::Nextest | Runner::GoogleTest | Runner::Surefire | Runner::Rspec => true,
        // go-junit-report gives only the package's last word as the class.
        Runner::Go => false,
        _ => {
            is_qualified(class) && !is_script(file) && !suites.iter().any(|suite| is_source_file(&suite.name))
        }
    };
    if class_suffices && !class.is_empty() {
        return class.into();
    }
    let needs_file =
        is_script(file) || !file.is_empty() && runner != Runner::Xcode && !names_its_file(class, file);
    let mut parts: Vec<Text> = Vec::from_iter(needs_file.then(|| paths.label(file)));
    for suite in suites.iter().filter(|suite| !names_the_run(suite, class)) {
        let is_path = is_source_file(&suite.name) || is_absolute(&suite.name);
        let name = if is_path { paths.label(&suite.name) } else { suite.name.replace('\\', "/").into() };
        if !parts.contains(&name) && (is_path || !begins_or_ends_with(class, &suite.name)) {
            parts.push(name);
        }
    }
    // `Target.Class` already says `Class`.
    let said = parts.last().is_some_and(|last| {
        last.strip_suffix(class).is_some_and(|rest| rest.is_empty() || rest.ends_with(['.', '/']))
    });
    join(parts.iter().map(Text::as_str).chain((!said).then_some(class)), " › ").into()
}

/// A class with its package or module is unique by itself.
fn is_qualified(class: &str) -> bool {
    class.contains(['.', ':', '/', '\\']) && !class.contains(' ')
}

fn begins_or_ends_with(class: &str, word: &str) -> bool {
    let at_boundary = |next: Option<char>| next.is_none_or(|c| !c.is_alphanumeric());
    class.strip_prefix(word).is_some_and(|rest| at_boundary(rest.chars().next()))
        || class.strip_suffix(word).is_some_and(|rest| at_boundary(rest.chars().next_back()))
}

/// Whether the class is called after its file, as `TestCart` is after `cart_test.rb`.
fn names_its_file(class: &str, file: &str) -> bool {
    let core =
        |name: &str| name.to_lowercase().replace(['_', '-'], "").replace("tests", "").replace("test", "");
    let stem = file.rsplit(['/', '\\']).next().and_then(|name| name.split('.').next()).unwrap_or_default();
    !class.is_empty() && core(class).contains(&core(stem))
}

/// A runner's default name, or that of a shard or worker, says nothing about a test.
fn names_the_run(suite: &Suite, class: &str) -> bool {
    let name = suite.name.to_lowercase();
    let words = || name.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let is_slice = name.contains(|c: char| c.is_ascii_digit())
        && words().any(|word| matches!(word, "shard" | "worker" | "chunk" | "partition" | "split"));
    let is_default = matches!(&*name, "" | "pytest" | "undefined" | "root suite" | "mocha tests" | "(empty)");
    let is_plain = words().all(|word| {
        matches!(word, "all" | "default" | "junit" | "suite" | "test" | "tests" | "testsuite" | "unit")
    });
    !is_source_file(&suite.name)
        && (is_default
            || is_slice
            || name.ends_with(".xml")
            || !class.is_empty() && (is_plain || suite.is_root))
}
