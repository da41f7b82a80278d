//! Takes agents' proposals and people's reviews, and reports how many are accepted.

use std::sync::LazyLock;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use flakeline_core::access::Role;
use flakeline_core::api::{Decision, RepoQuery};
use flakeline_core::id::EventId;
use flakeline_core::lease::command::{Action, Refusal};
use flakeline_core::lease::coverable;
use flakeline_core::proposal::{Acceptance, Kind, Proposal, ProposalQuery, Review, Status, Submission};
use flakeline_http::{Caller, Id, JsonBody, Params, Rejection, Result};
use flakeline_runtime::Context;
use prometheus::{GaugeVec, register_gauge_vec};

const USUAL_PAGE: u32 = 100;
const MAX_PAGE: u32 = 1000;
/// Authors name themselves, so only the most reviewed get a time series.
const MAX_SERIES: usize = 100;
/// How soon a replica's metrics show the reviews that another replica took.
const REFRESH: Duration = Duration::from_secs(60);

static GAUGES: LazyLock<[GaugeVec; 2]> = LazyLock::new(|| {
    [
        (
            "flakeline_proposal_acceptance_ratio",
            "The share of reviewed proposals that were accepted, of late",
        ),
        ("flakeline_proposal_acceptance_dropped", "1 while that share is well below what it was"),
    ]
    .map(|(name, help)| register_gauge_vec!(name, help, &["kind", "author"]).expect("a valid metric"))
});

/// An agent runs in a CI job or with a token that only reads. Neither can decide anything.
pub fn require_job_or_reader(caller: &Caller, repo: &str) -> Result<()> {
    caller.require_in(if caller.0.role == Role::Upload { Role::Upload } else { Role::Read }, Some(repo))
}

pub async fn submit(
    State(context): State<Context>,
    caller: Caller,
    JsonBody(submission): JsonBody<Submission>,
) -> Result<Json<Proposal>> {
    submission.check()?;
    require_job_or_reader(&caller, &submission.repo)?;
    if let Some(known) = context.store.proposal(submission.id()).await? {
        return Ok(Json(known));
    }
    if let Some(id) = submission.test {
        let test = context.store.test(id).await?.filter(|test| test.repo == submission.repo);
        let test =
            test.ok_or_else(|| Rejection::not_found(format!("no test of this repository has the id {id}")))?;
        let is_proven = context.store.state(&test).await?.is_some_and(|state| !coverable(&state).is_empty());
        if submission.kind == Kind::Quarantine && !is_proven {
            return Err(conflict(
                "no failure of this test is proven flaky, so a quarantine would cover nothing",
            ));
        }
    }
    let proposal = Proposal {
        id: submission.id(),
        submission,
        submitted_at: context.clock.now(),
        submitted_by: caller.0.name,
        status: Status::Open,
        reviewed_at: None,
        reviewed_by: None,
        note: String::new(),
    };
    context.store.write_proposal(&proposal).await?;
    Ok(Json(proposal))
}

pub async fn list(
    State(context): State<Context>,
    caller: Caller,
    Params(query): Params<ProposalQuery>,
) -> Result<Json<Vec<Proposal>>> {
    let (repos, limit) = (caller.readable(query.repo.as_ref())?, query.limit.unwrap_or(USUAL_PAGE));
    if limit > MAX_PAGE {
        return Err(Rejection::bad_request(format!("limit: must be at most {MAX_PAGE}")));
    }
    Ok(Json(context.store.proposals(repos.as_deref(), query.status, limit, query.offset).await?))
}

pub async fn show(
    State(context): State<Context>,
    caller: Caller,
    Id(id): Id<EventId>,
) -> Result<Json<Proposal>> {
    Ok(Json(find(&context, &caller, Role::Read, id).await?))
}

pub async fn review(
    State(context): State<Context>,
    caller: Caller,
    Id(id): Id<EventId>,
    JsonBody(review): JsonBody<Review>,
) -> Result<Json<Proposal>> {
    review.check()?;
    let proposal = find(&context, &caller, Role::Operate, id).await?;
    let status = if review.accept { Status::Accepted } else { Status::Declined };
    let Submission { author, kind, test, title, .. } = &proposal.submission;
    match proposal.status {
        _ if review.by.as_ref() == Some(author) => {
            return Err(conflict("its author cannot review a proposal"));
        }
        Status::Open => {}
        earlier if earlier == status => return Ok(Json(proposal)),
        earlier => return Err(conflict(format!("this proposal is already {earlier}"))),
    }
    let by = caller.0.acting_for(review.by.as_deref());
    if let (Kind::Quarantine, Some(test), true) = (kind, test, review.accept) {
        let decision = Decision {
            action: Action::Add,
            owner: review.owner,
            reason: Some(format!("{title} (proposed by {author})")),
            for_seconds: None,
            from_run: None,
            by: None,
            lease_version: None,
        };
        let test = caller.test(&context, Role::Operate, *test).await?;
        match flakeline_actions::decide(&context, &test, &decision, by.clone()).await {
            Ok(_) | Err(flakeline_actions::Error::Refused(Refusal::AlreadyActive)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    let (reviewed_at, note) = (Some(context.clock.now()), review.note.unwrap_or_default());
    let proposal = Proposal { status, reviewed_at, reviewed_by: Some(by), note, ..proposal };
    context.store.write_proposal(&proposal).await?;
    refresh_metrics(&context).await;
    Ok(Json(proposal))
}

pub async fn acceptance(
    State(context): State<Context>,
    caller: Caller,
    Params(query): Params<RepoQuery>,
) -> Result<Json<Vec<Acceptance>>> {
    Ok(Json(context.store.acceptance(caller.readable(query.repo.as_ref())?.as_deref()).await?))
}

/// Keeps the acceptance metrics fresh until shutdown.
pub async fn watch_acceptance(context: Context) {
    let watch = async {
        loop {
            refresh_metrics(&context).await;
            tokio::time::sleep(REFRESH).await;
        }
    };
    context.shutdown.run_until_cancelled(watch).await;
}

async fn refresh_metrics(context: &Context) {
    let lines = context.store.acceptance(None).await;
    let Ok(mut lines) = lines.inspect_err(|error| tracing::debug!("no acceptance rates: {error}")) else {
        return;
    };
    lines.sort_by_key(|line| std::cmp::Reverse(line.accepted + line.declined));
    let [ratio, dropped] = &*GAUGES;
    GAUGES.iter().for_each(GaugeVec::reset);
    for line in lines.iter().take(MAX_SERIES) {
        let Some(rate) = line.recent_rate.or(line.rate) else { continue };
        let labels = [line.kind.name(), &line.author];
        ratio.with_label_values(&labels).set(rate);
        dropped.with_label_values(&labels).set(u8::from(line.dropped).into());
    }
}

async fn find(context: &Context, caller: &Caller, role: Role, id: EventId) -> Result<Proposal> {
    caller.require(role)?;
    let proposal = context.store.proposal(id).await?.filter(|it| caller.0.reaches(&it.submission.repo));
    proposal.ok_or_else(|| Rejection::not_found(format!("no proposal has the id {id}")))
}

fn conflict(message: impl ToString) -> Rejection {
    Rejection::new(StatusCode::CONFLICT, message)
}
