//! The long forms of the fault tests.

use std::time::Duration;

use flakeline_core::time::HOUR;
use flakeline_core::upload::Run;
use flakeline_tests::faults::Trial;
use rayon::prelude::*;

use crate::Options;
use crate::load::Pace;
use crate::pipeline::Cluster;
use crate::report::{figure, rate};
use crate::workload::{Expected, POLICY, now, pack, uploads};

pub async fn faults(options: &Options) {
    let trial = Trial {
        seed: options.seed,
        faults: 207,
        tests: 200_000,
        changes: 50,
        brokers: 3,
        long_outage: Duration::from_secs(60),
    };
    figure(&format!("{} faults changed nothing", trial.faults), format!("{:?}", trial.run().await));
}

/// Each stretch sends the same results again, as later runs of other commits.
pub async fn soak(options: &Options) {
    const STRETCHES: u32 = 20;
    const SECONDS: u64 = 60;
    let start = now() - HOUR * 23;
    let history = pack(uploads(options.seed, 100_000, options.full_load / 2 * SECONDS));
    let mut cluster = Cluster::start(POLICY).await;
    let mut expected = Expected::default();
    for stretch in 1..=STRETCHES {
        let anew = |run: &mut Run| {
            run.at = start + HOUR * stretch + run.at.since(start) / 24;
            for label in [&mut run.id, &mut run.commit].into_iter().chain(&mut run.pr) {
                *label = format!("{stretch}0{label}").into();
            }
        };
        let bodies: Vec<_> = history.par_iter().map(|body| body.again(anew)).collect();
        let sent = cluster
            .sender
            .send(&bodies, Pace { results_a_second: Some(options.full_load / 2), ..Pace::ALL })
            .await;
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
