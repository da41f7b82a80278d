//! Declares and ends incidents.

use axum::Json;
use axum::extract::State;
use flakeline_core::access::Role;
use flakeline_core::api::{IncidentEnd, NewIncident, RepoQuery};
use flakeline_core::id::{EventId, hash_parts};
use flakeline_core::triage::Incident;
use flakeline_http::{Caller, Id, JsonBody, Params, Rejection, Result};
use flakeline_runtime::Context;

const MAX_TITLE_BYTES: usize = 500;

pub async fn list(
    State(context): State<Context>,
    caller: Caller,
    Params(query): Params<RepoQuery>,
) -> Result<Json<Vec<Incident>>> {
    let repos = caller.readable(query.repo.as_ref())?;
    let mut incidents = context.store.incidents().await?;
    incidents.retain(|incident| {
        repos.as_ref().zip(incident.repo.as_ref()).is_none_or(|(all, own)| all.contains(own))
    });
    Ok(Json(incidents))
}

pub async fn declare(
    State(context): State<Context>,
    caller: Caller,
    JsonBody(NewIncident { repo, title, start, end }): JsonBody<NewIncident>,
) -> Result<Json<Incident>> {
    let repo = repo.filter(|repo| !repo.is_empty());
    caller.require_in(Role::Operate, repo.as_deref())?;
    if title.trim().is_empty() || title.len() > MAX_TITLE_BYTES {
        return Err(Rejection::bad_request(format!("title: must be from 1 to {MAX_TITLE_BYTES} bytes")));
    }
    let start = start.unwrap_or(context.clock.now());
    let parts = [repo.as_deref().unwrap_or_default().as_bytes(), title.as_bytes(), &start.0.to_le_bytes()];
    save(&context, Incident { id: EventId(hash_parts(&parts)), repo, title, start, end, by: caller.0.name })
        .await
}

pub async fn end(
    State(context): State<Context>,
    caller: Caller,
    Id(id): Id<EventId>,
    JsonBody(IncidentEnd { end }): JsonBody<IncidentEnd>,
) -> Result<Json<Incident>> {
    caller.require(Role::Operate)?;
    let incident = context.store.incidents().await?.into_iter().find(|incident| incident.id == id);
    let incident = incident.ok_or_else(|| Rejection::not_found(format!("no incident has the id {id}")))?;
    caller.require_in(Role::Operate, incident.repo.as_deref())?;
    save(&context, Incident { end: end.or(incident.end).or(Some(context.clock.now())), ..incident }).await
}

async fn save(context: &Context, incident: Incident) -> Result<Json<Incident>> {
    if incident.end.is_some_and(|end| end < incident.start) {
        return Err(Rejection::bad_request("end: must not be before the start"));
    }
    context.store.write_incident(&incident, context.clock.now()).await?;
    Ok(Json(incident))
}
