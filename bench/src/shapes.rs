//! Inputs unlike the usual one, on the embedded stack. Each runs at a tenth of its size too.

use std::time::Duration;

use flakeline_core::upload::{Attempt, Evidence, Upload};
use flakeline_tests::Stack;

use crate::Options;
use crate::client::flags;
use crate::load::{Pace, Sender};
use crate::report::{figure, timed};
use crate::workload::{Body, Expected, POLICY, junit, pack, trunk};

pub async fn run(options: &Options) {
    let one_run = |tests| trunk(options.seed, tests, 1).uploads().next().expect("an upload");
    at_two_sizes("one upload of a million tests", 1_000_000, async |tests| {
        as_files(one_run(tests), tests).await
    })
    .await;
    at_two_sizes("5,000 report files of 20 tests", 5000, async |files| {
        as_files(one_run(files * 20), 20).await
    })
    .await;
    at_two_sizes("100,000 tests, half failing with 6 KB traces", 100_000, async |tests| {
        let mut upload = one_run(tests);
        for result in upload.results.iter_mut().step_by(2) {
            let frames =
                (0..70).map(|depth| format!("\tat {}.step{depth}(Steps.java:{depth})\n", result.suite));
            let (error_type, message) =
                ("IllegalStateException".into(), format!("{} has no ledger", result.name));
            let evidence = Evidence { error_type, message, trace: frames.collect(), ..Evidence::default() };
            result.attempts = [Attempt::failed(40, evidence)].into();
        }
        as_files(upload, tests).await
    })
    .await;
    at_two_sizes("2,000 repositories, 10 runs of 200 tests each", 2000, async |repos| {
        let history: Vec<_> = trunk(options.seed, 200, 10).uploads().collect();
        let in_each_repo = history.iter().flat_map(|upload| {
            (0..repos).map(|repo| {
                let mut upload = upload.clone();
                upload.run.repo = format!("acme/service-{repo}").into();
                upload
            })
        });
        as_requests(pack(in_each_repo), 64).await
    })
    .await;
    at_two_sizes("5 million names that never repeat", 500, async |runs| {
        let rename = |mut upload: Upload| {
            upload
                .results
                .iter_mut()
                .for_each(|it| it.name = format!("{}[{}]", it.name, upload.run.id).into());
            upload
        };
        as_requests(pack(trunk(options.seed, 10_000, runs).uploads().map(rename)), 4).await
    })
    .await;
}

async fn at_two_sizes(what: &str, size: usize, measure: impl AsyncFn(usize) -> Duration) {
    let (tenth, whole) = (measure(size / 10).await, measure(size).await);
    figure(what, format!("{whole:.2?}; a tenth of it {tenth:.2?} ({:.1}x)", whole.div_duration_f64(tenth)));
}

/// Through `flakeline upload --wait`.
async fn as_files(upload: Upload, tests_in_file: usize) -> Duration {
    let stack = Stack::embedded(POLICY).await;
    for (index, results) in upload.results.chunks(tests_in_file).enumerate() {
        stack.write(&format!("reports/{index}.xml"), junit(results));
    }
    let (took, output) =
        timed(stack.flakeline(&format!("upload reports --wait {}", flags(&upload.run)))).await;
    output.exits(0);
    // The client may have sent it in several parts.
    let uploads = stack.sql("SELECT count() FROM uploads FINAL").await.parse().expect("a number");
    Sender::new(&stack, "all")
        .check(&stack, &Expected { uploads, ..Expected::of([&Body::of(&upload)]) })
        .await;
    took
}

async fn as_requests(bodies: Vec<Body>, at_once: usize) -> Duration {
    let stack = Stack::embedded(POLICY).await;
    let sender = Sender::new(&stack, "all");
    let took = sender.send(&bodies, Pace { at_once, ..Pace::ALL }).await.took;
    sender.check(&stack, &Expected::of(&bodies)).await;
    took
}
