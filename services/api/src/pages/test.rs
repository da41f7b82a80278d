//! One test.

use std::time::Duration;

use askama::Template;
use flakeline_core::access::Role;
use flakeline_core::api::{Explanation, Opinion, PastExecution, PastTriage};
use flakeline_core::id::TestId;
use flakeline_core::recent::Recent;
use flakeline_http::{Id, Params};
use serde::Deserialize;

use super::charts::{Bar, Bars};
use super::show;
use super::viewer::{Frame, Page, Viewer, render};
use crate::catalogue::explain;

const CHARTED: usize = 100;
/// Short enough that a fix shows soon.
const ROLLING: usize = 20;

#[derive(Template)]
#[template(path = "test.html")]
struct Test {
    frame: Frame,
    all: Explanation,
    triage: Option<PastTriage>,
    pass_rates: Bars,
    durations: Bars,
    has_given_feedback: bool,
}

#[derive(Deserialize)]
pub struct After {
    feedback: Option<String>,
}

pub async fn page(viewer: Viewer, Id(id): Id<TestId>, Params(after): Params<After>) -> Page {
    let test = viewer.caller.test(&viewer.context, Role::Read, id).await?;
    let repo = test.repo.clone();
    let (frame, all) = tokio::join!(viewer.frame("/tests", &repo), explain(&viewer.context, test));
    let (frame, all) = (frame?, all?);
    let triage = all.triage.iter().find(|event| event.about == "failure").or(all.triage.first()).cloned();

    let oldest_first = |all: &[&PastExecution]| {
        [all.last(), all.first()].map(|it| it.map(|it| it.origin.at.format("%b %-d")).unwrap_or_default())
    };
    let trunk: Vec<_> = all.history.iter().filter(|it| it.origin.is_trunk()).collect();
    let rate = |index: usize| {
        let height = trunk[index..].iter().take(ROLLING).map(|it| it.outcome).collect::<Recent>().pass_rate();
        Bar {
            height,
            class: "plain",
            title: format!("{}: {}", trunk[index].origin.at.to_minute(), show::percent(height)),
        }
    };
    let charted = &trunk[..trunk.len().min(CHARTED)];
    let pass_rates = Bars::new(
        (0..charted.len()).rev().map(rate).collect(),
        [0.0, 1.0],
        show::percent,
        oldest_first(charted),
    );

    let charted: Vec<_> = all.history.iter().take(CHARTED).collect();
    let duration = |it: &&PastExecution| Bar {
        height: it.duration_ms.into(),
        class: it.outcome.name(),
        title: format!("{}: {} in {}", it.origin.at.to_minute(), it.outcome, show::millis(&it.duration_ms)),
    };
    let label = |millis: f64| show::took(Duration::from_millis(millis as u64));
    let durations =
        Bars::from_zero(charted.iter().rev().map(duration).collect(), label, oldest_first(&charted));
    render(&Test { frame, all, triage, pass_rates, durations, has_given_feedback: after.feedback.is_some() })
}
