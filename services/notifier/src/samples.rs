//! Events and states for tests.

use flakeline_core::event::{Sample, Source, TriageEvent};
use flakeline_core::failure::Failure;
use flakeline_core::health::{Health, Streak};
use flakeline_core::id::{EventId, TestId};
use flakeline_core::lease::{Lease, Status};
use flakeline_core::origin::Origin;
use flakeline_core::policy::Policy;
use flakeline_core::test::{TestInfo, TestState};
use flakeline_core::time::{DAY, Time};
use flakeline_core::transition::{Journal, Kind};
use flakeline_core::triage::classify_state;
use flakeline_core::upload::{Attempt, Evidence, Outcome, Run, Totals};

pub const NOW: Time = Time(1_799_000_000_000);

pub fn hostile_text(rng: &mut fastrand::Rng, pieces: usize) -> String {
    const PIECES: [&str; 18] = [
        "`",
        "```",
        "<!channel>",
        "<@U1>",
        "@all",
        "&",
        "\"",
        "\\",
        "\n",
        "\r",
        "|",
        "😀",
        "\u{202e}",
        "-->",
        "[a](https://example.com)",
        "<https://example.com|a>",
        "#1",
        "word",
    ];
    (0..rng.usize(..=pieces)).map(|_| PIECES[rng.usize(..PIECES.len())]).collect()
}

pub fn state(name: &str, health: Health, status: Option<Status>) -> TestState {
    let (repo, suite, owner) = ("acme/shop".into(), "tests.cart".into(), Some("@acme/cart".into()));
    let id = TestId::of("acme/shop", "tests.cart", name, None);
    let mut state =
        TestState::new(TestInfo { id, repo, suite, name: name.into(), owner, ..TestInfo::default() });
    state.assessment.health = health;
    state.assessment.streak = (health == Health::Broken).then(|| Streak {
        broken: true,
        executions: 3,
        attempts: 3,
        last_good: Some("good".into()),
        first_bad: source("1", "bad").origin,
        signatures: Vec::new(),
    });
    let (owner, expires_at) = (state.test.owner.clone(), Some(NOW + DAY));
    state.lease = status.map(|status| Lease { status, owner, expires_at, ..Lease::default() });
    state
}

pub fn source(id: &str, commit: &str) -> Source {
    let (repo, branch) = ("acme/shop".into(), "main".into());
    let run = Run {
        repo,
        branch,
        id: id.into(),
        commit: commit.into(),
        job: "unit".into(),
        at: NOW,
        ..Run::default()
    };
    Source { origin: Origin::of(&run, &Policy::default().trunk), run, totals: Totals::default() }
}

pub fn failure(test: &TestInfo, message: &str) -> Failure {
    Failure::new(
        test.clone(),
        [Attempt::failed(1, Evidence { message: message.into(), ..Evidence::default() })],
    )
}

/// A transition of this kind, or else a failure.
pub fn event(mut state: TestState, kind: Option<Kind>) -> TriageEvent {
    let transition = kind.map(|kind| Journal::new(&mut state, NOW).note(kind, "a reason").clone());
    let failure = failure(&state.test, "no route to the database");
    TriageEvent {
        id: transition.as_ref().map_or(EventId(state.test.id.0), |transition| transition.id),
        at: NOW,
        quiet: false,
        triage: classify_state(&state, kind.unwrap_or(Kind::Flaky), &Policy::default()),
        source: Some(source("3", "newest")),
        failure: Some(Sample {
            outcome: Outcome::Failed,
            signature: failure.signatures()[0],
            outage: false,
            spread: failure.spread,
            evidence: failure.evidence().cloned().unwrap_or_default(),
        }),
        state,
        transition,
    }
}
