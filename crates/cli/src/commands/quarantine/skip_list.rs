//! `flakeline quarantine skip-list`. A runner's filter is looser than a test's identity, so a test whose filter
//! would also skip one that was not rejected is left out, with a warning.

use anyhow::Context;
use flakeline_core::Text;
use flakeline_core::api::{TestQuery, TestSummary};
use flakeline_core::selector::Named;
use flakeline_core::test::State;

use crate::app::{App, Exit};
use crate::context::RepoFlag;
use crate::output::{self, title_of};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Runner {
    /// An argument a line, for `pytest @FILE`
    Pytest,
    /// A pattern for `--grep-invert`
    Playwright,
    /// A pattern for `go test -skip`
    Go,
    /// A filterset for `-E`
    Nextest,
}

impl Runner {
    fn filter(self, test: &TestSummary) -> Option<String> {
        let named = Named::new(&test.suite, &test.name, &test.file);
        let is_in = |extensions: &[&str]| {
            named.file.is_none_or(|file| extensions.iter().any(|it| file.ends_with(it)))
        };
        match self {
            Runner::Pytest if is_in(&[".py"]) => Some(format!("--deselect={}", named.pytest_ids().first()?)),
            Runner::Playwright if is_in(&["js", "ts", "sx"]) => {
                Some(named.playwright_pattern(test.variant.as_deref()))
            }
            Runner::Go if is_in(&[".go"]) => Some(named.go_pattern()),
            Runner::Nextest if is_in(&[".rs"]) => Some(named.nextest_filter()),
            _ => None,
        }
    }

    /// Whether the filter for `rejected` takes `other` with it. pytest deselects by prefix, and Go by name alone.
    fn also_skips(self, rejected: &TestSummary, other: &TestSummary) -> bool {
        let rest = other.name.strip_prefix(rejected.name.as_str()).filter(|_| self.filter(other).is_some());
        rest.is_some_and(|rest| match self {
            Runner::Pytest => other.suite == rejected.suite,
            Runner::Go if other.suite == rejected.suite => rest.is_empty(),
            Runner::Go => rest.is_empty() || rest.starts_with('/'),
            Runner::Playwright | Runner::Nextest => self.filter(other) == self.filter(rejected),
        })
    }

    /// With no filters, one that skips nothing.
    fn join(self, filters: &[String]) -> String {
        match (self, filters) {
            (Runner::Pytest, _) => filters.iter().map(|filter| format!("{filter}\n")).collect(),
            (Runner::Playwright | Runner::Go, []) => "^$\n".to_owned(),
            (Runner::Playwright | Runner::Go, _) => filters.join("|") + "\n",
            (Runner::Nextest, []) => "all()\n".to_owned(),
            (Runner::Nextest, _) => format!("not ({})\n", filters.join(" | ")),
        }
    }
}

pub fn run(runner: Runner, repo: &RepoFlag, app: &App) -> anyhow::Result<Exit> {
    let (server, repo) =
        (app.server()?, Some(Text::from(repo.find(&app.env).context("name the repository with --repo")?)));
    let mut filters = Vec::new();
    for test in server.tests(&TestQuery {
        repo: repo.clone(),
        state: Some(State::Rejected),
        ..TestQuery::default()
    })? {
        let Some(filter) = runner.filter(&test).filter(|filter| !filter.contains(char::is_control)) else {
            continue;
        };
        let alike = server.tests(&TestQuery {
            repo: repo.clone(),
            search: Some(test.name.clone()),
            ..TestQuery::default()
        })?;
        match alike.iter().find(|it| it.state != State::Rejected && !it.gone && runner.also_skips(&test, it))
        {
            Some(other) => output::warn(format_args!(
                "{} is left out, since {} would be skipped too",
                title_of(&test),
                title_of(other)
            )),
            None if filters.contains(&filter) => {}
            None => filters.push(filter),
        }
    }
    if app.json {
        output::json(&filters)?
    } else {
        output::print_raw(&runner.join(&filters))
    }
    Ok(Exit::Passed)
}
