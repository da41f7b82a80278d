//! What holds of any history.

use std::collections::BTreeMap;

use flakeline_core::health::Assessment;
use flakeline_core::id::TestId;
use flakeline_core::time::DAY;
use flakeline_core::upload::Upload;
use flakeline_core::wire::Packed;
use flakeline_synth::Plan;

fn health_after(uploads: &[Upload], plan: &Plan) -> BTreeMap<TestId, Assessment> {
    let mut backtest = crate::ci::backtest();
    for upload in uploads {
        backtest.replay_at(Packed::new(upload), plan.start + plan.span).unwrap();
    }
    // A state is not kept up while its test only passes.
    let troubled = backtest
        .states()
        .filter(|it| it.assessment.recent.has_failures() || it.assessment.recovery.is_some());
    troubled.map(|state| (state.test.id, state.assessment.clone())).collect()
}

#[test]
fn duplicates_and_reordering_change_no_health() {
    for seed in 0..12 {
        let plan = Plan {
            seed,
            tests: 40,
            jobs: 2,
            retrying_jobs: 1,
            changes: 30,
            span: DAY * 5,
            trace_bytes: 0,
            ..Plan::default()
        };
        let plan = Plan {
            flaky_share: 0.2,
            flake_rates: vec![0.05, 0.2, 0.5],
            regression_share: 0.3,
            trunk_regression_share: 0.2,
            ..plan
        };
        let (mut uploads, mut random): (Vec<_>, _) =
            (plan.uploads().collect(), fastrand::Rng::with_seed(seed));
        let in_order = health_after(&uploads, &plan);
        assert!(in_order.values().any(|it| it.recovery.is_some()));
        uploads.extend_from_within(..random.usize(..uploads.len()));
        random.shuffle(&mut uploads);
        let shuffled = health_after(&uploads, &plan);
        for test in in_order.keys().chain(shuffled.keys()) {
            assert_eq!(shuffled.get(test), in_order.get(test), "seed {seed}, test {test}");
        }
    }
}
