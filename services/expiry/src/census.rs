//! Gauges of tests and leases. Each replica counts its own repositories, so a sum over replicas is the whole.

use std::sync::LazyLock;

use flakeline_runtime::Context;
use prometheus::{IntGaugeVec, register_int_gauge_vec};

fn gauge(name: &str, help: &str, label: &str) -> IntGaugeVec {
    register_int_gauge_vec!(name, help, &[label]).expect("a valid metric")
}

static TESTS: LazyLock<IntGaugeVec> =
    LazyLock::new(|| gauge("flakeline_tests", "Tests by state; new and stable ones are healthy", "state"));
static LEASES: LazyLock<IntGaugeVec> =
    LazyLock::new(|| gauge("flakeline_leases", "Open leases by status; expired ones are overdue", "status"));
static OPINIONS: LazyLock<IntGaugeVec> = LazyLock::new(|| {
    gauge("flakeline_recent_feedback", "Opinions of verdicts in the last 30 days", "opinion")
});

pub async fn take(context: &Context, is_own: impl Fn(&str) -> bool) -> anyhow::Result<()> {
    let mut counts = context.store.census(context.clock.now()).await?;
    counts.retain(|count| is_own(&count.repo));
    let families: [(_, _, &[&str]); 3] = [
        (&TESTS, "test", &["healthy", "flaky", "broken", "quarantined", "rejected"]),
        (&LEASES, "lease", &["proposed", "active", "expired"]),
        (&OPINIONS, "opinion", &["correct", "wrong_label", "missing_evidence", "known_issue", "needs_owner"]),
    ];
    for (gauges, subject, names) in families {
        for name in names {
            let own = counts.iter().filter(|count| count.subject == subject && count.name == *name);
            gauges.with_label_values(&[name]).set(own.map(|count| count.number).sum());
        }
    }
    Ok(())
}
