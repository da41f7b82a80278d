//! One failure, as its error, its trace and its error context show it together.

use flakeline_core::browser::{ElementState, FailedRequest, MAX_ITEMS, Portrait, TraceSummary};
use foldhash::HashSet;

use crate::complaint::{Complaint, Found};
use crate::heal::{self, Diagnosis};
use crate::locator::Locator;
use crate::page::{Page, Scope};
use crate::redact::redact;
use crate::trace::{Call, Trace};

pub struct Scene<'a> {
    /// The error with its stack.
    error: String,
    complaint: Complaint,
    trace: Option<&'a Trace>,
    /// The accessibility snapshot, which is taken after the test has failed.
    aria: Option<Page>,
}

impl<'a> Scene<'a> {
    /// `reported` is the error as the test's report gives it. Any of the three may be missing.
    pub fn new(reported: &str, trace: Option<&'a Trace>, error_context: &str) -> Self {
        let errors = trace.map_or(&[][..], |trace| &trace.errors).iter().map(String::as_str);
        let in_context = error_context.split_once("# Error details").map_or("", |(_, rest)| rest);
        let in_context =
            in_context.split("```").skip(1).step_by(2).filter(|block| block.starts_with(['\n', '\r']));
        let all = errors.chain([reported]).chain(in_context).filter(|error| !error.trim().is_empty());
        let all: Vec<_> = all.take(MAX_ITEMS).map(|error| (error, Complaint::of(error))).collect();
        // After a bare timeout, the error that names the call says more.
        let is_bare = |complaint: &Complaint| {
            complaint.locator.is_none() && complaint.headline.contains("Test timeout")
        };
        let first = all.iter().find(|(_, complaint)| !is_bare(complaint)).or(all.first());
        let (error, complaint) = first.cloned().unwrap_or_default();
        Scene { error: error.to_owned(), complaint, trace, aria: Page::of_error_context(error_context) }
    }

    /// The files and lines in the error's stack, innermost first.
    pub fn stack(&self) -> Vec<(String, usize)> {
        let frames = crate::pattern!(r"(?m)^\s*at (?:.*\()?(?:file://)?(.+?):(\d+):\d+\)?\s*$")
            .captures_iter(&self.error);
        frames.filter_map(|frame| Some((frame[1].replace('\\', "/"), frame[2].parse().ok()?))).collect()
    }

    /// The browser's calls up to the failure.
    fn calls(&self) -> &'a [Call] {
        let Some(trace) = self.trace else { return &[] };
        let calls = &trace.calls[..trace.calls.partition_point(|call| call.started <= trace.failed_at)];
        let is_the_one = |call: &Call| call.locator.is_some() && call.locator == self.complaint.locator;
        calls.iter().rposition(is_the_one).map_or(calls, |failed| &calls[..=failed])
    }

    /// The essential ones first, and each once.
    fn failed_requests(&self) -> Vec<FailedRequest> {
        let Some(trace) = self.trace else { return Vec::new() };
        let loads = self.calls().iter().filter(|call| matches!(call.verb.as_str(), "goto" | "reload"));
        let loaded_at = loads.map(|call| call.started).next_back().unwrap_or_default();
        let mut seen = HashSet::default();
        let failures = trace.exchanges.iter().rev().filter_map(|it| it.failure(loaded_at, trace.failed_at));
        let mut failures: Vec<_> = failures.filter(|it| seen.insert((it.url.clone(), it.status))).collect();
        failures.sort_by_key(|failure| (!failure.essential, (400..500).contains(&failure.status)));
        failures
    }

    /// What became of the element that the failed locator asked for. `green` is from a passing run, or empty.
    pub fn diagnose(&self, green: &[Portrait]) -> Diagnosis {
        let Some(locator) = &self.complaint.locator else { return Diagnosis::default() };
        let plain = |state| Diagnosis { locator: locator.to_string(), state, ..Diagnosis::default() };
        if self.complaint.found == Found::Something {
            return plain(ElementState::Found);
        }
        let call =
            self.trace.zip(self.calls().last()).filter(|(_, call)| call.locator.as_ref() == Some(locator));
        let before = call.and_then(|(trace, call)| trace.page_before(call));
        let after = call.and_then(|(trace, call)| trace.page_after(call));

        let shows = |page: &Page| page.find(&Scope::whole_page(), &locator.0).map(|it| !it.found.is_empty());
        let was_absent = before.as_ref().and_then(shows) == Some(false);
        let came = after.as_ref().and_then(shows) == Some(true) && was_absent
            || self.aria.as_ref().and_then(shows) == Some(true) && (was_absent || is_by_role(locator));
        if came && self.complaint.found == Found::Nothing {
            return plain(ElementState::Late);
        }
        let Some(page) = self.last_page(before, after) else { return plain(ElementState::Unknown) };
        let mut diagnosis = heal::diagnose(&page, locator, &self.complaint, green);
        // An element that has not come yet is not gone.
        let is_awaited = |request: &FailedRequest| request.essential && request.is_unanswered();
        if diagnosis.state == ElementState::Gone
            && (page.is_loading() || self.failed_requests().iter().any(is_awaited))
        {
            diagnosis = plain(ElementState::Loading);
        }
        diagnosis
    }

    fn last_page(&self, before: Option<Page>, after: Option<Page>) -> Option<Page> {
        let is_current = |before: &Page| self.aria.as_ref().is_none_or(|aria| !before.lags(aria));
        let Some(mut page) = after.or(before.filter(is_current)) else { return self.aria.clone() };
        // After a strict-mode error, the snapshot may be of one element only.
        if let Some(aria) = self.aria.as_ref().filter(|_| self.complaint.found == Found::Nothing) {
            page.hide_unseen(aria);
        }
        Some(page)
    }

    /// The summary, without what the trace shows to be secret. `artifact` names where it came from.
    pub fn summary(&self, artifact: &str, diagnosis: &Diagnosis) -> TraceSummary {
        let calls = self.calls();
        let describe = |call: &Call| {
            let object = call.locator.as_ref().map_or(call.url.clone(), Locator::to_string);
            format!("{} {object}", call.verb).trim_end().to_owned()
        };
        let mut summary = TraceSummary {
            actions: calls[calls.len().saturating_sub(MAX_ITEMS)..].iter().map(describe).collect(),
            failed: self.complaint.headline.clone(),
            locator: diagnosis.locator.clone(),
            element: diagnosis.state,
            replacements: diagnosis.replacements(),
            requests: self.failed_requests().into_iter().take(MAX_ITEMS).collect(),
            ..TraceSummary::default()
        };
        if let Some(trace) = self.trace {
            let visited = || calls.iter().rfind(|call| call.verb == "goto").map(|call| call.url.as_str());
            let url =
                calls.iter().rev().find_map(|call| trace.url_after(call)).filter(|url| url.contains("://"));
            summary.url = url
                .filter(|url| !url.starts_with("chrome-error"))
                .or_else(visited)
                .unwrap_or_default()
                .into();
            summary.console_errors = last_said(&trace.console_errors, trace.failed_at);
            summary.page_errors = last_said(&trace.page_errors, trace.failed_at);
        }
        let none = HashSet::default();
        summary.texts_mut().for_each(|text| redact(text, self.trace.map_or(&none, |trace| &trace.secrets)));
        summary.artifact = artifact.to_owned();
        summary
    }
}

fn is_by_role(locator: &Locator) -> bool {
    locator.0.iter().all(|step| matches!(step, crate::locator::Step::Role { .. }))
}

/// The first lines of the last few distinct errors, oldest first. The browser's own note of a failed request
/// is left out, since the request is listed.
fn last_said(errors: &[(f64, String)], until: f64) -> Vec<String> {
    let lines =
        errors.iter().rev().filter(|(at, _)| *at <= until).filter_map(|(_, text)| text.trim().lines().next());
    let mut seen = HashSet::default();
    let lines = lines.filter(|line| !line.starts_with("Failed to load resource") && seen.insert(*line));
    let mut lines: Vec<_> = lines.take(MAX_ITEMS).map(str::to_owned).collect();
    lines.reverse();
    lines
}
