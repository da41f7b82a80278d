//! A record in which an attempt failed, with its signatures and how widely its upload shares them.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::id::{SignatureId, TestId};
use crate::policy::Rules;
use crate::signature::Signature;
use crate::test::TestInfo;
use crate::upload::{Attempt, AttemptOutcome, Evidence, Outcome, Run, Totals, outcome_of};

/// Earlier attempts than so many keep their signature and lose their text.
const ATTEMPTS_WITH_EVIDENCE: usize = 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub test: TestInfo,
    /// `Failed` or `Flaky`.
    pub outcome: Outcome,
    pub attempts: Vec<SignedAttempt>,
    pub spread: Spread,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SignedAttempt {
    pub outcome: AttemptOutcome,
    pub duration_ms: u32,
    /// Of a failed attempt that left evidence.
    pub signature: Option<Signature>,
    pub evidence: Option<Evidence>,
}

/// How many tests of the whole upload failed alike. An outage is only a few failures in each shard.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    pub same_signature: Reach,
    pub same_cause: Reach,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Reach {
    pub tests: u32,
    pub suites: u32,
}

impl Failure {
    pub fn new(test: TestInfo, attempts: impl IntoIterator<Item = Attempt>) -> Failure {
        let sign = |attempt: Attempt| {
            let mut evidence = attempt.evidence.filter(|_| attempt.outcome == AttemptOutcome::Failed);
            evidence.iter_mut().for_each(|evidence| evidence.shorten());
            SignedAttempt {
                outcome: attempt.outcome,
                duration_ms: attempt.duration_ms,
                signature: evidence.as_deref().map(|evidence| Signature::of(evidence, &test.suite)),
                evidence: evidence.map(|boxed| *boxed),
            }
        };
        let mut attempts: Vec<_> = attempts.into_iter().map(sign).collect();
        attempts.iter_mut().rev().skip(ATTEMPTS_WITH_EVIDENCE).for_each(|attempt| attempt.evidence = None);
        let outcome = outcome_of(attempts.iter().map(|attempt| attempt.outcome));
        Failure { test, outcome, attempts, spread: Spread::default() }
    }

    fn failed(&self) -> impl DoubleEndedIterator<Item = &SignedAttempt> {
        self.attempts.iter().filter(|attempt| attempt.outcome == AttemptOutcome::Failed)
    }

    pub fn failed_attempts(&self) -> u32 {
        self.failed().count() as u32
    }

    pub fn failed_ms(&self) -> u64 {
        self.failed().map(|attempt| u64::from(attempt.duration_ms)).sum()
    }

    /// Each way in which it failed, the last first; never none. Some runners keep only the last attempt's
    /// error, so an earlier attempt with no evidence adds nothing.
    pub fn signatures(&self) -> Vec<Signature> {
        let mut signatures = Vec::with_capacity(1);
        let last_is_blank = self.failed().next_back().is_none_or(|attempt| attempt.signature.is_none());
        let blank = last_is_blank.then(|| Signature::of(&Evidence::default(), &self.test.suite));
        for signature in blank.into_iter().chain(self.failed().rev().filter_map(|attempt| attempt.signature))
        {
            if !signatures.contains(&signature) {
                signatures.push(signature);
            }
        }
        signatures
    }

    /// Of the last failed attempt that left any.
    pub fn evidence(&self) -> Option<&Evidence> {
        self.failed().rev().find_map(|attempt| attempt.evidence.as_ref())
    }

    /// The attempts as they were uploaded.
    pub fn into_attempts(self) -> impl Iterator<Item = Attempt> {
        self.attempts.into_iter().map(|signed| Attempt {
            outcome: signed.outcome,
            duration_ms: signed.duration_ms,
            evidence: signed.evidence.map(Box::new),
        })
    }

    /// Whether many unrelated tests failed together this way. A large run holds some look-alike flakes by
    /// chance, so a shared cause alone must be wider there. A shard sees only its slice of an outage, so a
    /// third of its tests are enough.
    pub fn is_outage(&self, run: &Run, totals: Totals, rules: &Rules) -> bool {
        let is_wide = |reach: Reach, tests: u32| {
            reach.tests >= tests && reach.suites >= rules.outage_suites
                || reach.tests >= tests.max(rules.outage_tests.saturating_mul(5))
        };
        let by_chance = (totals.executed / 200).min(rules.outage_tests.saturating_mul(10));
        let of_slice = rules.outage_tests.min((totals.executed / 3).max(3));
        is_wide(self.spread.same_signature, rules.outage_tests)
            || run.shard.is_some() && self.spread.same_signature.tests >= of_slice
            || is_wide(self.spread.same_cause, rules.outage_tests.max(by_chance))
    }
}

/// Fills in the spread of each of an upload's failures.
pub fn measure_spread(failures: &mut [&mut Failure]) {
    let signatures: Vec<_> = failures.iter().map(|failure| failure.signatures()).collect();
    let by_signature = reaches(failures, &signatures, |signature| signature.id);
    let by_cause = reaches(failures, &signatures, |signature| signature.cause);
    for (failure, signatures) in failures.iter_mut().zip(&signatures) {
        for signature in signatures {
            let spread = &mut failure.spread;
            spread.same_signature = spread.same_signature.max(by_signature[&signature.id]);
            spread.same_cause = spread.same_cause.max(by_cause[&signature.cause]);
        }
    }
}

fn reaches(
    failures: &[&mut Failure],
    signatures: &[Vec<Signature>],
    key: impl Fn(&Signature) -> SignatureId,
) -> HashMap<SignatureId, Reach> {
    let mut reaches = HashMap::<SignatureId, Reach>::default();
    let mut tests = HashSet::<(SignatureId, TestId)>::default();
    let mut suites = HashSet::<(SignatureId, &str)>::default();
    for (failure, signatures) in failures.iter().zip(signatures) {
        for key in signatures.iter().map(&key) {
            let reach = reaches.entry(key).or_default();
            reach.tests += u32::from(tests.insert((key, failure.test.id)));
            reach.suites += u32::from(suites.insert((key, &failure.test.suite)));
        }
    }
    reaches
}
