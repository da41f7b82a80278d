//! Tests as lists and pages show them.

use flakeline_core::api::TestSummary;
use flakeline_core::test::TestInfo;
use flakeline_runtime::Context;

use crate::Result;

/// In the order given.
pub async fn summaries(context: &Context, tests: Vec<TestInfo>) -> Result<Vec<TestSummary>> {
    let asked: Vec<_> = tests.iter().collect();
    let (mut states, tallies) =
        tokio::try_join!(context.store.states(&asked), context.store.tallies(&asked))?;
    let now = context.clock.now();
    let summary = |test: TestInfo| {
        let (state, tally) = (states.remove(&test.id), tallies.get(&test.id).copied().unwrap_or_default());
        let policy = context.settings.policies.of(&test.repo);
        TestSummary::new(test, state, tally, policy, now)
    };
    Ok(tests.into_iter().map(summary).collect())
}

pub async fn summary(context: &Context, test: TestInfo) -> Result<TestSummary> {
    Ok(summaries(context, vec![test]).await?.remove(0))
}
