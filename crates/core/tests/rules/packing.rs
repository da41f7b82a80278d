//! The compact body of an upload, whole and damaged.

use flakeline_core::batch::{self, Batch};
use flakeline_core::lineup::{Lineup, MAX_BYTES};
use flakeline_core::suite::Suite;
use flakeline_core::upload::Upload;
use flakeline_core::wire::{Malformed, Packed};
use flakeline_synth::Plan;

fn upload() -> Upload {
    Plan { flaky_share: 0.2, flake_rates: vec![0.5], ..Plan::trunk_only(300, 1) }.uploads().next().unwrap()
}

fn batches(body: &[u8]) -> Result<Vec<Batch>, Malformed> {
    let packed = Packed::decode(body)?;
    let now = packed.head.run.at;
    batch::split(packed, now)
}

#[test]
fn the_order_of_suites_changes_no_id_and_loses_no_result() {
    let upload = upload();
    let suites = upload.results.chunk_by(|a, b| a.suite == b.suite).rev();
    let [one, other] = [Packed::new(&upload), Packed::of_results(&upload, suites.flatten())]
        .map(|packed| batches(&packed.encode()).unwrap());
    let gist = |it: &Batch| (it.upload, it.shard, it.part, it.totals, it.results(), it.failures.len());
    assert!(one.iter().map(gist).eq(other.iter().map(gist)));
    assert_eq!(one.iter().map(Batch::results).sum::<usize>(), upload.results.len());
}

#[test]
fn a_damaged_body_is_refused_or_makes_whole_batches() {
    let (body, mut random) = (Packed::new(&upload()).encode(), fastrand::Rng::with_seed(1));
    let mut refused = 0;
    for _ in 0..300 {
        let mut damaged = body.clone();
        damaged[body.len() - random.usize(1..5000)] = random.u8(..);
        match batches(&damaged) {
            Ok(batches) => assert!(batches.iter().all(Batch::is_whole)),
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 0);
}

#[test]
fn a_lineup_that_unpacks_to_too_much_or_mixes_shards_is_refused() {
    let suite = |suite: usize, bytes| Suite {
        suite: suite.to_string().into(),
        names: "x".repeat(bytes) + "\0",
        lines: vec![0],
        ..Suite::default()
    };
    let refusal = |suites: &[Suite]| Lineup::of(suites, &mut Default::default()).open().err().unwrap().0;
    assert!(refusal(&[suite(0, MAX_BYTES)]).contains("too large"));
    assert!(refusal(&Vec::from_iter((0..20).map(|number| suite(number, 1)))).contains("disagree"));
}
