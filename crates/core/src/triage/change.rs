//! What the change under test touches, of the test and of the code that it exercises.

use super::Label::{LikelyProductBug, LikelyTestBug};
use super::{Case, Facts, Label, Signal};
use crate::signature::own_files;

/// Words in paths and names that say nothing about which part of a product they belong to.
#[rustfmt::skip]
const LAYOUT: &[&str] = &[
    "test", "tests", "__tests__", "spec", "specs", "e2e", "it", "unit", "integration", "testdata", "fixtures",
];
const PROSE: &[&str] = &["md", "rst", "adoc"];

/// One changed file of each kind.
#[derive(Clone, Copy, Default)]
pub(super) struct Touched<'a> {
    pub test: Option<&'a str>,
    /// In the stack, and not a test's own code.
    pub in_stack: Option<&'a str>,
    /// Named after the test's file, or beside it.
    pub nearby: Option<&'a str>,
}

impl Touched<'_> {
    /// Whose fault it is, if it is the change's.
    pub fn culprit(&self) -> Label {
        if self.test.is_some() && self.in_stack.or(self.nearby).is_none() {
            LikelyTestBug
        } else {
            LikelyProductBug
        }
    }
}

pub(super) fn signals(facts: &Facts<'_>) -> Vec<Signal> {
    let Touched { test, in_stack, nearby } = facts.touched;
    let signal = |label, weight, file: &str, what: &str| {
        Signal::new(label, weight, format!("the change touches {file}, {what}"), file)
    };
    let code = (in_stack.map(|file| signal(LikelyProductBug, 20, file, "which is in the stack")))
        .or_else(|| nearby.map(|file| signal(LikelyProductBug, 20, file, "in the area under test")));
    code.into_iter().chain(test.map(|file| signal(LikelyTestBug, 25, file, "the test's own code"))).collect()
}

pub(super) fn touched(case: Case<'_>) -> Touched<'_> {
    let (changed, test) = (&case.source.run.changed_files, &case.failure.test);
    let mut touched = Touched::default();
    if changed.is_empty() {
        return touched;
    }
    let stack = case.failure.evidence().map(|it| own_files(it, &test.suite)).unwrap_or_default();
    // Without a file, the suite stands for one: `com.acme.CartTest$Nested`, `tests.test_cart.TestTotals`.
    let module = test.suite.split('$').next().unwrap_or_default().replace("::", "/").replace('.', "/");
    let modules = [module.as_str(), folder(&module)];
    let own = test.file.as_deref().map_or(module.as_str(), without_extension);
    let (subject, area) = (subject_of(own), area_of(own));

    for file in changed.iter().map(|file| file.trim_start_matches("./")) {
        let stem = without_extension(file);
        let is_own = match &test.file {
            Some(own) => same_path(own, file),
            None => same_path(&test.suite, file) || modules.iter().any(|it| same_path(it, stem)),
        };
        let is_in_stack = stack.iter().any(|frame| same_path(frame, file));
        let kind =
            if is_own && (test.file.is_some() || is_test_code(file)) || is_in_stack && is_test_code(file) {
                &mut touched.test
            } else if is_in_stack {
                &mut touched.in_stack
            } else if is_test_code(file) || PROSE.contains(&file.rsplit('.').next().unwrap_or_default()) {
                continue;
            } else if is_own
                || !subject.is_empty() && subject_of(stem) == subject
                || area.is_some() && area_of(stem) == area
            {
                &mut touched.nearby
            } else {
                continue;
            };
        kind.get_or_insert(file);
    }
    touched
}

/// Traces spell paths from any root, so one need only end with the other.
fn same_path(a: &str, b: &str) -> bool {
    let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
    !short.is_empty() && long.strip_suffix(short).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
}

fn folder(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn without_extension(path: &str) -> &str {
    path.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).map_or(path, |(stem, _)| stem)
}

/// `CartTest`, `test_cart` and `cart.spec` as their words.
fn words(name: &str) -> impl Iterator<Item = &[u8]> {
    let same_word = |a: &u8, b: &u8| !(a.is_ascii_lowercase() && b.is_ascii_uppercase());
    name.split(['_', '-', '.']).flat_map(move |part| part.as_bytes().chunk_by(same_word))
}

fn is_layout(word: &[u8]) -> bool {
    LAYOUT.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

fn is_test_code(path: &str) -> bool {
    let mut words = words(name(without_extension(path)));
    words.next().into_iter().chain(words.last()).any(|word| is_layout(word) || word == b"conftest")
        || folder(path).split('/').any(|folder| is_layout(folder.as_bytes()))
}

/// `cartservice` for `CartServiceTest`, `test_cart_service` and `cart-service`.
fn subject_of(stem: &str) -> Vec<u8> {
    words(name(stem)).filter(|word| !is_layout(word)).flatten().map(u8::to_ascii_lowercase).collect()
}

/// The innermost folder that names a part of the product.
fn area_of(stem: &str) -> Option<&str> {
    let innermost = folder(stem).rsplit('/').find(|folder| !is_layout(folder.as_bytes()));
    innermost.filter(|folder| !["", "src", "lib", "app", "java"].contains(folder))
}
