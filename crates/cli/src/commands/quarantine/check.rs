//! `flakeline quarantine check`.

use std::time::SystemTime;

use flakeline_core::Text;
use flakeline_core::api::TestQuery;
use serde_json::json;

use crate::app::{App, Exit};
use crate::context::RepoFlag;
use crate::output::{count, title_of};

pub fn run(owner: Option<Text>, repo: &RepoFlag, app: &App) -> anyhow::Result<Exit> {
    let query =
        TestQuery { repo: repo.find(&app.env).map(Text::from), owner, leased: true, ..TestQuery::default() };
    let (tests, now) = (app.server()?.tests(&query)?, SystemTime::now().into());
    let neglected: Vec<_> = tests.iter().filter_map(|test| Some((test, test.neglect(now)?))).collect();
    let problems: Vec<_> =
        neglected.iter().map(|(test, problem)| json!({"test": test, "problem": problem})).collect();
    app.show(&json!({"passed": neglected.is_empty(), "problems": problems}), |screen| {
        neglected.iter().for_each(|(test, problem)| {
            screen.line(format_args!("{}  {}: {problem}", test.id, title_of(test)))
        });
        screen.line(format_args!("{} in {}", count(neglected.len(), "problem"), count(tests.len(), "lease")));
    })?;
    Ok(if neglected.is_empty() { Exit::Passed } else { Exit::Blocked })
}
