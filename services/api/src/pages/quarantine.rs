//! What awaits approval, what is leased, and who owes how much.

use askama::Template;
use flakeline_core::api::{Sort, TestQuery, TestSummary};
use flakeline_core::lease::Status;
use flakeline_core::proposal::{self, Proposal};
use flakeline_http::Params;

use super::viewer::{Frame, InRepo, Page, Viewer, render};
use super::{charts, show};
use crate::catalogue::search;

/// Of each kind. The list of tests has the rest.
const SHOWN: u32 = 50;

#[derive(Template)]
#[template(path = "quarantine.html")]
struct Quarantine {
    frame: Frame,
    /// With their headings, and what each says when it is empty.
    groups: [(&'static str, &'static str, Vec<TestSummary>); 4],
    debts: Vec<flakeline_store::Debt>,
    proposals: Vec<Proposal>,
}

pub async fn page(viewer: Viewer, Params(InRepo { repo }): Params<InRepo>) -> Page {
    let (frame, context) = (viewer.frame("/quarantine", &repo).await?, &viewer.context);
    let repos = [frame.repo.clone()];
    let with = async |status, sort| {
        let repo = Some(frame.repo.clone()).filter(|repo| !repo.is_empty());
        let query =
            TestQuery { repo, status: Some(status), sort, limit: Some(SHOWN), ..TestQuery::default() };
        let mut tests = search(context, &viewer.caller, &query).await?;
        tests.retain(|test| !test.gone);
        flakeline_http::Result::Ok(tests)
    };
    let (mut waiting, overdue, mut active, rejected, debts, proposals) = tokio::try_join!(
        with(Status::Proposed, Sort::Cost),
        with(Status::Expired, Sort::Cost),
        with(Status::Active, Sort::Expiry),
        with(Status::Rejected, Sort::Name),
        async { Ok(context.store.debts(&frame.repo, frame.now).await?) },
        async { Ok(context.store.proposals(Some(&repos), Some(proposal::Status::Open), SHOWN, 0).await?) },
    )?;
    waiting.extend(
        active.extract_if(.., |test| test.quarantine.as_ref().is_some_and(|it| !it.pending.is_empty())),
    );
    let groups = [
        ("Awaiting approval", "Nothing awaits approval.", waiting),
        ("Overdue", "No lease is overdue.", overdue),
        ("Active leases", "No test is quarantined.", active),
        ("Rejected", "", rejected),
    ];
    render(&Quarantine { frame, groups, debts, proposals })
}
