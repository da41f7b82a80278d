//! A seeded monorepo in `auto` mode, where the true cause of every failure is known.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use flakeline_core::lease::Status;
use flakeline_core::policy::Mode;
use flakeline_core::time::DAY;
use flakeline_core::upload::Outcome;
use flakeline_core::wire::Packed;
use flakeline_synth::{Cause, Plan, Regression};
use serde::Deserialize;

use crate::{Share, backtest, missed, records};

const SEEDS: u64 = 10;

#[derive(Deserialize)]
struct Reruns {
    fails: u32,
    passes: u32,
}

/// How one kind of quarantine did.
#[derive(Default)]
struct Score {
    /// Of executions whose last attempt failed.
    flakes_excused: Share,
    outages_excused: Share,
    /// For each seed's regressions, whether any one of its failures was excused.
    regressions: BTreeMap<(u64, Regression), bool>,
}

impl Score {
    fn count(&mut self, seed: u64, cause: Cause, excused: bool) {
        match cause {
            Cause::Flake { .. } => self.flakes_excused.count(excused),
            Cause::Outage => self.outages_excused.count(excused),
            Cause::Regression(regression) => {
                *self.regressions.entry((seed, regression)).or_default() |= excused
            }
        }
    }

    fn hidden(&self, among: impl Fn(&Regression) -> bool) -> Share {
        let mut share = Share::default();
        let regressions = self.regressions.iter().filter(|((_, regression), _)| among(regression));
        regressions.for_each(|(_, &hidden)| share.count(hidden));
        share
    }
}

#[derive(Default)]
struct Scores {
    flakeline: Score,
    /// The same leases, each excusing any failure of its test.
    by_name: Score,
}

impl Scores {
    /// Plays a plan from an empty server, with no person approving or renewing anything.
    fn play(&mut self, plan: &Plan) -> Result<()> {
        let (mut history, mut backtest) = (plan.history(), backtest(Mode::Auto));
        while let Some(job) = history.next() {
            let Some(verdict) = backtest.replay(Packed::new(&job.upload))? else { continue };
            let run = &job.upload.run;
            for failure in &job.failures {
                let test = run.test_id(&job.upload.results[failure.result]);
                let judged =
                    verdict.failures.iter().find(|it| it.id == test && it.outcome == Outcome::Failed);
                let Some(judged) = judged else { continue };
                let lease = backtest.state(test).and_then(|state| state.lease.as_ref());
                let is_leased = lease.is_some_and(|lease| lease.status_at(run.at) == Status::Active);
                self.flakeline.count(plan.seed, failure.cause, !judged.blocking);
                self.by_name.count(plan.seed, failure.cause, is_leased);
            }
            if verdict.passed {
                history.cancel_rerun();
            }
        }
        Ok(())
    }
}

pub fn measure(reruns: &Path) -> Result<Vec<&'static str>> {
    let tests = records::<Reruns>(reruns)?.collect::<Result<Vec<_>>>()?;
    let flaky = tests.iter().filter(|test| test.fails > 0 && test.passes > 0);
    let flake_rates: Vec<_> = flaky.map(|it| f64::from(it.fails) / f64::from(it.fails + it.passes)).collect();
    let plan = Plan {
        tests: 2000,
        flaky_share: flake_rates.len() as f64 / tests.len() as f64,
        flake_rates,
        span: DAY * 14,
        changes: 600,
        outages: 4,
        trace_bytes: 500,
        ..Plan::default()
    };
    let mut scores = Scores::default();
    (1..=SEEDS).try_for_each(|seed| scores.play(&Plan { seed, ..plan.clone() }))?;

    println!("| | Flakeline | Quarantine by name |\n|---|---|---|");
    let row = |name: &str, figure: &dyn Fn(&Score) -> Share| {
        println!("| {name} | {} | {} |", figure(&scores.flakeline), figure(&scores.by_name));
    };
    row("Flaky failures excused", &|score| score.flakes_excused);
    row("Regressions hidden", &|score| score.hidden(|_| true));
    row("- that fail in a new way", &|score| score.hidden(|it| !it.usual_way));
    row("- that fail as the test's flake does", &|score| score.hidden(|it| it.usual_way));
    row("Outage failures excused", &|score| score.outages_excused);
    let own = &scores.flakeline;
    Ok(missed([
        (own.flakes_excused.percent() >= 95.0, "95% of simulated flaky failures are excused"),
        (own.hidden(|_| true).percent() <= 3.0, "at most 3% of simulated regressions are hidden"),
        (own.hidden(|it| !it.usual_way).part == 0, "no regression with a new signature is excused"),
    ]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_regression_with_a_new_signature_is_ever_excused() {
        let plan = Plan {
            tests: 140,
            flaky_share: 0.06,
            flake_rates: vec![0.05, 0.2, 0.5],
            span: DAY * 10,
            changes: 120,
            regression_share: 0.5,
            trunk_regression_share: 0.08,
            in_flaky_share: 0.7,
            trace_bytes: 0,
            ..Plan::default()
        };
        let mut scores = Scores::default();
        (1..=2).try_for_each(|seed| scores.play(&Plan { seed, ..plan.clone() })).unwrap();

        let Scores { flakeline, by_name } = scores;
        assert_eq!(flakeline.hidden(|it| !it.usual_way).part, 0);
        assert_eq!(flakeline.outages_excused.part, 0);
        // The gate did have the chance to go wrong, and did not just block everything.
        assert!(by_name.hidden(|it| !it.usual_way).part >= 30);
        assert!(flakeline.flakes_excused.percent() >= 80.0, "{}", flakeline.flakes_excused);
    }
}
