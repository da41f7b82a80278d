use std::collections::{HashMap, HashSet};

use flakeline_core::signature::{Signature, Strength};
use flakeline_core::upload::Outcome;
use flakeline_synth::{Cause, Job, Plan};

fn eventful() -> Plan {
    Plan {
        tests: 400,
        changes: 40,
        flaky_share: 0.1,
        regression_share: 0.8,
        trunk_regression_share: 0.1,
        trace_bytes: 600,
        ..Plan::default()
    }
}

#[test]
fn a_plan_gives_one_history_in_order_and_inside_its_span() {
    let plan = eventful();
    let jobs: Vec<Job> = plan.history().collect();
    assert!(jobs.iter().cloned().eq(plan.history()));
    assert!(jobs.is_sorted_by_key(|job| job.upload.run.at));
    assert!(jobs.iter().all(|job| (plan.start..plan.start + plan.span).contains(&job.upload.run.at)));
    for job in &jobs {
        let failed =
            job.upload.results.iter().enumerate().filter(|(_, result)| result.outcome() > Outcome::Passed);
        assert!(failed.map(|(index, _)| index).eq(job.failures.iter().map(|failure| failure.result)));
    }
}

#[test]
fn trunk_only_gives_the_asked_number_of_distinct_tests_and_runs() {
    let uploads: Vec<_> = Plan::trunk_only(20_000, 2).uploads().collect();
    assert_eq!(uploads.len(), 2);
    let ids: HashSet<_> = uploads[0].results.iter().map(|result| uploads[0].run.test_id(result)).collect();
    assert_eq!(ids.len(), 20_000);
}

#[test]
fn in_every_language_a_flake_keeps_its_signatures_and_a_new_bug_has_another() {
    let (mut flakes, mut bugs) = (HashMap::<_, HashSet<_>>::new(), Vec::new());
    let mut outage_causes = HashSet::new();
    for Job { upload, failures } in eventful().history() {
        for failure in failures {
            let result = &upload.results[failure.result];
            let signature = Signature::of(result.attempts[0].evidence.as_ref().unwrap(), &result.suite);
            assert_ne!(signature.strength, Strength::Blank);
            let test = upload.run.test_id(result);
            match failure.cause {
                Cause::Flake { .. } => drop(flakes.entry(test).or_default().insert(signature.id)),
                Cause::Outage => drop(outage_causes.insert(signature.cause)),
                Cause::Regression(bug) if bug.usual_way => {}
                Cause::Regression(_) => bugs.push((test, signature.id)),
            }
        }
    }
    assert!(flakes.len() > 20 && flakes.values().all(|signatures| signatures.len() <= 2));
    assert!(bugs.iter().any(|(test, _)| flakes.contains_key(test)));
    assert!(bugs.iter().all(|(test, id)| flakes.get(test).is_none_or(|usual| !usual.contains(id))));
    assert_eq!(outage_causes.len(), 1);
}
