//! What a browser test's trace shows: what became of the element, and how the backend answered.

use super::Label::{LikelyEnvironmentIssue, LikelyProductBug, LikelyTestBug, Unknown};
use super::action::Action;
use super::{Facts, Label, Signal, flakiness};
use crate::browser::{ElementState, FailedRequest, TraceSummary};
use crate::upload::Evidence;

pub(super) fn signals(facts: &Facts<'_>) -> Vec<Signal> {
    let Some(trace) = trace_of(facts.evidence) else { return Vec::new() };
    let kept = facts.evidence.into_iter().flat_map(|it| &it.attachments).find(|it| it.path == trace.artifact);
    let source = match kept.map_or("", |it| &it.url) {
        "" => format!("{} in {}", trace.artifact, facts.origin.cite()),
        url => url.to_owned(),
    };
    // An element that the same code shows at other times was neither renamed nor removed.
    let is_passing =
        facts.passed_too() || flakiness::is_familiar(facts) && !flakiness::is_beyond_flakiness(facts);
    let page_error =
        trace.page_errors.last().map(|it| (LikelyProductBug, 15, format!("the page threw {it}")));
    let found = [element(trace, is_passing), request(trace), page_error].into_iter().flatten();
    let signal = |(label, weight, text)| {
        // Pages throw and lose requests all the time, so the likeliest cause is the only one that weighs.
        let weighs = cause(trace).is_none_or(|cause| cause == label)
            && (!is_passing || label == LikelyEnvironmentIssue);
        Signal::new(label, if weighs { weight } else { 0 }, text, &source)
    };
    found.map(signal).collect()
}

fn trace_of(evidence: Option<&Evidence>) -> Option<&TraceSummary> {
    evidence?.browser.as_deref()
}

/// Whose fault the trace alone shows it to be.
pub(super) fn shown(evidence: Option<&Evidence>) -> Option<Label> {
    cause(trace_of(evidence)?)
}

fn cause(trace: &TraceSummary) -> Option<Label> {
    match trace.element {
        ElementState::Renamed => Some(LikelyTestBug),
        _ if trace.outage().is_some() => Some(LikelyEnvironmentIssue),
        ElementState::Gone => Some(LikelyProductBug),
        _ => None,
    }
}

fn element(trace: &TraceSummary, is_passing: bool) -> Option<(Label, u32, String)> {
    let locator = &trace.locator;
    Some(match (trace.element, trace.replacements.first()) {
        (ElementState::Renamed | ElementState::Gone, _) if is_passing => {
            (Unknown, 0, format!("{locator} was not on the page in time, though the same code also shows it"))
        }
        (ElementState::Renamed, Some(new)) => {
            (LikelyTestBug, 45, format!("{locator} matches nothing, and the element is now {new}"))
        }
        (ElementState::Gone, _) => {
            (LikelyProductBug, 35, format!("{locator} matches nothing, and nothing on the page is like it"))
        }
        (ElementState::Ambiguous, Some(new)) => {
            (LikelyTestBug, 25, format!("{locator} matches several elements, and {new} only one"))
        }
        (ElementState::Ambiguous, None) => (Unknown, 0, format!("{locator} matches several elements")),
        (ElementState::Late, _) => {
            (LikelyTestBug, 20, format!("a race: {locator} appeared just after the test stopped waiting"))
        }
        (ElementState::Loading, _) => {
            (Unknown, 0, format!("the page was still loading when the test stopped waiting for {locator}"))
        }
        _ => return None,
    })
}

fn request(trace: &TraceSummary) -> Option<(Label, u32, String)> {
    let is_crash = |request: &&FailedRequest| request.status >= 500 && trace.depends_on(request);
    let (label, weight, request) = match (trace.outage(), trace.requests.iter().find(is_crash)) {
        (Some(request), _) => (LikelyEnvironmentIssue, 40, request),
        (None, Some(request)) => (LikelyProductBug, 25, request),
        (None, None) => (Unknown, 0, trace.requests.iter().find(|request| request.essential)?),
    };
    Some((label, weight, format!("the trace shows {request}")))
}

/// What to do, where the trace decided the label.
pub(super) fn action(label: Label, facts: &Facts<'_>) -> Option<Action> {
    let trace = trace_of(facts.evidence)?;
    let text = match (label, trace.replacements.first(), trace.outage()) {
        (LikelyTestBug, Some(new), _) => {
            format!("If the page was meant to change, use {new}: `flakeline heal` prints the patch.")
        }
        (LikelyTestBug, None, _) if trace.element == ElementState::Late => {
            format!("Wait for what {} depends on before using it.", trace.locator)
        }
        (LikelyEnvironmentIssue, _, Some(request)) => {
            format!("Check the service behind {}, then re-run the job.", request.url)
        }
        _ => return None,
    };
    Some(Action::new(90, text))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Circumstances, Source};
    use crate::failure::{Failure, Reach};
    use crate::origin::Origin;
    use crate::policy::Policy;
    use crate::signature::Signature;
    use crate::test::TestInfo;
    use crate::triage::{Case, Surroundings, Triage, classify};
    use crate::upload::{Attempt, AttemptOutcome, Run, Totals};

    fn evidence(element: ElementState, requests: &[(&str, u32)]) -> Evidence {
        let request = |&(url, status): &(&str, u32)| FailedRequest {
            url: url.into(),
            status,
            essential: true,
            ..Default::default()
        };
        let trace = TraceSummary {
            artifact: "out/trace.zip".into(),
            url: "https://www.shop.test/cart".into(),
            element,
            replacements: Vec::from_iter(
                (element == ElementState::Renamed).then(|| "getByTestId('pay')".into()),
            ),
            requests: requests.iter().map(request).collect(),
            ..Default::default()
        };
        Evidence {
            message: "locator.click: Timeout".into(),
            browser: Some(trace.into()),
            ..Default::default()
        }
    }

    fn judge(evidence: Evidence, retry: AttemptOutcome, alike: u32) -> Triage {
        let (run, policy) = (Run { branch: "main".into(), ..Run::default() }, Policy::default());
        let source = Source { origin: Origin::of(&run, &policy.trunk), run, totals: Totals::default() };
        let mut failure =
            Failure::new(TestInfo::default(), [Attempt::failed(1, evidence), Attempt::bare(retry, 1)]);
        failure.spread.same_signature = Reach { tests: alike, suites: alike };
        let (circumstances, surroundings) = (&Circumstances::default(), &Surroundings::default());
        classify(
            Case { source: &source, failure: &failure, state: None, circumstances, surroundings },
            &policy,
        )
    }

    #[test]
    fn the_trace_decides_the_label_and_is_cited() {
        use ElementState::*;
        for (element, requests, label) in [
            (Renamed, &[][..], LikelyTestBug),
            (Renamed, &[("https://api.shop.test/ads", 503)], LikelyTestBug),
            (Gone, &[], LikelyProductBug),
            (Gone, &[("https://api.shop.test/cart", 503)], LikelyEnvironmentIssue),
            (Gone, &[("https://ads.other.test/", 503)], LikelyProductBug),
            (Found, &[("https://www.shop.test/cart", 500)], LikelyProductBug),
            (Late, &[], LikelyTestBug),
            (Loading, &[("https://www.shop.test/cart", 0)], Label::Unknown),
        ] {
            let triage = judge(evidence(element, requests), AttemptOutcome::Skipped, 1);
            assert_eq!(triage.label, label, "{element} with {requests:?}");
            assert!(triage.evidence[0].source.starts_with("out/trace.zip"));
        }
    }

    #[test]
    fn an_element_that_a_retry_found_was_not_gone() {
        assert_eq!(
            judge(evidence(ElementState::Gone, &[]), AttemptOutcome::Passed, 1).label,
            Label::KnownFlakyTest
        );
    }

    #[test]
    fn one_rename_may_fail_many_tests() {
        assert_eq!(
            judge(evidence(ElementState::Renamed, &[]), AttemptOutcome::Skipped, 100).label,
            LikelyTestBug
        );
    }

    #[test]
    fn a_summary_is_no_part_of_a_signature() {
        let with = evidence(ElementState::Gone, &[("https://www.shop.test/cart", 503)]);
        assert_eq!(
            Signature::of(&with, "cart"),
            Signature::of(&Evidence { browser: None, ..with.clone() }, "cart")
        );
    }
}
