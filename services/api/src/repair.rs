//! Evidence bundles, and the snapshots of green runs that locator repair compares with.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use flakeline_core::access::Role;
use flakeline_core::browser::{GreenRun, GreenSnapshot, MAX_SNAPSHOTS, SnapshotQuery};
use flakeline_core::bundle::{Bundle, Onset};
use flakeline_core::id::TestId;
use flakeline_core::origin::Origin;
use flakeline_http::{Caller, Id, JsonBody, Params, Rejection, Result};
use flakeline_runtime::Context;
use schemars::JsonSchema;
use serde::Deserialize;

const MAX_SNAPSHOT_BYTES: usize = 32 << 20;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct BundleQuery {
    format: Option<Format>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    Json,
    #[serde(alias = "md")]
    Markdown,
}

pub async fn bundle(
    State(context): State<Context>,
    caller: Caller,
    Id(id): Id<TestId>,
    Params(query): Params<BundleQuery>,
    headers: HeaderMap,
) -> Result<Response> {
    let explanation =
        crate::catalogue::explain(&context, caller.test(&context, Role::Read, id).await?).await?;
    let mut suspects = Vec::new();
    if let Some(onset) = Onset::of(&explanation) {
        let runs = context.store.commits_tested(&explanation.test.repo, &onset.first.origin, onset.span());
        suspects = onset.suspects(runs.await?);
    }
    let bundle = Bundle::new(explanation, suspects);
    let accepts_markdown =
        headers.get(header::ACCEPT).is_some_and(|it| it.as_bytes().starts_with(b"text/markdown"));
    if !query.format.map_or(accepts_markdown, |format| format == Format::Markdown) {
        return Ok(Json(bundle).into_response());
    }
    let headers =
        [(header::CONTENT_TYPE, "text/markdown; charset=utf-8"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    Ok((headers, bundle.markdown()).into_response())
}

/// A change's pages are not yet what the product looks like, so its snapshots are dropped.
pub async fn keep_snapshots(
    State(context): State<Context>,
    caller: Caller,
    JsonBody(GreenRun { mut run, snapshots }): JsonBody<GreenRun, MAX_SNAPSHOT_BYTES>,
) -> Result<StatusCode> {
    caller.vouch(&context, &mut run)?;
    check_count("snapshots", snapshots.len())?;
    if Origin::of(&run, &context.settings.policies.of(&run.repo).trunk).is_trunk() {
        // A runner whose clock is ahead would otherwise outrank every later run.
        run.at = run.at.min(context.clock.now());
        context.store.write_snapshots(&run, snapshots).await?;
    }
    Ok(StatusCode::NO_CONTENT)
}

pub async fn find_snapshots(
    State(context): State<Context>,
    caller: Caller,
    JsonBody(SnapshotQuery { repo, tests }): JsonBody<SnapshotQuery>,
) -> Result<Json<Vec<GreenSnapshot>>> {
    crate::proposals::require_job_or_reader(&caller, &repo)?;
    check_count("tests", tests.len())?;
    Ok(Json(context.store.snapshots(&repo, &tests).await?))
}

fn check_count(field: &str, count: usize) -> Result<()> {
    if count > MAX_SNAPSHOTS {
        return Err(Rejection::bad_request(format!("{field}: must be at most {MAX_SNAPSHOTS} a request")));
    }
    Ok(())
}
