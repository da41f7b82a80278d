//! Mistakes that tools of this kind have made.

use flakeline_core::gate::{Exit, Options};
use flakeline_core::health::Health::{Broken, Flaky, Stable};
use flakeline_core::lease::Status::{Active, Released};
use flakeline_core::time::Time;
use flakeline_core::triage::Label;
use flakeline_core::upload::{Outcome, Upload};
use flakeline_core::wire::Packed;
use serde_json::json;

use crate::ci::{self, Ci, pr, test, with};

#[test]
fn a_quarantined_test_that_fails_its_usual_way_is_excused_and_listed() {
    let verdict = Ci::quarantined().total(pr(1), "f");
    assert!(verdict.passed);
    assert_eq!(
        (verdict.failures[0].name.as_str(), verdict.failures[0].label),
        ("total", Label::KnownFlakyTest)
    );
}

#[test]
fn a_quarantined_test_that_fails_with_a_new_error_blocks() {
    for attempts in ["n", "fn", "nf"] {
        assert!(!Ci::quarantined().total(pr(1), attempts).passed, "{attempts}");
    }
}

#[test]
fn five_failed_attempts_of_a_test_that_passes_when_retried_block() {
    assert!(!Ci::quarantined().total(pr(1), "fffff").passed);
    let mut ci = Ci::quarantined();
    let passed = (1..=5).map(|attempt| {
        ci.total(with(pr(1), json!({"commit": "p", "id": 1, "attempt": attempt})), "f").passed
    });
    assert_eq!(passed.last(), Some(false));
}

#[test]
fn a_quarantined_test_that_fails_on_every_trunk_commit_is_broken_and_blocks() {
    let mut ci = Ci::quarantined();
    assert_eq!(ci.trunk(&["f"; 6])[2..], [false; 4]);
    assert_eq!(ci.health(), Broken);
    assert!(!ci.total(pr(1), "f").passed);
}

#[test]
fn an_excused_failure_blocks_beside_a_compile_error_an_unreadable_report_or_a_kill() {
    let killed = Options { exit: Some(Exit { code: 137, ordinary: false }), ..Options::default() };
    let unreadable = Options { unreadable: vec!["a.xml is cut off".into()], ..Options::default() };
    for (options, errors) in
        [(killed, vec![]), (unreadable, vec![]), (Options::default(), vec!["no such module".to_owned()])]
    {
        let mut ci = Ci::quarantined();
        ci.backtest.options = options;
        let upload = ci.upload(pr(1), vec![test("total", "f"), test("tax", "p")]);
        assert!(!ci.gate(Upload { errors, ..upload }).passed);
    }
}

#[test]
fn a_runner_that_exits_1_with_a_clean_or_missing_report_blocks() {
    let mut ci = Ci::quarantined();
    ci.backtest.options.exit = Some(Exit { code: 1, ordinary: true });
    assert!(!ci.total(pr(1), "p").passed && !ci.run(pr(2), Vec::new()).passed);
}

#[test]
fn an_excused_failure_that_stopped_the_run_early_blocks() {
    let mut ci = Ci::quarantined();
    assert!(ci.run(pr(1), vec![test("total", "f")]).obstacles[0].contains("--ran-all"));
    ci.backtest.options.ran_all = true;
    let upload = ci.upload(pr(2), vec![test("total", "f"), test("tax", "s")]);
    assert!(!ci.gate(Upload { stopped_early: Some("stopping after 1 failure".into()), ..upload }).passed);
}

#[test]
fn a_stable_test_that_breaks_for_six_commits_is_broken_then_stable_and_never_flaky() {
    let mut ci = Ci::stable();
    let mut after = |attempts| (ci.trunk(&[attempts]), ci.health()).1;
    assert_eq!(["f"; 6].map(&mut after), [Stable, Stable, Broken, Broken, Broken, Broken]);
    assert_eq!(["p"; 3].map(&mut after), [Stable; 3]);
    for _ in 0..3 {
        ci.trunk(&["f", "f", "f", "f", "p", "p"]);
    }
    assert_eq!((ci.health(), ci.lease()), (Stable, None));
}

#[test]
fn a_pull_request_that_is_fixed_by_a_new_push_shows_no_flake() {
    let mut ci = Ci::stable();
    for number in 1..=4 {
        ci.total(pr(number), "f");
        ci.total(pr(number), "p");
    }
    assert_eq!((ci.health(), ci.lease()), (Stable, None));
}

#[test]
fn a_pull_request_that_makes_a_test_flaky_is_not_excused() {
    let mut ci = Ci::stable();
    (0..5).for_each(|_| drop(ci.total(pr(1), "fp")));
    assert_eq!((ci.total(pr(1), "f").passed, ci.health()), (false, Stable));
    ci.total(pr(2), "fp");
    assert_eq!(ci.lease(), Some(Active));
    assert!(!ci.total(pr(1), "f").passed && ci.total(pr(3), "f").passed);
}

#[test]
fn failing_on_one_system_and_passing_on_another_is_no_flake() {
    for jobs in [["unit", "unit"], ["windows", "linux"]] {
        let mut ci = Ci::stable();
        for id in 0..8 {
            for (job, attempts) in jobs.into_iter().zip(["f", "p"]) {
                ci.total(json!({"commit": format!("same{id}"), "id": id, "job": job}), attempts);
            }
        }
        assert_eq!((ci.health(), ci.lease()), (Broken, None), "{jobs:?}");
    }
}

#[test]
fn a_flake_in_webkit_does_not_excuse_chromium() {
    let mut ci = Ci::stable();
    let browsers = |webkit, chromium| {
        [("webkit", webkit), ("chromium", chromium)]
            .map(|(name, attempts)| with(test("total", attempts), json!({"variant": name})))
            .to_vec()
    };
    for webkit in ["p", "p", "p", "p", "p", "fp"] {
        ci.run(json!({}), browsers(webkit, "p"));
    }
    assert!(ci.run(pr(1), browsers("f", "p")).passed && !ci.run(pr(2), browsers("p", "f")).passed);
}

#[test]
fn two_cases_that_share_a_name_are_failed_and_not_flaky() {
    let mut ci = Ci::stable();
    let verdict = ci.run(json!({}), vec![test("total", "f"), test("total", "p")]);
    assert_eq!((verdict.passed, verdict.failures[0].outcome, ci.health()), (false, Outcome::Failed, Stable));
}

#[test]
fn four_hundred_failures_on_a_dead_database_are_one_incident_and_no_flakes() {
    let mut ci = Ci::stable();
    let all = |attempts| {
        (0..400)
            .map(|index| {
                with(test(&format!("t{index}"), attempts), json!({"suite": format!("s{}", index % 20)}))
            })
            .collect()
    };
    (0..6).for_each(|_| drop(ci.run(json!({}), all("p"))));
    let verdict = ci.run(json!({"commit": "same", "id": 1}), all("f"));
    ci.run(json!({"commit": "same", "id": 1, "attempt": 2}), all("p"));
    assert!(verdict.failures.iter().all(|it| it.blocking && it.label != Label::KnownFlakyTest));
    assert!(ci.backtest.states().all(|it| it.assessment.health == Stable && it.lease.is_none()));
}

#[test]
fn a_test_that_alternates_between_skipped_and_passed_is_stable() {
    let mut ci = Ci::stable();
    ci.trunk(&["s", "p"].repeat(20));
    ci.total(pr(1), "f");
    assert_eq!((ci.health(), ci.state().unwrap().assessment.recent.pass_rate()), (Stable, 1.0));
}

#[test]
fn cached_passes_and_passes_on_pull_requests_release_nothing_and_passes_on_trunk_do() {
    let mut ci = Ci::quarantined();
    for number in 0..100 {
        ci.run(json!({}), vec![with(test("total", "p"), json!({"cached": true}))]);
        ci.total(pr(number), "p");
    }
    let needed = ci.state().unwrap().assessment.recovery.unwrap().needed as usize;
    ci.trunk(&vec!["p"; needed - 1]);
    assert_eq!((ci.health(), ci.lease()), (Flaky, Some(Active)));
    ci.trunk(&["p"]);
    assert_eq!((ci.health(), ci.lease()), (Stable, Some(Released)));
}

#[test]
fn five_uploads_of_each_report_in_reverse_order_give_the_same_health_and_counts() {
    let (ci, mut reversed) = (Ci::quarantined(), ci::backtest());
    for upload in ci.sent.iter().rev().flat_map(|upload| [upload; 5]) {
        reversed.replay_at(Packed::new(upload), ci.now).unwrap();
    }
    let state = ci.state().unwrap();
    assert_eq!(
        (&reversed.state(state.test.id).unwrap().assessment, state.assessment.trunk_executions),
        (&state.assessment, 62)
    );
}

#[test]
fn a_lease_that_ended_a_second_ago_blocks_with_no_expiry_service() {
    for (millis, passed) in [(-1000, true), (1000, false)] {
        let mut ci = Ci::quarantined();
        let end = ci.state().unwrap().lease.as_ref().unwrap().expires_at.unwrap();
        assert_eq!(ci.total(with(pr(1), json!({"at": Time(end.0 + millis)})), "f").passed, passed);
    }
}

#[test]
fn the_same_name_in_another_repository_is_unrelated() {
    let mut ci = Ci::quarantined();
    ci.backtest.options.ran_all = true;
    let verdict = ci.total(with(pr(1), json!({"repo": "acme/other"})), "f");
    assert!(!verdict.passed && verdict.failures[0].label != Label::KnownFlakyTest);
}

#[test]
fn an_outage_that_fills_a_small_shard_makes_nothing_flaky() {
    let mut ci = Ci::stable();
    for (attempt, attempts) in [(1, "f"), (2, "p")] {
        let results = ["total", "tax", "tip", "fee"].map(|name| test(name, attempts));
        ci.run(json!({"shard": "1/40", "commit": "a", "id": 1, "attempt": attempt}), results.into());
    }
    assert_eq!((ci.health(), ci.lease()), (Stable, None));
}

#[test]
fn red_runs_that_all_stop_early_do_not_become_the_usual_number_of_tests() {
    let mut ci = Ci::quarantined();
    for _ in 0..12 {
        ci.run(json!({}), vec![test("tax", "n")]);
    }
    assert!(ci.run(pr(1), vec![test("total", "f")]).obstacles[0].contains("usually runs 2"));
}

#[test]
fn failures_in_a_row_count_in_whatever_order_they_finish() {
    let mut ci = Ci::quarantined();
    let mut runs = [(); 5].map(|()| ci.upload(pr(1), vec![test("total", "f"), test("tax", "p")]));
    runs.reverse();
    assert!(!runs.map(|upload| ci.gate(upload).passed)[4]);
}
