//! Sends an upload, in parts where it is large, and waits for it to be scored.

use std::collections::BTreeMap;

use flakeline_core::api::{LogPlace, Receipt, Wait};
use flakeline_core::id::hash_parts;
use flakeline_core::upload::{TestResult, Totals, Upload};
use flakeline_core::wire::{self, Packed};
use rayon::prelude::*;
use ureq::http::Method;

use super::{Call, Server, ServerError};

/// Before compression. JSON's escapes can make text six times as long, which still fits the server's limit.
const PART_BYTES: usize = wire::MAX_BODY_BYTES / 8;
const PACKED: &[(&str, &str)] = &[("Content-Type", wire::CONTENT_TYPE), ("Content-Encoding", "zstd")];

/// What the server has acknowledged.
#[derive(Debug, Default)]
pub struct Sent {
    pub results: u64,
    last_places: BTreeMap<u32, LogPlace>,
}

impl Sent {
    pub fn add(&mut self, receipt: &Receipt) {
        self.results += receipt.results;
        for place in &receipt.places {
            let last = self.last_places.entry(place.partition).or_insert(*place);
            if place.offset > last.offset {
                *last = *place;
            }
        }
    }

    pub fn of(receipts: &[Receipt]) -> Sent {
        let mut sent = Sent::default();
        receipts.iter().for_each(|receipt| sent.add(receipt));
        sent
    }

    pub fn places(&self) -> Vec<LogPlace> {
        self.last_places.values().copied().collect()
    }
}

impl Server {
    /// A receipt for each part, and so at least one.
    pub fn upload(&self, upload: &Upload) -> Result<Vec<Receipt>, ServerError> {
        let parts = parts_for(upload, PART_BYTES);
        if parts == 1 {
            return Ok(vec![self.send_part(&Packed::new(upload))?]);
        }
        let parts = split(upload, parts).into_par_iter();
        parts.map(|results| self.send_part(&pack_part(upload, &results))).collect()
    }

    fn send_part(&self, packed: &Packed) -> Result<Receipt, ServerError> {
        let body = &zstd::bulk::compress(&packed.encode(), 1).expect("the level is valid");
        let url = self.url("/v1/uploads");
        let call = Call { method: Method::POST, url, headers: PACKED, body, retry: ServerError::is_passing };
        self.exchange(&call, |answer| self.parse(answer))
    }

    /// Returns once queries and the gate reflect what was sent.
    pub fn wait(&self, sent: &Sent) -> Result<(), ServerError> {
        self.ask("/v1/wait", &Wait { places: sent.places() })
    }
}

/// A power of two, so that the number holds steady as a suite grows.
fn parts_for(upload: &Upload, part_bytes: usize) -> usize {
    let mut previous: Option<&TestResult> = None;
    let weights = upload.results.iter().map(|result| {
        let opens_suite = previous.replace(result).is_none_or(|previous| previous.suite != result.suite);
        let labels = || result.suite.len() + result.file.as_ref().map_or(0, |file| file.len());
        wire::weight_of(result) + if opens_suite { labels() } else { 0 }
    });
    weights.sum::<usize>().div_ceil(part_bytes).next_power_of_two()
}

/// A test's name decides its part, so its records stay together and a repeat is split alike.
fn split(upload: &Upload, parts: usize) -> Vec<Vec<&TestResult>> {
    let mut split = vec![Vec::new(); parts];
    for result in &upload.results {
        let hash = hash_parts(&[result.suite.as_bytes(), result.name.as_bytes()]);
        split[(hash % parts as u64) as usize].push(result);
    }
    split.retain(|part| !part.is_empty());
    split
}

fn pack_part(upload: &Upload, results: &[&TestResult]) -> Packed {
    let mut packed = Packed::of_results(upload, results.iter().copied());
    packed.head.whole.get_or_insert_with(|| Totals::of(&upload.results));
    packed
}

#[cfg(test)]
mod tests {
    use flakeline_core::upload::{Attempt, AttemptOutcome};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(64))]

        #[test]
        fn parts_lose_nothing_and_share_no_test(names in prop::collection::vec("[a-d]{1,2}", 1..80)) {
            let attempts = || [Attempt::bare(AttemptOutcome::Passed, 1)].into();
            let result = |name: &String| TestResult { name: name.into(), attempts: attempts(), ..Default::default() };
            let upload = Upload { results: names.iter().map(result).collect(), ..Upload::default() };
            let parts = split(&upload, parts_for(&upload, 100));
            prop_assert_eq!(parts.iter().map(Vec::len).sum::<usize>(), names.len());
            for name in &names {
                prop_assert_eq!(parts.iter().filter(|part| part.iter().any(|it| it.name == name)).count(), 1);
            }
            prop_assert_eq!(pack_part(&upload, &parts[0]).head.whole, Some(Totals::of(&upload.results)));
        }
    }
}
