//! Finding tests.

use anyhow::bail;
use flakeline_core::Text;
use flakeline_core::api::{MAX_PAGE, TestQuery, TestSummary};
use flakeline_core::id::TestId;

use super::{Server, ServerError};
use crate::context::RepoFlag;
use crate::env::Env;
use crate::output;

const CANDIDATES_SHOWN: u32 = 10;

impl Server {
    /// Every page, up to the query's limit if it has one.
    pub fn tests(&self, query: &TestQuery) -> Result<Vec<TestSummary>, ServerError> {
        let mut tests = Vec::new();
        loop {
            let fetched = tests.len() as u32;
            let size = query.limit.map_or(MAX_PAGE, |limit| (limit - fetched).min(MAX_PAGE));
            let page = TestQuery { limit: Some(size), offset: query.offset + fetched, ..query.clone() };
            let page: Vec<TestSummary> = self.get("/v1/tests", &page)?;
            let is_last = page.len() != size as usize || query.limit == Some(fetched + size);
            tests.extend(page);
            if is_last {
                return Ok(tests);
            }
        }
    }

    /// The one test that an id or a name stands for.
    pub fn find_test(&self, name: &str, repo: &RepoFlag, env: &Env) -> anyhow::Result<TestSummary> {
        let name = name.trim();
        if name.is_empty() {
            bail!("name a test, or give its id");
        }
        // An id is unique by itself, whichever checkout it is typed in.
        let repo = if name.parse::<TestId>().is_ok() { repo.repo.clone() } else { repo.find(env) };
        let query = TestQuery {
            repo: repo.as_deref().map(Text::from),
            limit: Some(CANDIDATES_SHOWN),
            ..TestQuery::default()
        };
        let mut found = self.tests(&TestQuery { named: Some(name.into()), ..query.clone() })?;
        if found.len() == 1 {
            return Ok(found.remove(0));
        }
        if !found.is_empty() {
            list_candidates(&found);
            bail!("several tests are named {name:?}: give one of the ids above");
        }
        let similar = self.tests(&TestQuery { search: Some(name.into()), ..query })?;
        list_candidates(&similar);
        let place = repo.map(|repo| format!(" in {repo} (choose another with --repo)")).unwrap_or_default();
        let hint = if similar.is_empty() { "" } else { "; those above have similar names" };
        bail!("no test is named {name:?}{place}{hint}")
    }
}

fn list_candidates(tests: &[TestSummary]) {
    for test in tests {
        output::note(format_args!("  {}  {}  {}", test.id, test.repo, output::title_of(test)));
    }
}
