//! Lists tests, explains one, and takes decisions on its quarantine.

use axum::Json;
use axum::extract::State as With;
use flakeline_actions::{summaries, summary};
use flakeline_core::access::Role;
use flakeline_core::api::{Day, Decision, Explanation, MAX_PAGE, TestQuery, TestSummary, TrendQuery};
use flakeline_core::id::{JobRunId, TestId};
use flakeline_core::job_run::JobRun;
use flakeline_core::test::{State, TestInfo};
use flakeline_core::time::DAY;
use flakeline_core::triage::concentrations;
use flakeline_core::{Text, issue, rename};
use flakeline_http::{Caller, Id, JsonBody, Params, Rejection, Result};
use flakeline_runtime::Context;
use flakeline_store::Search;

const USUAL_PAGE: u32 = 100;
const EXECUTIONS_SHOWN: usize = 200;
const TRIAGE_SHOWN: usize = 20;

pub async fn list(
    With(context): With<Context>,
    caller: Caller,
    Params(query): Params<TestQuery>,
) -> Result<Json<Vec<TestSummary>>> {
    Ok(Json(search(&context, &caller, &query).await?))
}

pub async fn show(
    With(context): With<Context>,
    caller: Caller,
    Id(id): Id<TestId>,
) -> Result<Json<Explanation>> {
    Ok(Json(explain(&context, caller.test(&context, Role::Read, id).await?).await?))
}

pub async fn show_run(
    With(context): With<Context>,
    caller: Caller,
    Id(id): Id<JobRunId>,
) -> Result<Json<JobRun>> {
    Ok(Json(job_run(&context, &caller, id).await?))
}

pub async fn repos(With(context): With<Context>, caller: Caller) -> Result<Json<Vec<Text>>> {
    Ok(Json(readable_repos(&context, &caller).await?))
}

pub async fn readable_repos(context: &Context, caller: &Caller) -> Result<Vec<Text>> {
    caller.require(Role::Read)?;
    Ok(context.store.repos().await?.into_iter().filter(|repo| caller.0.reaches(repo)).collect())
}

pub async fn trend(
    With(context): With<Context>,
    caller: Caller,
    Params(TrendQuery { repo, days }): Params<TrendQuery>,
) -> Result<Json<Vec<Day>>> {
    caller.require_in(Role::Read, Some(&repo))?;
    Ok(Json(context.store.days(&repo, context.clock.now() - DAY * days.unwrap_or(30).into()).await?))
}

pub async fn job_run(context: &Context, caller: &Caller, id: JobRunId) -> Result<JobRun> {
    caller.require(Role::Read)?;
    let found = context.store.job_run(id).await?.filter(|it| caller.0.reaches(&it.run.repo));
    found.ok_or_else(|| Rejection::not_found(format!("no run has the id {id}")))
}

pub async fn decide(
    With(context): With<Context>,
    caller: Caller,
    Id(id): Id<TestId>,
    JsonBody(decision): JsonBody<Decision>,
) -> Result<Json<TestSummary>> {
    let test = caller.test(&context, Role::Operate, id).await?;
    flakeline_actions::decide(&context, &test, &decision, caller.0.acting_for(decision.by.as_deref()))
        .await?;
    Ok(Json(summary(&context, test).await?))
}

pub async fn rename(
    With(context): With<Context>,
    caller: Caller,
    JsonBody(request): JsonBody<rename::Request>,
) -> Result<Json<rename::Progress>> {
    caller.require_in(Role::Operate, Some(&request.repo))?;
    let by = caller.0.acting_for(request.by.as_deref());
    Ok(Json(flakeline_actions::rename(&context, &request, by).await?))
}

pub async fn search(context: &Context, caller: &Caller, query: &TestQuery) -> Result<Vec<TestSummary>> {
    let (repos, limit) = (caller.readable(query.repo.as_ref())?, query.limit.unwrap_or(USUAL_PAGE));
    if limit > MAX_PAGE {
        return Err(Rejection::bad_request(format!("limit: must be at most {MAX_PAGE}")));
    }
    let policy = context.settings.policies.of(query.repo.as_deref().unwrap_or_default());
    let page = async |offset, limit| {
        let search =
            Search { query, repos: repos.as_deref(), policy, limit, offset, now: context.clock.now() };
        summaries(context, context.store.search_tests(&search).await?).await
    };
    let Some(state) = query.state.filter(|state| matches!(state, State::New | State::Stable)) else {
        return Ok(page(query.offset, limit).await?);
    };
    // Only a count of executions tells new from stable, so candidates are read until enough of them match.
    let wanted = query.offset as usize + limit as usize;
    let (mut matches, mut offset, mut step) =
        (Vec::new(), 0, (wanted as u32).saturating_mul(2).max(USUAL_PAGE));
    while matches.len() < wanted {
        let candidates = page(offset, step).await?;
        let is_last = candidates.len() < step as usize;
        matches.extend(candidates.into_iter().filter(|test| test.state == state));
        if is_last {
            break;
        }
        (offset, step) = (offset + step, step.saturating_mul(8).min(10 * MAX_PAGE));
    }
    Ok(matches.into_iter().take(wanted).skip(query.offset as usize).collect())
}

pub async fn explain(context: &Context, test: TestInfo) -> flakeline_actions::Result<Explanation> {
    let (store, asked) = (&context.store, [&test]);
    let group = [issue::key(&context.settings.github.base_name(&test))];
    let (state, tallies, history, mut signatures, triage, transitions, mut filed, model_summary) = tokio::try_join!(
        store.state(&test),
        store.tallies(&asked),
        store.executions(&test, EXECUTIONS_SHOWN),
        store.signature_groups(&test),
        store.triage_of(&test, TRIAGE_SHOWN),
        store.transitions(&test),
        store.notes(issue::SUBJECT, &test.repo, Some(&group)),
        store.model_summary(&test),
    )?;
    let (now, policy) = (context.clock.now(), context.settings.policies.of(&test.repo));
    state.iter().for_each(|state| signatures.iter_mut().for_each(|group| group.judge(state, now)));
    let tally = tallies.get(&test.id).copied().unwrap_or_default();
    let test = TestSummary::new(test, state, tally, policy, now);
    Ok(Explanation {
        test,
        patterns: concentrations(&history),
        history,
        signatures,
        triage,
        transitions,
        model_summary,
        issue: filed.pop().map(|(_, filing)| filing),
    })
}
