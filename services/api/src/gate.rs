//! Gathers what the gate needs to know. The decision is [`gate::decide`]'s.

use std::sync::LazyLock;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use flakeline_actions::is_scored;
use flakeline_core::access::Role;
use flakeline_core::api::{GateBody, LogPlace, Wait};
use flakeline_core::failure::Failure;
use flakeline_core::gate::{self, Knowledge, Request, Verdict};
use flakeline_core::origin::Origin;
use flakeline_core::time::MINUTE;
use flakeline_core::{batch, wire};
use flakeline_http::{Caller, JsonBody, Rejection, Result};
use flakeline_runtime::Context;
use flakeline_store::{Progress, Stage};
use prometheus::{IntCounterVec, register_int_counter_vec};

/// How long the gate waits for the run's own upload to be scored, of the 10 seconds that the client gives it.
const PATIENCE: Duration = Duration::from_secs(4);

static VERDICTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("flakeline_gate_verdicts_total", "The gate's answers", &["verdict"])
        .expect("a valid metric")
});

pub async fn wait(
    State(context): State<Context>,
    caller: Caller,
    JsonBody(wait): JsonBody<Wait>,
) -> Result<StatusCode> {
    caller.require(Role::Upload)?;
    flakeline_actions::await_classified(&context, &wait.places).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn ask(
    State(context): State<Context>,
    caller: Caller,
    JsonBody(GateBody { mut request, places }): JsonBody<GateBody, { wire::MAX_BODY_BYTES }>,
) -> Result<Json<Verdict>> {
    caller.vouch(&context, &mut request.run)?;
    batch::check_run(&request.run, context.clock.now())?;
    if request.failing.len() > gate::MAX_FAILURES {
        return Err(Rejection::bad_request(format!("failing: at most {} can be judged", gate::MAX_FAILURES)));
    }
    let failures = tokio::task::block_in_place(|| request.failures());
    let knowledge = if failures.is_empty() {
        Knowledge::default()
    } else {
        gather(&context, &request, &failures, &places).await?
    };
    let (policy, now) = (context.settings.policies.of(&request.run.repo), context.clock.now());
    let mut verdict =
        tokio::task::block_in_place(|| gate::decide(&request, &failures, Some(&knowledge), policy, now));
    verdict.url = context.settings.http.link(&format!("/runs/{}", verdict.job_run));

    let is_excused = verdict.passed && verdict.failures.iter().any(|failure| failure.covered_by.is_some());
    let name = if is_excused {
        "excused"
    } else if verdict.passed {
        "passed"
    } else {
        "blocked"
    };
    VERDICTS.with_label_values(&[name]).inc();
    if !verdict.passed || !verdict.failures.is_empty() {
        // The record is for people, and CI does not wait for it.
        let verdict = verdict.clone();
        tokio::spawn(async move {
            if let Err(error) = context.store.write_verdict(&request.run, &verdict, now).await {
                tracing::warn!("a verdict was given but not stored: {error}");
            }
        });
    }
    Ok(Json(verdict))
}

async fn gather(
    context: &Context,
    request: &Request,
    failures: &[Failure],
    places: &[LogPlace],
) -> flakeline_store::Result<Knowledge> {
    let (store, run) = (&context.store, &request.run);
    let tests: Vec<_> = failures.iter().map(|failure| &failure.test).collect();
    let (fresh, job_history) = tokio::try_join!(is_fresh(context, failures, places), store.job_history(run))?;
    let origin = Origin::of(run, &context.settings.policies.of(&run.repo).trunk);
    let timed: Vec<_> = failures.iter().map(|failure| (run.at, failure)).collect();
    let (states, latest, mut surroundings) = tokio::try_join!(
        store.states(&tests),
        store.latest_failures(&run.repo, &origin, &tests),
        store.surroundings(&timed),
    )?;
    let surroundings = surroundings.remove(&run.repo).unwrap_or_default();
    Ok(Knowledge { fresh, states, latest, job_history, surroundings })
}

/// Whether the scorer of each failing test has reached this run's upload, or else a message under a minute old.
async fn is_fresh(
    context: &Context,
    failures: &[Failure],
    places: &[LogPlace],
) -> flakeline_store::Result<bool> {
    let place_of = |failure: &Failure| {
        places
            .iter()
            .filter(|place| place.partition == failure.test.partition())
            .max_by_key(|place| place.offset)
    };
    let Some(places) = failures.iter().map(place_of).collect::<Option<Vec<_>>>() else { return Ok(false) };
    let all_scored = |progress: &Progress| places.iter().all(|place| is_scored(progress, place));
    let progress = context.store.await_progress(PATIENCE, all_scored).await?;
    let is_recent = |place: &LogPlace| {
        context.clock.now().since(progress.of(Stage::Scorer, place.partition).stamp) <= MINUTE
    };
    Ok(places.iter().all(|place| is_scored(&progress, place) || is_recent(place)))
}
