//! The live pipeline and the backtest are the same rules.

use std::collections::BTreeMap;

use flakeline_core::api::{GateBody, Receipt};
use flakeline_core::backtest::Backtest;
use flakeline_core::gate::{Request, Verdict};
use flakeline_core::health::Health;
use flakeline_core::time::HOUR;
use flakeline_core::upload::Upload;
use flakeline_core::wire::Packed;
use flakeline_synth::Plan;
use flakeline_tests::Stack;
use serde_json::{from_value, json};

const AUTO: &str = "quarantine = { mode = 'auto', default_owner = '@acme/platform', max_share = 1.0 }";

fn history(stack: &Stack, seed: u64) -> Vec<Upload> {
    let (repo, start, span) = (format!("acme/shop{seed}").into(), stack.now() - HOUR * 20, HOUR * 19);
    let plan = Plan {
        seed,
        repo,
        start,
        span,
        tests: 60,
        jobs: 2,
        retrying_jobs: 1,
        changes: 14,
        outages: 1,
        ..Plan::default()
    };
    let troubled = Plan {
        flaky_share: 0.12,
        flake_rates: vec![0.1, 0.3],
        regression_share: 0.3,
        trunk_regression_share: 0.2,
        ..plan
    };
    troubled.uploads().collect()
}

async fn assert_same_health(stack: &Stack, backtest: &Backtest, repo: &str) {
    // A state is not kept up while its test only passes, so it may still say that the test is new.
    let settled = |health| if health == Health::New { Health::Stable } else { health };
    let own = backtest.states().filter(|state| state.test.repo == repo);
    let expected: BTreeMap<_, _> = own
        .map(|it| (it.test.id, (settled(it.assessment.health), it.assessment.recent.pass_rate() as f32)))
        .collect();
    let listed: Vec<flakeline_core::api::TestSummary> =
        from_value(stack.get(&format!("/v1/tests?repo={repo}")).await).unwrap();
    let live = listed
        .iter()
        .filter(|it| expected.contains_key(&it.id))
        .map(|it| (it.id, (settled(it.health), it.pass_rate as f32)));
    assert_eq!(live.collect::<BTreeMap<_, _>>(), expected, "{repo}");
}

#[tokio::test]
async fn they_agree_on_verdicts_in_order_and_on_health_in_any_order() {
    let stack = Stack::embedded(AUTO).await;
    let mut backtest = Backtest::new(stack.settings().policies);
    let mut excused = 0;
    for upload in history(&stack, 1) {
        let expected = backtest.replay(Packed::new(&upload)).unwrap().unwrap();
        let Receipt { places, .. } = from_value(stack.post("/v1/uploads", &json!(upload)).await).unwrap();
        if !expected.failures.is_empty() {
            stack.post("/v1/wait", &json!({"places": places})).await;
            let request = Request::new(&upload, backtest.options.clone());
            let live: Verdict =
                from_value(stack.post("/v1/gate", &json!(GateBody { request, places })).await).unwrap();
            let gist = |it: &Verdict| {
                (
                    it.passed,
                    BTreeMap::from_iter(
                        it.failures.iter().map(|it| (it.id, (it.blocking, it.label, it.confidence))),
                    ),
                )
            };
            assert_eq!(gist(&live), gist(&expected), "{live:#?} {expected:#?}");
            excused += live.failures.iter().filter(|it| it.covered_by.is_some()).count();
        }
    }
    assert!(excused > 0);

    for seed in 2..=4 {
        let mut uploads = history(&stack, seed);
        uploads.iter().for_each(|upload| drop(backtest.replay(Packed::new(upload)).unwrap()));
        uploads.extend_from_within(..10);
        fastrand::Rng::with_seed(seed).shuffle(&mut uploads);
        let mut places = Vec::new();
        for upload in &uploads {
            places.extend(
                from_value::<Receipt>(stack.post("/v1/uploads", &json!(upload)).await).unwrap().places,
            );
        }
        stack.post("/v1/wait", &json!({"places": places})).await;
        assert_same_health(&stack, &backtest, &uploads[0].run.repo).await;
    }
}
