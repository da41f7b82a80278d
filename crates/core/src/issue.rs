//! Which groups of tests deserve an issue in the tracker.

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::health::Health;
use crate::id::hash_parts;
use crate::lease::Status;
use crate::test::{TestInfo, TestState};
use crate::time::Time;
use crate::words::{brief, percent};

/// The notifier's notes of issues go under this subject, a note for each [`key`].
pub const SUBJECT: &str = "github_issues";
pub const TITLE_PREFIX: &str = "[flaky-test] ";
const MAX_TITLE_CHARS: usize = 256;

/// What related tests share: by default, `suite::name` without subtests and parameters.
pub fn base_name(test: &TestInfo, pattern: Option<&Regex>) -> String {
    let joined =
        |name: &str| if test.suite.is_empty() { name.to_owned() } else { format!("{}::{name}", test.suite) };
    let whole = joined(&test.name);
    let found = pattern.and_then(|pattern| pattern.captures(&whole));
    if let Some(base) = found.and_then(|found| found.get(1).or(found.get(0))).filter(|base| !base.is_empty())
    {
        return base.as_str().to_owned();
    }
    // In a sentence, as JavaScript tests are named, a slash or bracket is part of the name.
    let first_word = test.name.split(' ').next().unwrap_or_default();
    joined(
        first_word.find(['/', '[', '(']).filter(|&end| end > 0).map_or(&test.name, |end| &test.name[..end]),
    )
}

pub fn key(base: &str) -> String {
    format!("{:016x}", hash_parts(&[base.as_bytes()]))
}

/// A name that is cut ends in its key, so that two long names keep two titles.
pub fn title(base: &str) -> String {
    let whole = format!("{TITLE_PREFIX}{}", brief(base, usize::MAX));
    if whole.encode_utf16().count() <= MAX_TITLE_CHARS {
        return whole;
    }
    let ending = format!("… {}", key(base));
    let mut room = MAX_TITLE_CHARS - ending.encode_utf16().count();
    let fits = |c: &char| room.checked_sub(c.len_utf16()).inspect(|&left| room = left).is_some();
    whole.chars().take_while(fits).chain(ending.chars()).collect()
}

/// What became of a group's issue. A test's explanation shows it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Filing {
    pub number: Option<u64>,
    pub url: Option<String>,
    pub open: bool,
    /// Why no issue is open, although the group is unhealthy.
    pub why_not: Option<String>,
}

/// On trunk, lately.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Failing {
    pub failed: u64,
    pub runs: u64,
}

/// A test of a group.
pub struct Member {
    pub state: TestState,
    pub failing: Failing,
}

impl Member {
    pub fn is_broken(&self) -> bool {
        self.state.assessment.health == Health::Broken
    }

    fn is_leased(&self) -> bool {
        matches!(self.state.lease_status(), Some(Status::Active | Status::Expired))
    }

    pub fn is_unhealthy(&self) -> bool {
        !self.state.gone
            && (self.is_broken() || self.state.assessment.health == Health::Flaky || self.is_leased())
    }

    /// A broken test has failed every run since it broke.
    fn failure_share(&self) -> f64 {
        if self.is_broken() { 1.0 } else { self.failing.failed as f64 / self.failing.runs.max(1) as f64 }
    }
}

/// Greater is worse.
pub fn severity(members: &[Member]) -> impl Ord + use<> {
    let of = |it: &Member| {
        (
            it.is_broken(),
            it.is_leased(),
            (it.failure_share() * 1000.0) as u32,
            it.state.assessment.cost.red_runs,
        )
    };
    members.iter().map(of).max()
}

/// A group's issue, as the tracker has it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tracked {
    Absent,
    Open,
    /// Because the group recovered.
    ClosedByRules,
    ClosedByPerson(Time),
    /// As not planned, or as a duplicate.
    Dismissed,
}

pub struct Limits {
    pub noise_floor: f64,
    pub noise_days: u32,
    pub max_open: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Nothing,
    /// Open it, or open it again.
    Open,
    Update,
    Close,
    Withhold(String),
}

/// `members` are the unhealthy ones, and `open` is how many of the repository's issues of this kind are open.
pub fn step(members: &[Member], tracked: Tracked, open: usize, limits: &Limits) -> Step {
    let worst = members.iter().map(Member::failure_share).fold(0.0, f64::max);
    let last_failure = members.iter().filter_map(|it| it.state.assessment.last_failed_at).max();
    match tracked {
        Tracked::Open if members.is_empty() => Step::Close,
        _ if members.is_empty() => Step::Nothing,
        Tracked::Open => Step::Update,
        Tracked::Dismissed => {
            Step::Withhold("a person closed its issue as not planned or a duplicate".to_owned())
        }
        Tracked::ClosedByPerson(at) if last_failure <= Some(at) => {
            Step::Withhold("a person closed its issue, and it has not failed since".to_owned())
        }
        _ if worst < limits.noise_floor && !members.iter().any(Member::is_leased) => Step::Withhold(format!(
            "it failed {} of its runs on trunk in {} days, under the noise floor of {}",
            percent(worst),
            limits.noise_days,
            percent(limits.noise_floor)
        )),
        _ if open >= limits.max_open as usize => {
            Step::Withhold(format!("{} issues are open already, which is the cap", limits.max_open))
        }
        _ => Step::Open,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::Lease;

    #[test]
    fn subtests_and_parameters_share_a_base_name() {
        let base = |name: &str, pattern: Option<&str>| {
            let test = TestInfo { suite: "pkg".into(), name: name.into(), ..TestInfo::default() };
            base_name(&test, pattern.map(|it| Regex::new(it).unwrap()).as_ref())
        };
        assert_eq!(
            [base("TestA/b/c", None), base("TestA[1 2]", None), base("TestA(int)[1]", None)],
            ["pkg::TestA"; 3]
        );
        assert_eq!(
            [base("GET /cart (empty)", None), base("[1] a", None)],
            ["pkg::GET /cart (empty)", "pkg::[1] a"]
        );
        assert_eq!(base("TestA_b", Some("^(.*?)::")), "pkg");
    }

    #[test]
    fn long_names_keep_titles_of_their_own() {
        let [a, b] = ["a", "b"].map(|end| title(&("😀".repeat(300) + end)));
        assert!(a != b && a.encode_utf16().count() <= 256);
    }

    #[test]
    fn an_issue_opens_above_the_floor_or_under_a_lease_and_within_the_cap() {
        let limits = Limits { noise_floor: 0.2, noise_days: 3, max_open: 2 };
        let flaky = |failed, status: Option<Status>| {
            let mut state = TestState {
                lease: status.map(|status| Lease { status, ..Lease::default() }),
                ..TestState::default()
            };
            (state.assessment.health, state.assessment.last_failed_at) = (Health::Flaky, Some(Time(5)));
            [Member { state, failing: Failing { failed, runs: 10 } }]
        };
        let opens = |members: &[Member], tracked, open| step(members, tracked, open, &limits) == Step::Open;
        assert!(
            opens(&flaky(2, None), Tracked::Absent, 1)
                && opens(&flaky(0, Some(Status::Active)), Tracked::Absent, 1)
        );
        assert!(
            !opens(&flaky(1, Some(Status::Proposed)), Tracked::Absent, 0)
                && !opens(&flaky(9, None), Tracked::Absent, 2)
        );
        assert!(
            opens(&flaky(2, None), Tracked::ClosedByPerson(Time(4)), 0)
                && opens(&flaky(2, None), Tracked::ClosedByRules, 0)
        );
        assert!(
            !opens(&flaky(2, None), Tracked::ClosedByPerson(Time(5)), 0)
                && !opens(&flaky(9, None), Tracked::Dismissed, 0)
        );
        assert_eq!(step(&[], Tracked::Open, 1, &limits), Step::Close);
    }
}
