//! A repository at a glance or, before the first upload, how to send one.

use askama::Template;
use axum::http::{HeaderMap, header};
use flakeline_core::api::{Day, Sort, TestQuery, TestSummary};
use flakeline_core::lease::Status;
use flakeline_core::test::State;
use flakeline_core::time::{DAY, Time};
use flakeline_http::Params;

use super::charts::{self, Bar, Bars};
use super::show;
use super::viewer::{Frame, InRepo, Page, Viewer, render};
use crate::catalogue::search;

const DAYS: u32 = 30;
const SHOWN: u32 = 8;
const SOON_DAYS: u32 = 5;

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    frame: Frame,
    total: Day,
    pass_rates: Bars,
    flakes: Bars,
    costliest: Vec<TestSummary>,
    broken: Vec<TestSummary>,
    expiring: Vec<TestSummary>,
}

#[derive(Template)]
#[template(path = "welcome.html")]
struct Welcome {
    frame: Frame,
    url: String,
}

pub async fn page(viewer: Viewer, headers: HeaderMap, Params(InRepo { repo }): Params<InRepo>) -> Page {
    let (frame, context) = (viewer.frame("/", &repo).await?, &viewer.context);
    if frame.repo.is_empty() {
        let host = headers.get(header::HOST).and_then(|it| it.to_str().ok()).unwrap_or_default();
        return render(&Welcome {
            frame,
            url: context.settings.http.link("").unwrap_or_else(|| format!("http://{host}")),
        });
    }
    let some = async |state, status, sort| {
        let query = TestQuery {
            repo: Some(frame.repo.clone()),
            state,
            status,
            sort,
            limit: Some(SHOWN),
            ..TestQuery::default()
        };
        search(context, &viewer.caller, &query).await
    };
    let first = frame.now.start_of_day() - DAY * (DAYS - 1);
    let (days, mut costliest, broken, mut expiring) = tokio::try_join!(
        async { Ok(context.store.days(&frame.repo, first).await?) },
        some(None, None, Sort::Cost),
        some(Some(State::Broken), None, Sort::Name),
        some(None, Some(Status::Active), Sort::Expiry),
    )?;
    costliest.retain(|test| test.recovery.is_some());
    let is_soon = |end: Option<Time>| end < Some(frame.now + DAY * SOON_DAYS);
    expiring.retain(|test| test.quarantine.as_ref().is_some_and(|lease| is_soon(lease.expires_at)));

    let on =
        |day: Time| days.iter().find(|it| it.day == day).copied().unwrap_or(Day { day, ..Day::default() });
    let month: Vec<_> = (0..DAYS).map(|index| on(first + DAY * index)).collect();
    let span = || [first, frame.now].map(date);
    let bar = |day: &Day, height, class, what: String| Bar {
        height,
        class,
        title: format!("{}: {what}", date(day.day)),
    };
    let rates = month.iter().map(|day| bar(day, pass_rate(day).unwrap_or_default(), "plain", rate_of(day)));
    let lowest = month.iter().filter_map(pass_rate).fold(0.999, f64::min);
    let range = [(1.0 - (1.0 - lowest) * 1.25).max(0.0), 1.0];
    let pass_rates = Bars::new(rates.collect(), range, |rate| format!("{:.1}%", rate * 100.0), span());
    let flakes = month
        .iter()
        .map(|day| bar(day, day.flakes as f64, "flaky", show::count(day.flakes, "flaky failure")));
    let flakes = Bars::from_zero(flakes.collect(), |number| number.to_string(), span());
    let total = days.iter().fold(Day::default(), |sum, day| Day {
        trunk_executions: sum.trunk_executions + day.trunk_executions,
        trunk_failures: sum.trunk_failures + day.trunk_failures,
        flakes: sum.flakes + day.flakes,
        saved: sum.saved + day.saved,
        blocked: sum.blocked + day.blocked,
        ..sum
    });
    render(&Overview { frame, total, pass_rates, flakes, costliest, broken, expiring })
}

fn date(time: Time) -> String {
    time.format("%b %-d")
}

fn pass_rate(day: &Day) -> Option<f64> {
    (day.trunk_executions > 0)
        .then(|| (1.0 - day.trunk_failures as f64 / day.trunk_executions as f64).max(0.0))
}

/// Rounded down, so that only a clean record shows as 100%.
fn rate_of(day: &Day) -> String {
    pass_rate(day).map_or("no runs".to_owned(), |rate| format!("{:.2}%", (rate * 1e4).floor() / 100.0))
}
