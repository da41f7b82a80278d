//! Reads the traces and error contexts that Playwright leaves beside its report.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use flakeline_core::upload::{Evidence, TestResult};
use flakeline_repair::{Scene, Trace};
use flakeline_reports::Reading;
use rayon::prelude::*;

use super::greens::Greens;
use super::prepare::evidence_of;
use super::scrub::Scrubber;
use crate::checkout::Checkout;
use crate::{output, text_file};

/// Of one job. A run with more failures than this has a cause that any of them shows.
const MAX_TRACES: usize = 200;
const MAX_CONTEXT_MEGABYTES: u64 = 8;

/// The files that one failed attempt left, as far as they are on this machine.
pub struct Artifacts {
    /// As the report names the first of them.
    pub name: String,
    trace: Option<PathBuf>,
    context: Option<PathBuf>,
}

impl Artifacts {
    pub fn of(evidence: &Evidence, report: &Path, checkout: &Checkout) -> Option<Artifacts> {
        let find = |start: &str, end: &str| {
            let is_it = |path: &str| {
                path.ends_with(end) && path.rsplit('/').next().is_some_and(|it| it.starts_with(start))
            };
            let name = &evidence.attachments.iter().find(|it| is_it(&it.path))?.path;
            Some((name.clone(), locate(name, report, checkout)?))
        };
        let (trace, context) = (find("trace", ".zip"), find("error-context", ".md"));
        let name = trace.as_ref().or(context.as_ref())?.0.clone();
        Some(Artifacts { name, trace: trace.map(|it| it.1), context: context.map(|it| it.1) })
    }

    pub fn of_trace(path: &Path) -> Artifacts {
        let context = Some(path.with_file_name("error-context.md")).filter(|it| it.is_file());
        Artifacts { name: path.display().to_string(), trace: Some(path.to_owned()), context }
    }

    /// None, after a warning, when none of the files can be read.
    pub fn with_scene<T>(&self, evidence: &Evidence, look: impl FnOnce(&Scene<'_>) -> T) -> Option<T> {
        let trace = self.trace.as_deref().and_then(read);
        let context = self.context.as_deref().map(|path| text_file::read(path, MAX_CONTEXT_MEGABYTES));
        let context =
            context.and_then(|it| it.inspect_err(|error| output::warn(format_args!("{error:#}"))).ok());
        let reported = format!("{}\n{}", evidence.message, evidence.trace);
        (trace.is_some() || context.is_some())
            .then(|| look(&Scene::new(&reported, trace.as_ref(), &context.unwrap_or_default())))
    }
}

/// A later job may have been handed the artifacts in another folder, with the report.
pub fn locate(name: &str, report: &Path, checkout: &Checkout) -> Option<PathBuf> {
    let tails =
        name.rmatch_indices('/').skip(1).take(3).map(|(at, _)| report.with_file_name(&name[at + 1..]));
    std::iter::once(checkout.root.join(name)).chain(tails).find(|path| path.is_file())
}

pub fn read(path: &Path) -> Option<Trace> {
    let trace = File::open(path).map_err(Into::into).and_then(|file| Trace::read(BufReader::new(file)));
    trace
        .inspect_err(|error| output::warn(format_args!("the trace {} is skipped: {error}", path.display())))
        .ok()
}

/// Gives each failed attempt that left artifacts their summary.
pub fn summarise(reading: &mut Reading, checkout: &Checkout, greens: &Greens<'_>, scrubber: &Scrubber) {
    let mut found: Vec<(usize, usize, Artifacts)> = Vec::new();
    for source in &reading.sources {
        for place in source.results.clone() {
            let left = evidence_of(&mut reading.results[place]).enumerate();
            found.extend(
                left.filter_map(|(nth, it)| Some((place, nth, Artifacts::of(it, &source.path, checkout)?))),
            );
        }
    }
    found.truncate(MAX_TRACES);
    let tests: Vec<&TestResult> = found.iter().map(|(place, ..)| &reading.results[*place]).collect();
    if tests.is_empty() {
        return;
    }
    let summarise =
        |((test, green), (_, nth, artifacts)): ((&&TestResult, Vec<_>), &(_, usize, Artifacts))| {
            let evidence = test.attempts.iter().filter_map(|it| it.evidence.as_deref()).nth(*nth)?;
            let mut summary =
                artifacts.with_scene(evidence, |it| it.summary(&artifacts.name, &it.diagnose(&green)))?;
            summary.texts_mut().for_each(|text| scrubber.text(text));
            summary.shorten();
            Some(Box::new(summary))
        };
    let summaries: Vec<_> = tests.par_iter().zip(greens.of(&tests)).zip(&found).map(summarise).collect();
    for ((place, nth, _), summary) in found.into_iter().zip(summaries) {
        evidence_of(&mut reading.results[place])
            .nth(nth)
            .into_iter()
            .zip(summary)
            .for_each(|(it, summary)| it.browser = Some(summary));
    }
}
