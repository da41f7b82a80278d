//! People's opinions of triage.

use axum::Json;
use axum::extract::State;
use flakeline_core::access::Role;
use flakeline_core::api::{Feedback, FeedbackReport, PastTriage, RepoQuery};
use flakeline_core::id::TestId;
use flakeline_http::{Caller, Id, JsonBody, Params, Rejection, Result};
use flakeline_runtime::Context;

pub async fn give(
    State(context): State<Context>,
    caller: Caller,
    Id(id): Id<TestId>,
    JsonBody(feedback): JsonBody<Feedback>,
) -> Result<Json<PastTriage>> {
    let test = caller.test(&context, Role::Operate, id).await?;
    let by = caller.0.acting_for(feedback.by.as_deref());
    let event = context.store.write_feedback(&test, &feedback, by, context.clock.now()).await?;
    event.map(Json).ok_or_else(|| Rejection::not_found("this test has no such verdict to give feedback on"))
}

pub async fn report(
    State(context): State<Context>,
    caller: Caller,
    Params(query): Params<RepoQuery>,
) -> Result<Json<FeedbackReport>> {
    Ok(Json(context.store.feedback_report(caller.readable(query.repo.as_ref())?.as_deref()).await?))
}
