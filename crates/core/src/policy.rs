//! Every threshold and choice that the rules take.
//!
//! In the configuration file, `[trunk]`, `[rules]` and `[quarantine]` are the three parts of a [`Policy`], and
//! each `[[repos]]` table is an [`Overrides`].

use std::collections::HashMap;
use std::time::Duration;

use globset::{Glob, GlobSet, GlobSetBuilder};
use serde::Deserialize;

use crate::Text;
use crate::test::TestInfo;
use crate::time::DAY;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub trunk: Trunk,
    pub rules: Rules,
    pub quarantine: Quarantine,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Trunk {
    pub branches: Patterns,
}

impl Default for Trunk {
    fn default() -> Self {
        Trunk { branches: Patterns::built_in(&["main", "master"]) }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rules {
    /// A test is `new` below this many executions on trunk.
    pub new_below: u32,
    /// So many failures in a row on trunk make a stable test `broken`.
    pub broken_streak: u32,
    /// A flaky test's streak is `broken` once its flake rate gives it less than this chance.
    pub streak_chance: f64,
    /// So many separate trunk failures that cleared by themselves prove a signature flaky.
    pub cleared_failures: u32,
    /// An unfixed test would earn its recovery with less than this chance.
    pub recovery_chance: f64,
    pub recovery_min_passes: u32,
    pub recovery_max_passes: u32,
    /// The gate blocks failures in a row that the test's retries give less than this chance.
    pub repeat_chance: f64,
    /// So many tests failing alike in one upload, in `outage_suites` suites, are an outage.
    pub outage_tests: u32,
    pub outage_suites: u32,
}

impl Default for Rules {
    fn default() -> Self {
        Rules {
            new_below: 5,
            broken_streak: 3,
            streak_chance: 0.005,
            cleared_failures: 3,
            recovery_chance: 0.05,
            recovery_min_passes: 10,
            recovery_max_passes: 300,
            repeat_chance: 0.01,
            outage_tests: 10,
            outage_suites: 3,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// A person approves each lease.
    Propose,
    /// A flaky test with a known owner is leased at once.
    Auto,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Quarantine {
    pub mode: Mode,
    pub days: u32,
    pub smoke_days: u32,
    /// No lease ends further ahead than this.
    pub max_days: u32,
    pub max_renewals: u32,
    /// For tests that CODEOWNERS gives none.
    pub default_owner: Option<Text>,
    /// Hears of a lease that is about to end when its owner has not acted.
    pub fallback_owner: Option<Text>,
    /// The share of a repository's tests that may be leased automatically.
    pub max_share: f64,
    /// So many may be, however small the repository.
    pub min_budget: u32,
    /// Tests that are never leased automatically.
    pub never: Patterns,
    /// Tests whose leases last `smoke_days`.
    pub smoke: Patterns,
    /// The gate shows what it would have excused, and excuses nothing.
    pub shadow: bool,
}

impl Default for Quarantine {
    fn default() -> Self {
        Quarantine {
            mode: Mode::Propose,
            days: 14,
            smoke_days: 7,
            max_days: 30,
            max_renewals: 2,
            default_owner: None,
            fallback_owner: None,
            max_share: 0.02,
            min_budget: 10,
            never: Patterns::built_in(&[]),
            smoke: Patterns::built_in(&["smoke", "@smoke"]),
            shadow: false,
        }
    }
}

impl Quarantine {
    pub fn longest_term(&self) -> Duration {
        DAY * self.max_days
    }

    pub fn usual_term(&self, test: &TestInfo) -> Duration {
        let days = if self.smoke.match_test(test) { self.smoke_days.min(self.days) } else { self.days };
        DAY * days.min(self.max_days)
    }

    pub fn owner_of(&self, test: &TestInfo) -> Option<Text> {
        test.owner.clone().or_else(|| self.default_owner.clone()).filter(|owner| !owner.trim().is_empty())
    }
}

/// What one repository does differently.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Overrides {
    pub name: Text,
    pub trunk_branches: Option<Patterns>,
    pub mode: Option<Mode>,
    pub days: Option<u32>,
    pub default_owner: Option<Text>,
    pub fallback_owner: Option<Text>,
    pub max_share: Option<f64>,
    pub never: Option<Patterns>,
    pub smoke: Option<Patterns>,
    pub shadow: Option<bool>,
}

impl Overrides {
    fn over(self, base: Policy) -> Policy {
        let Policy { trunk, rules, quarantine: base } = base;
        let quarantine = Quarantine {
            mode: self.mode.unwrap_or(base.mode),
            days: self.days.unwrap_or(base.days),
            default_owner: self.default_owner.or(base.default_owner),
            fallback_owner: self.fallback_owner.or(base.fallback_owner),
            max_share: self.max_share.unwrap_or(base.max_share),
            never: self.never.unwrap_or(base.never),
            smoke: self.smoke.unwrap_or(base.smoke),
            shadow: self.shadow.unwrap_or(base.shadow),
            ..base
        };
        Policy { trunk: Trunk { branches: self.trunk_branches.unwrap_or(trunk.branches) }, rules, quarantine }
    }
}

/// The policy of every repository.
#[derive(Clone, Debug, Default)]
pub struct Policies {
    default: Policy,
    repos: HashMap<Text, Policy>,
}

#[derive(Debug, thiserror::Error)]
#[error("{key} must be {expected}")]
pub struct BadPolicy {
    key: &'static str,
    expected: &'static str,
}

impl Policies {
    pub fn new(default: Policy, repos: Vec<Overrides>) -> Result<Self, BadPolicy> {
        let repos: HashMap<_, _> =
            repos.into_iter().map(|repo| (repo.name.clone(), repo.over(default.clone()))).collect();
        repos.values().chain([&default]).try_for_each(Policy::check)?;
        Ok(Policies { default, repos })
    }

    pub fn of(&self, repo: &str) -> &Policy {
        self.repos.get(repo).unwrap_or(&self.default)
    }
}

impl Policy {
    fn check(&self) -> Result<(), BadPolicy> {
        let (rules, quarantine) = (&self.rules, &self.quarantine);
        let shares = [
            ("quarantine.max_share", quarantine.max_share),
            ("rules.streak_chance", rules.streak_chance),
            ("rules.recovery_chance", rules.recovery_chance),
            ("rules.repeat_chance", rules.repeat_chance),
        ];
        if let Some((key, _)) = shares.into_iter().find(|(_, share)| !(0.0..=1.0).contains(share)) {
            return Err(BadPolicy { key, expected: "from 0 to 1" });
        }
        let counts = [
            ("quarantine.days", quarantine.days),
            ("quarantine.smoke_days", quarantine.smoke_days),
            ("quarantine.max_days", quarantine.max_days),
            ("rules.broken_streak", rules.broken_streak),
            ("rules.cleared_failures", rules.cleared_failures),
            ("rules.recovery_min_passes", rules.recovery_min_passes),
        ];
        match counts.into_iter().find(|&(_, count)| count == 0) {
            Some((key, _)) => Err(BadPolicy { key, expected: "at least 1" }),
            None => Ok(()),
        }
    }
}

/// Globs, in which `*` also crosses `/`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Vec<String>")]
pub struct Patterns(GlobSet);

impl TryFrom<Vec<String>> for Patterns {
    type Error = globset::Error;

    fn try_from(patterns: Vec<String>) -> Result<Self, globset::Error> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            set.add(Glob::new(&pattern)?);
        }
        set.build().map(Patterns)
    }
}

impl Patterns {
    fn built_in(patterns: &[&str]) -> Self {
        let patterns: Vec<_> = patterns.iter().map(ToString::to_string).collect();
        patterns.try_into().expect("built-in patterns are valid")
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.is_match(text)
    }

    /// Whether one matches the test's id, suite, name, `suite::name`, file or one of its tags.
    pub fn match_test(&self, test: &TestInfo) -> bool {
        let mut parts = [&test.suite, &test.name].into_iter().chain(&test.file).chain(&test.tags);
        !self.0.is_empty()
            && (parts.any(|part| self.matches(part))
                || self.matches(&format!("{}::{}", test.suite, test.name))
                || self.matches(&test.id.to_string()))
    }
}
