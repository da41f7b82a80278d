//! `--expect`: which of the tests that a file lists did not run. Runners' own listings are understood.

use std::path::Path;
use std::sync::LazyLock;

use flakeline_core::upload::{Outcome, TestResult, Upload};
use foldhash::HashMap;
use regex::Regex;

use super::GateFlags;
use crate::text_file;

const MAX_MEGABYTES: u64 = 512;
/// The gate only counts them and names the first.
const MOST_LISTED: usize = 10_000;

/// Comments, and what pytest, Go and Playwright print around their lists.
static NOT_A_TEST: LazyLock<Regex> = LazyLock::new(|| {
    let pattern =
        r"(?-u)^(?:# |#$|(?:ok|\?) *\t|Listing tests:$|Total: \d+ tests? in |(?:no|[\d/]+) tests? collected)";
    Regex::new(pattern).expect("a valid pattern")
});
/// A line of `playwright test --list`.
static PLAYWRIGHT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:\[(?<project>[^\]]*)\] › )?(?<file>[^›]+?):[0-9]+:[0-9]+ › (?<title>.*)")
        .expect("a valid pattern")
});

pub fn missing(list: &Path, upload: &Upload, flags: &GateFlags) -> anyhow::Result<Vec<String>> {
    let text = text_file::read(list, MAX_MEGABYTES)?;
    let lines = listed(&text);
    let vouches_for_nothing = lines.is_empty() && !(flags.allow_empty && upload.results.is_empty());
    anyhow::ensure!(
        !vouches_for_nothing,
        "{} lists no tests, so it cannot show that all ran",
        list.display()
    );
    Ok(not_run(&lines, upload).into_iter().take(MOST_LISTED).map(str::to_owned).collect())
}

fn listed(text: &str) -> Vec<&str> {
    // pytest puts its warnings after its list.
    let lines = text_file::lines(text).take_while(|line| !line.contains("== warnings summary =="));
    lines.filter(|line| !NOT_A_TEST.is_match(line)).collect()
}

/// Each line needs a record of its own: two packages may list the same bare name, and only one have run.
fn not_run<'a>(lines: &[&'a str], upload: &Upload) -> Vec<&'a str> {
    let mut wanted: HashMap<String, Vec<usize>> = HashMap::default();
    for (index, line) in lines.iter().enumerate().rev() {
        wanted.entry(key_of_line(line)).or_default().push(index);
    }
    let mut ran = vec![false; lines.len()];
    for result in upload.results.iter().filter(|result| result.outcome() != Outcome::Skipped) {
        for key in keys_of(result, upload) {
            wanted.get_mut(&key).and_then(Vec::pop).into_iter().for_each(|index| ran[index] = true);
        }
    }
    lines.iter().zip(ran).filter(|(_, ran)| !ran).map(|(line, _)| *line).collect()
}

fn key_of_line(line: &str) -> String {
    let Some(parts) = line.contains('›').then(|| PLAYWRIGHT.captures(line)).flatten() else {
        return key(line);
    };
    let project = parts.name("project").map(|project| format!(" [{}]", project.as_str()));
    key(&format!("{} {}{}", &parts["file"], &parts["title"], project.unwrap_or_default()))
}

/// Each way to name a test, once.
fn keys_of(result: &TestResult, upload: &Upload) -> Vec<String> {
    let file = result.file.as_deref().unwrap_or_default();
    // A runner lists a file from its own folder, wherever that is in the repository.
    let tails = std::iter::once(file).chain(file.match_indices('/').map(|(at, _)| &file[at + 1..]));
    let suite = &result.suite;
    let suite_tails = suite.match_indices('/').map(|(at, _)| &suite[at + 1..]);
    let places = [suite.as_str(), ""].into_iter().chain(tails).chain(suite_tails);
    let mut keys: Vec<String> = places.map(|place| key(&format!("{place}::{}", result.name))).collect();
    let variants = [result.variant.clone(), upload.run.variant_of(result.variant.as_deref())];
    let suffixes: Vec<String> =
        variants.iter().flatten().map(|variant| key(&format!("[{variant}]"))).collect();
    let bare = keys.len();
    for suffix in suffixes {
        keys.extend_from_within(..bare);
        keys.iter_mut().rev().take(bare).for_each(|key| *key += &format!(" {suffix}"));
    }
    keys.push(upload.run.test_id(result).to_string());
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// The words of a name, whatever joins them: `tests/cart.py::total` and `tests.cart.total` are one test.
fn key(name: &str) -> String {
    let name = name.replacen(".py::", "::", 1);
    let words =
        name.split([' ', '\t', ':', '/', '\\', '.', '#', '›']).filter(|word| !["", ">"].contains(word));
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use flakeline_core::upload::{Attempt, AttemptOutcome};

    use super::*;

    fn missing_from(list: &str) -> Vec<&str> {
        let result = |suite: &str, name: &str, variant: Option<&str>, outcome| TestResult {
            suite: suite.into(),
            name: name.into(),
            variant: variant.map(Into::into),
            attempts: [Attempt::bare(outcome, 1)].into(),
            ..TestResult::default()
        };
        let results = vec![
            result("tests.test_cart.TestTotals", "test_sum[1.5]", None, AttemptOutcome::Passed),
            result("example.com/shop/cart", "TestTotal", None, AttemptOutcome::Failed),
            result("example.com/shop/cart", "TestLater", None, AttemptOutcome::Skipped),
            result("e2e/cart.spec.ts", "totals › adds up", Some("webkit"), AttemptOutcome::Passed),
        ];
        not_run(&listed(list), &Upload { results, ..Upload::default() })
    }

    #[test]
    fn runners_own_listings_are_understood() {
        for list in [
            "tests/test_cart.py::TestTotals::test_sum[1.5]\r\n\r\n1 test collected in 0.01s\r\n",
            "TestTotal\nok  \texample.com/shop/cart\t0.002s\n?   \texample.com/shop\t[no test files]\n",
            "Listing tests:\n  [webkit] › cart.spec.ts:3:5 › totals › adds up\nTotal: 1 test in 1 file\n",
            "# by hand\ntests.test_cart.TestTotals#test_sum[1.5]\nexample.com/shop/cart::TestTotal\n",
        ] {
            assert_eq!((listed(list).is_empty(), missing_from(list)), (false, vec![]), "{list}");
        }
    }

    #[test]
    fn what_did_not_run_is_missing() {
        assert_eq!(missing_from("TestTotal\nTestTotal\nTestLater"), ["TestTotal", "TestLater"]);
        for line in ["[chromium] › cart.spec.ts:3:5 › totals › adds up", "other::TestTotal", "test_sum[2]"]
        {
            assert_eq!(missing_from(line), [line]);
        }
    }
}
