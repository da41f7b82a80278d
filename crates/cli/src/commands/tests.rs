//! `flakeline tests`.

use flakeline_core::Text;
use flakeline_core::api::{Sort, TestQuery, TestSummary};
use flakeline_core::test::State;

use crate::app::{App, Exit, one_of};
use crate::context::RepoFlag;
use crate::output::{self, Screen, Table, percent, title_of};

const ROWS_ON_A_SCREEN: u32 = 100;

#[derive(clap::Args)]
pub struct Args {
    /// Only tests whose name or file holds this text
    search: Option<Text>,
    /// Only tests in this state
    #[arg(long, value_parser = one_of(State::ALL, State::name))]
    state: Option<State>,
    /// Only this variant
    #[arg(long)]
    variant: Option<Text>,
    /// The order: cost puts first the flaky tests that turned most runs red
    #[arg(long, default_value = "name", value_parser = one_of(Sort::ALL, Sort::name))]
    sort: Sort,
    #[command(flatten)]
    listing: Listing,
    #[command(flatten)]
    repo: RepoFlag,
}

/// The flags of any list of tests.
#[derive(clap::Args, Default)]
pub struct Listing {
    /// Only tests of this owner
    #[arg(long)]
    owner: Option<Text>,
    /// Every repository that the token may read
    #[arg(long)]
    all_repos: bool,
    /// The most tests to list [default: 100, or all with --json]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..1 << 30))]
    limit: Option<u32>,
}

impl Listing {
    /// Lists what `query` finds. `write` is given at least one test.
    pub fn show(
        self,
        query: TestQuery,
        repo: &RepoFlag,
        app: &App,
        write: fn(&[TestSummary], &mut Screen),
    ) -> anyhow::Result<Exit> {
        let repo = if self.all_repos { None } else { repo.find(&app.env).map(Text::from) };
        let limit = self.limit.or((!app.json).then_some(ROWS_ON_A_SCREEN));
        let one_more = limit.map(|limit| limit + 1);
        let query = TestQuery { repo: repo.clone(), owner: self.owner, limit: one_more, ..query };
        let mut tests = app.server()?.tests(&query)?;
        let is_cut = limit.is_some_and(|limit| tests.len() > limit as usize);
        tests.truncate(tests.len() - usize::from(is_cut));
        app.show(&tests, |screen| match repo {
            _ if !tests.is_empty() => write(&tests, screen),
            Some(repo) => screen.line(format_args!("No such tests in {repo}; see --repo and --all-repos")),
            None => screen.line("No such tests"),
        })?;
        if is_cut {
            output::note(format_args!("these are the first {}; see --limit", tests.len()));
        }
        Ok(Exit::Passed)
    }
}

/// A test's title, after its repository where a list has several.
pub fn titles(tests: &[TestSummary]) -> impl Iterator<Item = (&TestSummary, String)> {
    let is_mixed = tests.iter().any(|test| test.repo != tests[0].repo);
    let title = move |test: &TestSummary| {
        if is_mixed { format!("{}  {}", test.repo, title_of(test)) } else { title_of(test) }
    };
    tests.iter().map(move |test| (test, title(test)))
}

pub fn run(args: Args, app: &App) -> anyhow::Result<Exit> {
    let Args { search, state, variant, sort, listing, repo } = args;
    listing.show(TestQuery { search, state, variant, sort, ..TestQuery::default() }, &repo, app, write)
}

fn write(tests: &[TestSummary], screen: &mut Screen) {
    let mut table = Table::new(["id", "state", "runs", "pass rate", "red runs", "owner", "test"]);
    for (test, title) in titles(tests) {
        let has_rate = !test.recent.0.is_empty();
        table.row([
            test.id.to_string(),
            test.state.to_string(),
            test.executions.to_string(),
            if has_rate { percent(test.pass_rate) } else { String::new() },
            test.cost.red_runs.to_string(),
            test.owner.as_deref().unwrap_or_default().to_owned(),
            title,
        ]);
    }
    table.write(screen);
}
