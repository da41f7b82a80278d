//! All that a run of the pipeline came to, without the times at which things happened.

use std::collections::BTreeSet;

use flakeline_bus::Topic;

use crate::fakes::Webhook;
use crate::{Stack, eventually};

/// Labels are left out. They weigh what other shards had seen at that instant, which no two runs share.
const QUERIES: [(&str, &str); 8] = [
    ("counts", "SELECT count(), countIf(outcome = 'failed'), countIf(outcome = 'flaky'), sum(duration_ms) FROM v_results"),
    ("uploads", "SELECT * FROM v_uploads"),
    ("tests", "SELECT count() FROM v_tests"),
    ("failures", "SELECT * FROM v_failures"),
    ("circumstances", "SELECT test, upload, circumstances FROM failures FINAL"),
    (
        "health and leases",
        "SELECT test, JSONExtractRaw(state, 'assessment'), proven, status, lease_owner,
            JSONExtractRaw(state, 'lease', 'signatures'), JSONExtractRaw(state, 'lease', 'version') FROM states FINAL",
    ),
    ("transitions", "SELECT * EXCEPT at FROM v_transitions"),
    ("triage events", "SELECT id, test, about, job_run FROM triage FINAL"),
];

pub struct Outcome(Vec<(&'static str, Vec<String>)>);

impl Outcome {
    /// Waits until every worker has finished.
    pub async fn of(stack: &Stack, hook: &Webhook) -> Outcome {
        let log = stack.log().await;
        for (topic, group) in
            [(Topic::Results, "scorer"), (Topic::Findings, "classifier"), (Topic::Triage, "notifier")]
        {
            let is_done =
                async || log.unread(topic, group).await.ok()?.iter().all(|it| it.is_empty()).then_some(());
            eventually(&format!("the {group} to finish"), is_done).await;
        }
        let waiting = "SELECT count() FROM outbox FINAL WHERE status != 'delivered'";
        eventually("every notification", async || (stack.sql(waiting).await == "0").then_some(())).await;
        let heard: BTreeSet<_> = hook.read(|it| it.accepted.iter().map(|(id, _)| id.clone()).collect());
        let mut parts = vec![("notifications", heard.into_iter().collect())];
        for (name, query) in QUERIES {
            let mut rows: Vec<_> = stack.sql(query).await.lines().map(str::to_owned).collect();
            rows.sort_unstable();
            parts.push((name, rows));
        }
        let dead = log.unread(Topic::DeadLetters, "nobody").await.expect("an answer");
        assert!(dead.iter().all(|it| it.is_empty()), "there are dead letters");
        Outcome(parts)
    }

    pub fn rows(&self, name: &str) -> &[String] {
        &self.0.iter().find(|part| part.0 == name).expect("such a part").1
    }

    pub fn assert_same_as(&self, reference: &Outcome) {
        let differences = self.0.iter().zip(&reference.0).filter(|(own, other)| own != other).map(
            |((name, own), (_, other))| {
                let at = own.iter().zip(other).take_while(|(a, b)| a == b).count();
                format!(
                    "{name}: {} rows for {}\n  with faults {:?}\n  without {:?}",
                    own.len(),
                    other.len(),
                    own.get(at),
                    other.get(at)
                )
            },
        );
        let differences: Vec<_> = differences.collect();
        assert!(differences.is_empty(), "{}", differences.join("\n"));
    }
}
