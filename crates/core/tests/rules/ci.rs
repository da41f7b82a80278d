//! A repository's CI, in few words.

use flakeline_core::backtest::Backtest;
use flakeline_core::gate::Verdict;
use flakeline_core::health::Health;
use flakeline_core::lease::Status;
use flakeline_core::policy::{Mode, Policies, Policy};
use flakeline_core::test::TestState;
use flakeline_core::time::{MINUTE, Time};
use flakeline_core::upload::Upload;
use flakeline_core::wire::Packed;
use serde_json::{Value, json};

pub const REPO: &str = "acme/shop";

/// In the mode that excuses the most.
pub fn backtest() -> Backtest {
    let mut policy = Policy::default();
    (policy.quarantine.mode, policy.quarantine.default_owner) = (Mode::Auto, Some("@acme/cart".into()));
    Backtest::new(Policies::new(policy, Vec::new()).unwrap())
}

/// A letter for each attempt: `p` passes, `s` is skipped, `f` fails the usual way, and `n` in a new way.
pub fn test(name: &str, attempts: &str) -> Value {
    let attempt = |letter| match letter {
        'p' => json!({"outcome": "passed"}),
        's' => json!({"outcome": "skipped"}),
        'f' => json!({"outcome": "failed", "type": "TimeoutError", "message": "the basket did not load"}),
        _ => json!({"outcome": "failed", "type": "KeyError", "message": "'currency'"}),
    };
    json!({"suite": "cart", "name": name, "attempts": Value::from_iter(attempts.chars().map(attempt))})
}

pub fn with(mut object: Value, changes: Value) -> Value {
    object.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object
}

pub struct Ci {
    pub backtest: Backtest,
    pub now: Time,
    pub sent: Vec<Upload>,
}

impl Ci {
    /// Where `total` and `tax` have long passed.
    pub fn stable() -> Ci {
        let mut ci = Ci { backtest: backtest(), now: Time(1_800_000_000_000), sent: Vec::new() };
        ci.trunk(&["p"; 20]);
        ci
    }

    /// Where `total` fails one run in twenty, passes when retried, and has a lease.
    pub fn quarantined() -> Ci {
        let mut ci = Ci::stable();
        for _ in 0..3 {
            ci.trunk(&["p"; 13]);
            ci.trunk(&["fp"]);
        }
        assert_eq!(ci.lease(), Some(Status::Active));
        ci
    }

    /// A new run of a new commit on trunk, unless `run` says otherwise.
    pub fn upload(&mut self, run: Value, results: Vec<Value>) -> Upload {
        self.now = self.now + MINUTE;
        let id = self.now.0 / 60_000;
        let usual = json!({"repo": REPO, "branch": "main", "commit": format!("c{id}"), "id": id, "job": "unit", "at": self.now});
        serde_json::from_value(json!({"run": with(usual, run), "results": results})).unwrap()
    }

    pub fn gate(&mut self, upload: Upload) -> Verdict {
        let verdict = self.backtest.replay(Packed::new(&upload)).unwrap().unwrap();
        self.sent.push(upload);
        verdict
    }

    pub fn run(&mut self, run: Value, results: Vec<Value>) -> Verdict {
        let upload = self.upload(run, results);
        self.gate(upload)
    }

    /// A run in which `total` has these attempts, and `tax` passes.
    pub fn total(&mut self, run: Value, attempts: &str) -> Verdict {
        self.run(run, vec![test("total", attempts), test("tax", "p")])
    }

    /// Returns whether each run passed the gate.
    pub fn trunk(&mut self, runs: &[&str]) -> Vec<bool> {
        runs.iter().map(|attempts| self.total(json!({}), attempts).passed).collect()
    }

    pub fn state(&self) -> Option<&TestState> {
        self.backtest
            .states()
            .find(|it| it.test.name == "total" && it.test.repo == REPO && it.test.variant.is_none())
    }

    pub fn health(&self) -> Health {
        self.state().map_or(Health::Stable, |state| state.assessment.health)
    }

    pub fn lease(&self) -> Option<Status> {
        self.state()?.lease_status()
    }
}

pub fn pr(number: u32) -> Value {
    json!({"pr": number, "branch": format!("change-{number}")})
}
