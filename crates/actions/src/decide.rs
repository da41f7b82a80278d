//! A person's decision on a quarantine. Only the scorer changes a lease, so the decision travels as a command.

use flakeline_core::Text;
use flakeline_core::api::Decision;
use flakeline_core::id::{EventId, SignatureId, hash_parts};
use flakeline_core::lease::command::{self, Action, Command, Refusal};
use flakeline_core::test::{TestInfo, TestState};
use flakeline_core::transition::{Journal, Transition};
use flakeline_core::wire::Malformed;
use flakeline_runtime::Context;

use crate::{Error, Result, await_scored, publish_commands};

const MAX_REASON_BYTES: usize = 4000;
const MAX_NAME_BYTES: usize = 500;
/// More than any run has attempts, jobs and legs of one test.
const MAX_FAILURES_IN_RUN: usize = 100;

/// Returns the transition once it has taken effect. `by` is who the audit trail names; `decision.by` is unread.
pub async fn decide(context: &Context, test: &TestInfo, decision: &Decision, by: Text) -> Result<Transition> {
    let reason = decision.reason.as_deref().unwrap_or_default().trim();
    let owner = decision.owner.as_deref().unwrap_or_default().trim();
    let texts =
        [("reason", reason, MAX_REASON_BYTES), ("owner", owner, MAX_NAME_BYTES), ("by", &by, MAX_NAME_BYTES)];
    if let Some((field, _, limit)) = texts.into_iter().find(|(_, text, limit)| text.len() > *limit) {
        return Err(Malformed(format!("{field}: must be at most {limit} bytes")).into());
    }
    let (action, signatures) = match (decision.action, &decision.from_run) {
        (action, _) if !action.is_for_people() => {
            return Err(Malformed("action: only the services may do that".into()).into());
        }
        (Action::Add | Action::Pin, Some(run)) => (Action::Pin, signatures_in(context, test, run).await?),
        (Action::Pin, None) => {
            return Err(Malformed("from_run: a pin needs the run that failed".into()).into());
        }
        (_, Some(_)) => return Err(Malformed("from_run: only add and pin take it".into()).into()),
        (action, None) => (action, Vec::new()),
    };
    let state = context.store.state(test).await?.unwrap_or_else(|| TestState::new(test.clone()));
    let lease_version =
        decision.lease_version.or(state.lease.as_ref().map(|it| it.version)).unwrap_or_default();
    let term_ms = decision.for_seconds.map(|seconds| (seconds * 1000.0).round() as i64);
    let content = format!("{} {lease_version} {action:?} {term_ms:?} {signatures:?}", test.id);
    let command = Command {
        id: EventId(hash_parts(&[&content, by.as_str(), reason, owner].map(str::as_bytes))),
        test: test.clone(),
        action,
        by,
        reason: reason.to_owned(),
        lease_version,
        owner: (!owner.is_empty()).then(|| owner.into()),
        term_ms,
        signatures,
        inherited: None,
    };
    carry_out(context, state, command).await
}

/// The scorer does not answer, so the command is tried on a copy of the state first, for the reason of a refusal.
pub async fn carry_out(context: &Context, mut state: TestState, command: Command) -> Result<Transition> {
    let policy = &context.settings.policies.of(&command.test.repo).quarantine;
    command::apply(&mut Journal::new(&mut state, context.clock.now()), &command, policy)?;
    let (id, test) = (command.id, command.test.clone());
    await_scored(context, &publish_commands(context, vec![command]).await?).await?;
    let transitions = context.store.transitions(&test).await?;
    Ok(transitions.into_iter().rfind(|transition| transition.command == Some(id)).ok_or(Refusal::Outdated)?)
}

async fn signatures_in(context: &Context, test: &TestInfo, run: &str) -> Result<Vec<SignatureId>> {
    let failures = context.store.failures_of(test, Some(run), MAX_FAILURES_IN_RUN).await?;
    let mut signatures: Vec<_> = failures.iter().flat_map(|it| it.signatures()).map(|it| it.id).collect();
    signatures.sort_unstable();
    signatures.dedup();
    if signatures.is_empty() {
        return Err(Error::NotFound(format!("no failure of this test is stored for run {run:?}")));
    }
    Ok(signatures)
}
