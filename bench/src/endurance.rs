//! The long forms of the fault tests.

use std::time::Duration;

use flakeline_tests::faults::Trial;

use crate::Options;
use crate::load::Pace;
use crate::pipeline::{Cluster, HALF_LOAD};
use crate::report::{figure, rate};
use crate::workload::{Expected, POLICY, monorepo, pack};

pub async fn faults(options: &Options) {
    let trial = Trial {
        seed: options.seed,
        faults: 207,
        tests: 50_000,
        changes: 380,
        brokers: 3,
        long_outage: Duration::from_secs(60),
    };
    figure(&format!("{} faults changed nothing", trial.faults), format!("{:?}", trial.run().await));
}

/// One stretch of history is packed at a time, so the load pauses between stretches.
pub async fn soak(options: &Options) {
    const STRETCHES: u64 = 10;
    const SECONDS: u64 = 120;
    let mut cluster = Cluster::start(POLICY).await;
    let results = HALF_LOAD as u64 * SECONDS;
    let mut uploads = monorepo(options.seed, 100_000, results * STRETCHES * 11 / 10).uploads();
    let mut expected = Expected::default();
    for stretch in 1..=STRETCHES {
        let mut taken = 0;
        let bodies = pack(uploads.by_ref().map_while(|upload| {
            taken += upload.results.len() as u64;
            (taken <= results).then_some(upload)
        }));
        let sent =
            cluster.sender.send(&bodies, Pace { results_a_second: Some(HALF_LOAD), ..Pace::ALL }).await;
        rate(&format!("stretch {stretch} of {STRETCHES}"), sent.results(), sent.took);
        expected.add(&bodies);
        let usage = ["collector", "scorer", "classifier", "notifier"].map(|name| {
            let process = cluster.stack.process(name);
            let files = std::fs::read_dir(format!("/proc/{}/fd", process.pid())).expect("Linux").count();
            format!("{name} {} MB, {files} files", process.megabytes("VmRSS"))
        });
        let parts = cluster.stack.sql("SELECT count() FROM system.parts WHERE active").await;
        println!("    {}; {parts} parts", usage.join("; "));
    }
    cluster.sender.check(&cluster.stack, &expected).await;
}
