//! Where a test's failures concentrate: on a runner, a tag or a time of day.

use std::collections::BTreeMap;

use crate::api::PastExecution;
use crate::time::{DAY, HOUR};
use crate::upload::Outcome;

const MIN_FAILURES: u32 = 3;
/// A test whose failures fall at random shows a pattern with less than this chance, all groups together.
const BY_CHANCE: f64 = 0.05;
const WINDOW_HOURS: i64 = 4;

#[derive(Clone, Copy, Default)]
struct Tally {
    runs: u32,
    failures: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group<'a> {
    Runner(&'a str),
    Tag(&'a str, &'a str),
    /// The window that starts at this hour, in UTC.
    Hours(i64),
}

/// A sentence for each runner, tag or time of day that has more than its share of failures, the clearest first.
pub fn concentrations(history: &[PastExecution]) -> Vec<String> {
    let (mut all, mut groups) = (Tally::default(), BTreeMap::<Group<'_>, Tally>::new());
    for execution in history.iter().filter(|it| it.outcome != Outcome::Skipped) {
        let failed = u32::from(execution.outcome != Outcome::Passed);
        let add =
            |tally: &mut Tally| *tally = Tally { runs: tally.runs + 1, failures: tally.failures + failed };
        add(&mut all);
        groups_of(execution).for_each(|group| add(groups.entry(group).or_default()));
    }
    groups.retain(|_, tally| tally.runs >= MIN_FAILURES && tally.runs < all.runs);
    // Overlapping windows are hardly separate tries.
    let tries =
        groups.keys().filter(|it| !matches!(it, Group::Hours(start) if start % 2 == 1)).count().max(1);
    let mut found: Vec<_> = (groups.into_iter())
        .filter(|&(group, tally)| stands_out(tally, all) && recurs(group, history))
        .map(|(group, tally)| (chance(tally, all), group, tally))
        .filter(|(chance, ..)| *chance < BY_CHANCE / tries as f64)
        .collect();
    found.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut windows = 0;
    found.retain(|(_, group, _)| {
        windows += u32::from(matches!(group, Group::Hours(_)));
        windows <= 1 || !matches!(group, Group::Hours(_))
    });
    found.into_iter().map(|(_, group, tally)| describe(group, tally, all)).collect()
}

fn groups_of(execution: &PastExecution) -> impl Iterator<Item = Group<'_>> {
    let hour = execution.origin.at.0.div_euclid(HOUR.as_millis() as i64);
    let windows = (0..WINDOW_HOURS).map(move |back| Group::Hours((hour - back).rem_euclid(24)));
    let tags = execution.tags.iter().map(|(key, value)| Group::Tag(key, value));
    execution.runner.iter().map(|runner| Group::Runner(runner)).chain(tags).chain(windows)
}

/// Whether it fails at least twice as often there as elsewhere.
fn stands_out(there: Tally, all: Tally) -> bool {
    let (runs, failures) = (u64::from(all.runs - there.runs), u64::from(all.failures - there.failures));
    there.failures >= MIN_FAILURES && u64::from(there.failures) * runs >= 2 * failures * u64::from(there.runs)
}

/// One bad afternoon is no time of day.
fn recurs(group: Group<'_>, history: &[PastExecution]) -> bool {
    let failed =
        history.iter().filter(|it| it.outcome > Outcome::Passed && groups_of(it).any(|it| it == group));
    let times = failed.map(|execution| execution.origin.at);
    !matches!(group, Group::Hours(_))
        || times.clone().max().zip(times.min()).is_some_and(|(last, first)| last.since(first) > DAY / 2)
}

/// Fisher's exact test: the chance that at least so many of the failures fall in the group at random.
fn chance(there: Tally, all: Tally) -> f64 {
    let ln_choose = |n: u32, k: u32| (0..k).map(|i| (f64::from(n - i) / f64::from(i + 1)).ln()).sum::<f64>();
    let (elsewhere, seen) = (all.runs - there.runs, there.failures);
    let ways = ln_choose(there.runs, seen) + ln_choose(elsewhere, all.failures - seen);
    let mut term = (ways - ln_choose(all.runs, all.failures)).exp();
    let mut sum = term;
    for k in seen..there.runs.min(all.failures) {
        let left = all.failures - k;
        term *= f64::from(there.runs - k) * f64::from(left)
            / (f64::from(k + 1) * f64::from(elsewhere - left + 1));
        sum += term;
    }
    sum
}

fn describe(group: Group<'_>, there: Tally, all: Tally) -> String {
    let place = match group {
        Group::Runner(runner) => format!("on runner {runner}"),
        Group::Tag(key, value) => format!("with the tag {key}={value}"),
        Group::Hours(start) => format!("between {start:02}:00 and {:02}:00 UTC", (start + WINDOW_HOURS) % 24),
    };
    format!(
        "failures concentrate {place}: {} of {} runs there, against {} of {} elsewhere",
        there.failures,
        there.runs,
        all.failures - there.failures,
        all.runs - there.runs
    )
}
