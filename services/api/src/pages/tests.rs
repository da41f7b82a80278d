//! The list of tests.

use askama::Template;
use flakeline_core::Text;
use flakeline_core::api::{Sort, TestQuery, TestSummary};
use flakeline_core::test::State;
use flakeline_http::Params;
use serde::Deserialize;

use super::viewer::{Frame, Page, Viewer, render};
use super::{charts, show};
use crate::catalogue::search;

const PAGE: u32 = 50;

/// A form sends a field that is left alone as an empty one.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    repo: Text,
    search: Text,
    state: Text,
    owner: Text,
    variant: Text,
    sort: Option<Sort>,
    page: u16,
}

#[derive(Template)]
#[template(path = "tests.html")]
struct Tests {
    frame: Frame,
    filter: Filter,
    sort: Sort,
    tests: Vec<TestSummary>,
    has_more: bool,
}

impl Tests {
    fn link(&self, step: i32) -> String {
        let (Filter { search, state, owner, variant, page, .. }, repo) = (&self.filter, &self.frame.repo);
        let texts =
            [("repo", repo), ("search", search), ("state", state), ("owner", owner), ("variant", variant)];
        let mut query = url::form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(texts).append_pair("sort", self.sort.name());
        format!("/tests?{}&page={}", query.finish(), i32::from(*page) + step)
    }
}

pub async fn page(viewer: Viewer, Params(filter): Params<Filter>) -> Page {
    let (frame, sort) = (viewer.frame("/tests", &filter.repo).await?, filter.sort.unwrap_or(Sort::Cost));
    let given = |text: &Text| Some(Text::new(text.trim())).filter(|text| !text.is_empty());
    let query = TestQuery {
        repo: given(&frame.repo),
        state: filter.state.parse().ok(),
        owner: given(&filter.owner),
        variant: given(&filter.variant),
        search: given(&filter.search),
        sort,
        limit: Some(PAGE + 1),
        offset: u32::from(filter.page) * PAGE,
        ..TestQuery::default()
    };
    let mut tests = search(&viewer.context, &viewer.caller, &query).await?;
    let has_more = tests.len() > PAGE as usize;
    tests.truncate(PAGE as usize);
    render(&Tests { frame, filter, sort, tests, has_more })
}
