//! The report of Playwright's `json` reporter: files hold groups, groups specs, and a spec a test per project.

mod test;

use std::ops::Range;

use flakeline_core::Text;
use serde::Deserialize;
use serde::de::MapAccess;

use self::test::{Error, Spec};
use crate::Runner;
use crate::json::{Fields, Number, Str, each, each_object};
use crate::paths::{Paths, forward, is_absolute};
use crate::report::Report;
use crate::text::join;

pub struct Playwright {
    report: Report,
    config: Option<Config>,
    stats: Stats,
    has_suites: bool,
    groups: Vec<Group>,
    traced: Vec<(usize, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Config {
    root_dir: Str,
    fail_on_flaky_tests: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Stats {
    start_time: Str,
    unexpected: Number,
}

/// A file or a `describe`. Tests are named last, since a title may follow the tests that it applies to.
#[derive(Default)]
struct Group {
    parent: Option<usize>,
    title: Str,
    own_results: Range<usize>,
}

/// Reads the groups that share a parent.
struct Groups<'a> {
    playwright: &'a mut Playwright,
    parent: Option<usize>,
    current: Option<usize>,
}

impl Fields for Groups<'_> {
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<bool, M::Error> {
        let Playwright { report, groups, traced, .. } = &mut *self.playwright;
        let current = *self.current.get_or_insert_with(|| {
            groups.push(Group { parent: self.parent, ..Group::default() });
            groups.len() - 1
        });
        match key {
            "title" => groups[current].title = map.next_value()?,
            "specs" => {
                let first = report.results.len();
                each(map, |spec: Spec| spec.record(report, traced))?;
                groups[current].own_results = first..report.results.len();
            }
            "suites" => each_object(
                map,
                &mut Groups { playwright: self.playwright, parent: self.current, current: None },
            )?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn end(&mut self) {
        self.current = None;
    }
}

impl Fields for Playwright {
    fn field<'de, M: MapAccess<'de>>(&mut self, key: &str, map: &mut M) -> Result<bool, M::Error> {
        match key {
            "config" => self.config = map.next_value()?,
            "stats" => self.stats = map.next_value()?,
            "suites" => {
                self.has_suites = true;
                each_object(map, &mut Groups { playwright: self, parent: None, current: None })?;
            }
            "errors" => each(map, |error: Error| {
                let what = error.fault().headline();
                if what.starts_with("Testing stopped early") || what.starts_with("Timed out waiting") {
                    self.report.stop(|| what.clone());
                }
                self.report.error("", &what);
            })?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

impl Playwright {
    pub fn new(report: Report) -> Playwright {
        Playwright {
            report,
            config: None,
            stats: Stats::default(),
            has_suites: false,
            groups: Vec::new(),
            traced: Vec::new(),
        }
    }

    /// Nothing, if the document was not Playwright's.
    pub fn finish(self, paths: &mut Paths) -> Option<Report> {
        let Playwright { mut report, config, stats, has_suites, groups, traced } = self;
        if !has_suites || config.is_none() && report.results.is_empty() {
            return None;
        }
        let config = config.unwrap_or_default();
        let mut suites: Vec<Text> = Vec::with_capacity(groups.len());
        for group in &groups {
            let suite = match group.parent {
                Some(parent) => join([suites[parent].as_str(), &group.title], " › ").into(),
                None => paths.label_below(&config.root_dir, &group.title),
            };
            for result in &mut report.results[group.own_results.clone()] {
                result.suite = suite.clone();
            }
            suites.push(suite);
        }
        if is_absolute(&config.root_dir) {
            for same_file in report.results.chunk_by_mut(|a, b| a.file == b.file) {
                let Some(file) = &same_file[0].file else { continue };
                let whole = forward(&format!("{}/{file}", &*config.root_dir));
                if paths.in_checkout(&whole).is_some() {
                    let whole = Text::from(whole);
                    same_file.iter_mut().for_each(|result| result.file = Some(whole.clone()));
                }
            }
        }
        let green =
            |(place, path): (usize, String)| crate::GreenTrace { test: report.results[place].clone(), path };
        report.green_traces = traced.into_iter().map(green).collect();
        report.runner = Runner::Playwright;
        report.started_at(&stats.start_time);
        report.check_header("", stats.unexpected.count(), report.failures_from(0));
        let is_flaky = |outcome| outcome == flakeline_core::upload::Outcome::Flaky;
        if config.fail_on_flaky_tests && report.results.iter().any(|result| is_flaky(result.outcome())) {
            report.error("", "a test passed only on retry, and Playwright's failOnFlakyTests is set");
        }
        Some(report)
    }
}
