use flakeline_core::gate::Cover;
use flakeline_core::time::Time;
use flakeline_core::upload::{Attempt, Evidence, TestResult};

use super::*;

/// The verdict without a server on a run in which these tests failed.
fn own(names: &[String], errors: &[&str]) -> Verdict {
    let failed = |name: &String| TestResult {
        name: name.into(),
        attempts: [Attempt::failed(1, Evidence { message: name.clone(), ..Evidence::default() })].into(),
        ..TestResult::default()
    };
    let errors = errors.iter().map(ToString::to_string).collect();
    let upload = Upload { results: names.iter().map(failed).collect(), errors, ..Upload::default() };
    let request = Request::new(&upload, Options { allow_empty: true, ..Options::default() });
    gate::decide(&request, &request.failures(), None, &Policy::default(), Time(0))
}

fn excusing(name: &str) -> Verdict {
    let mut verdict = Verdict { passed: true, ..own(&[name.into()], &[]) };
    verdict.failures[0].blocking = false;
    verdict.failures[0].covered_by = Some(Cover { owner: "@cart".into(), expires_at: Time(1) });
    verdict
}

#[test]
fn the_server_can_only_excuse_failures_under_leases() {
    let (a, b) = ("a".to_owned(), "b".to_owned());
    let one = std::slice::from_ref(&a);
    assert!(settle(own(one, &[]), Ok(excusing("a"))).passed);
    assert!(!settle(own(one, &[]), Ok(own(&[], &[]))).passed);
    assert!(!settle(own(one, &["it does not compile"]), Ok(excusing("a"))).passed);
    assert!(!settle(own(&[a.clone(), b], &[]), Ok(excusing("a"))).passed);
    assert!(settle(own(&[], &[]), Ok(own(one, &[]))).passed);
}

#[test]
fn an_exit_code_is_ordinary_for_the_runner_that_gave_it() {
    let flags = GateFlags { allow_empty: true, failure_exit_codes: vec![7], ..GateFlags::default() };
    let totals = Totals { executed: 9, failed: 1, duration_ms: 0 };
    let ordinary = |code, runners: &[Runner]| runner_exit(code, runners, totals, &flags).ordinary;
    assert!(
        ordinary(1, &[Runner::Pytest]) && ordinary(100, &[Runner::Nextest]) && ordinary(7, &[Runner::Go])
    );
    assert!(!ordinary(2, &[Runner::Pytest]) && !ordinary(1, &[Runner::Bazel, Runner::Go]));
    let pytest_five = |totals| runner_exit(5, &[Runner::Pytest], totals, &flags).code;
    assert_eq!([pytest_five(Totals::default()), pytest_five(totals)], [0, 5]);
}

#[test]
fn a_flood_of_failures_fits_a_screen_and_stays_text() {
    let names: Vec<_> = (0..80).map(|number| format!("\n::error::<img> @all `{number}")).collect();
    let verdict = own(&names, &["\n# broken"]);
    let view = View { verdict: &verdict, totals: Totals::default(), job: "unit" };
    let mut screen = output::Screen::default();
    terminal::write(&view, &mut screen);
    let text = screen.to_string();
    assert!(text.lines().count() <= 40 && text.ends_with("80 blocking\n"), "{text}");
    assert!(!text.lines().any(|line| line.trim_start().starts_with("::")), "{text}");
    let markdown = summary::markdown(&view);
    assert!(
        markdown.contains("- `` ::error::<img> @all `0 ``: ") && !markdown.contains("\n# "),
        "{markdown}"
    );
}
