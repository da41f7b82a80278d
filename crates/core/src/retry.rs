//! Adds what a re-run inside one job showed to what the first run showed.

use foldhash::HashMap;

use crate::Text;
use crate::upload::{Outcome, TestResult};

type Identity = (Text, Text, Option<Text>);

fn identity(result: &TestResult) -> Identity {
    (result.suite.clone(), result.name.clone(), result.variant.clone())
}

/// A failure is cleared only by a pass of that same case. Whatever else the re-run ran counts too: a test that had
/// not run is added, and one that passed before and fails now has failed.
pub fn merge(results: &mut Vec<TestResult>, rerun: Vec<TestResult>) {
    let mut later: HashMap<Identity, Vec<TestResult>> = HashMap::default();
    let mut order = Vec::new();
    for result in rerun.into_iter().filter(|it| !it.cached && it.outcome() != Outcome::Skipped) {
        let records = later.entry(identity(&result)).or_default();
        order.extend(records.is_empty().then(|| identity(&result)));
        records.push(result);
    }
    let mut earlier: HashMap<Identity, Vec<usize>> = HashMap::default();
    for (index, result) in results.iter().enumerate() {
        earlier.entry(identity(result)).or_default().push(index);
    }
    for test in order {
        let (records, places) =
            (later.remove(&test).unwrap_or_default(), earlier.remove(&test).unwrap_or_default());
        if places.len() != records.len() {
            // Cases that share a name can be paired only by their order, so then nothing is cleared.
            results.extend(
                records.into_iter().filter(|it| places.is_empty() || it.outcome() == Outcome::Failed),
            );
            continue;
        }
        for (place, record) in places.into_iter().zip(records) {
            let first = &mut results[place];
            match (first.outcome(), record.outcome()) {
                (Outcome::Passed | Outcome::Flaky, Outcome::Passed) => {}
                _ if first.cached || first.outcome() == Outcome::Skipped => *first = record,
                _ => first.attempts.extend(record.attempts),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::upload::{Attempt, AttemptOutcome};

    /// `af` is a test `a` that failed; `p` passed, `s` skipped, and `c` passed in a cache.
    fn run(records: &str) -> Vec<TestResult> {
        let record = |word: &str| {
            let outcome = match &word[1..] {
                "f" => AttemptOutcome::Failed,
                "s" => AttemptOutcome::Skipped,
                _ => AttemptOutcome::Passed,
            };
            let attempts = [Attempt::bare(outcome, 1)].into();
            TestResult {
                name: word[..1].into(),
                cached: word.ends_with('c'),
                attempts,
                ..TestResult::default()
            }
        };
        records.split_whitespace().map(record).collect()
    }

    #[test]
    fn only_a_real_pass_of_the_same_case_clears_a_failure() {
        for (first, rerun, expected) in [
            ("af bp", "ap", "a:flaky b:passed"),
            ("af bp", "", "a:failed b:passed"),
            ("af", "as", "a:failed"),
            ("af", "ac", "a:failed"),
            ("af", "bp", "a:failed b:passed"),
            ("af bp", "ap bf", "a:flaky b:failed"),
            ("af bs", "ap bf cf", "a:flaky b:failed c:failed"),
            ("af ap", "ap", "a:failed a:passed"),
            ("af ap", "af ap", "a:failed a:passed"),
            ("af", "ap af", "a:failed a:failed"),
        ] {
            let mut results = run(first);
            merge(&mut results, run(rerun));
            let outcomes: Vec<_> = results.iter().map(|it| format!("{}:{}", it.name, it.outcome())).collect();
            assert_eq!(outcomes.join(" "), expected, "{first}, then {rerun}");
        }
    }
}
