//! The api: the gate, queries, and people's commands. The shapes are in [`flakeline_core::api`].

mod catalogue;
mod export;
mod feedback;
mod gate;
mod incidents;
mod proposals;
mod repair;
mod tokens;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::{get, post};
use flakeline_core::access::Role;
use flakeline_core::api::Wait;
use flakeline_http::{Caller, JsonBody, Result};
use flakeline_runtime::Context;

pub use crate::proposals::watch_acceptance;

pub fn router(context: Context) -> Router {
    Router::new()
        .route("/v1/wait", post(wait))
        .route("/v1/gate", post(gate::ask))
        .route("/v1/tests", get(catalogue::list))
        .route("/v1/tests/{id}", get(catalogue::show))
        .route("/v1/tests/{id}/quarantine", post(catalogue::decide))
        .route("/v1/tests/{id}/feedback", post(feedback::give))
        .route("/v1/runs/{id}", get(catalogue::show_run))
        .route("/v1/renames", post(catalogue::rename))
        .route("/v1/feedback", get(feedback::report))
        .route("/v1/incidents", get(incidents::list).post(incidents::declare))
        .route("/v1/incidents/{id}/end", post(incidents::end))
        .route("/v1/export", get(export::history))
        .route("/v1/tests/{id}/bundle", get(repair::bundle))
        .route("/v1/snapshots", post(repair::keep_snapshots))
        .route("/v1/snapshots/find", post(repair::find_snapshots))
        .route("/v1/proposals", get(proposals::list).post(proposals::submit))
        .route("/v1/proposals/acceptance", get(proposals::acceptance))
        .route("/v1/proposals/{id}", get(proposals::show))
        .route("/v1/proposals/{id}/review", post(proposals::review))
        .route("/v1/whoami", get(tokens::whoami))
        .route("/v1/tokens", get(tokens::list).post(tokens::create))
        .route("/v1/tokens/{name}/revoke", post(tokens::revoke))
        .with_state(context)
}

async fn wait(
    State(context): State<Context>,
    caller: Caller,
    JsonBody(wait): JsonBody<Wait>,
) -> Result<StatusCode> {
    caller.require(Role::Upload)?;
    flakeline_actions::await_classified(&context, &wait.places).await?;
    Ok(StatusCode::NO_CONTENT)
}
