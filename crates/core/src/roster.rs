//! Which tests a batch holds. Most batches repeat an earlier one's, so names are hashed only when they change.

use std::sync::Arc;

use foldhash::HashMap;

use crate::batch::{Batch, chain};
use crate::id::{RosterId, TestId};
use crate::origin::Place;
use crate::test::TestInfo;

/// A cache that holds more tests than this starts again.
const MAX_CACHED_TESTS: usize = 400_000;

/// A set of tests.
#[derive(Debug, Default, PartialEq)]
pub struct Roster {
    /// Zero for the empty set.
    pub id: RosterId,
    /// Sorted.
    pub tests: Vec<TestId>,
}

impl Roster {
    pub fn new(mut tests: Vec<TestId>) -> Roster {
        tests.sort_unstable();
        tests.dedup();
        let id = tests.iter().fold(0, |hash, test| chain(hash, [test.0.to_le_bytes().as_slice()]));
        Roster { id: RosterId(id), tests }
    }

    pub fn contains(&self, test: TestId) -> bool {
        self.tests.binary_search(&test).is_ok()
    }
}

/// The tests of a batch.
#[derive(Debug)]
pub struct Listing {
    pub executed: Arc<Roster>,
    /// Skipped, or replayed from a cache.
    pub idle: Roster,
    /// For each case of the batch, its index in `executed`; past its end for an idle one.
    slots: Vec<u32>,
}

impl Listing {
    /// Milliseconds for each executed test, in the roster's order.
    pub fn durations(&self, batch: &Batch) -> Vec<u32> {
        let mut durations = vec![0u32; self.executed.tests.len()];
        for (duration, &slot) in batch.section.durations_ms().zip(&self.slots) {
            if let Some(total) = durations.get_mut(slot as usize) {
                *total = total.saturating_add(duration);
            }
        }
        durations
    }
}

/// A batch's listing, and what in it is news.
pub struct Listed {
    pub listing: Arc<Listing>,
    /// Whether the rosters may not be stored yet.
    pub fresh: bool,
    /// Tests that are new, or whose file, line, owner or tags changed on trunk.
    pub changed: Vec<TestInfo>,
}

/// The listings and tests of one shard that have been seen already.
#[derive(Default)]
pub struct Catalogue {
    listings: HashMap<u64, Arc<Listing>>,
    listed_tests: usize,
    /// A hash of each test's details on trunk; zero for one seen only on changes, which may not rewrite them.
    details: HashMap<TestId, u64>,
}

impl Catalogue {
    pub fn list(&mut self, batch: &Batch, place: Place) -> Listed {
        let on_trunk = place == Place::Trunk;
        let key = listing_key(batch, on_trunk);
        if let Some(listing) = self.listings.get(&key) {
            return Listed { listing: listing.clone(), fresh: false, changed: Vec::new() };
        }
        if self.details.len() > MAX_CACHED_TESTS {
            self.details = HashMap::default();
        }
        let (mut cases, mut changed, mut rewritten) =
            (Vec::with_capacity(batch.results()), Vec::new(), false);
        for (suite, span) in batch.lineup().spans() {
            let variant = batch.run.variant_of(suite.variant.as_deref());
            let shared = suite.file.iter().chain(&suite.owner).chain(&suite.tags);
            let shared = chain(1, shared.map(|text| text.as_bytes()));
            for (case, code) in suite.cases().zip(batch.section.codes_in(span)) {
                let test = TestId::of(&batch.run.repo, &suite.suite, case.name, variant.as_deref());
                let details = if on_trunk { shared.wrapping_add(case.line.unwrap_or(0).into()) } else { 0 };
                let known = self.details.get(&test).copied();
                if known.is_none_or(|known| on_trunk && known != details) {
                    rewritten |= known.is_some_and(|known| known != 0);
                    self.details.insert(test, details);
                    changed.push(suite.info(&batch.run, &case));
                }
                cases.push((test, code.is_execution()));
            }
        }
        // A cached listing vouches that its details are the stored ones, which a rewrite makes untrue.
        if rewritten || self.listed_tests > MAX_CACHED_TESTS {
            (self.listings, self.listed_tests) = Default::default();
        }
        let listing = Arc::new(listing_of(&cases));
        self.listed_tests += cases.len() + 16;
        self.listings.insert(key, listing.clone());
        Listed { listing, fresh: true, changed }
    }

    pub fn forget(&mut self, test: TestId) {
        self.details.remove(&test);
        (self.listings, self.listed_tests) = Default::default();
    }

    /// About how many bytes it holds.
    pub fn weight(&self) -> usize {
        self.listed_tests * 12 + self.details.capacity() * 17
    }
}

fn listing_key(batch: &Batch, on_trunk: bool) -> u64 {
    let variant = batch.run.variant.iter().map(|variant| variant.as_bytes());
    let key = chain(on_trunk.into(), variant.chain([batch.section.lineup.as_bytes()]));
    let idle = batch.section.codes().enumerate().filter(|(_, code)| !code.is_execution());
    idle.fold(key, |key, (index, _)| chain(key, [index.to_le_bytes().as_slice()]))
}

fn listing_of(cases: &[(TestId, bool)]) -> Listing {
    let roster_of = |ran| Roster::new(cases.iter().filter(|case| case.1 == ran).map(|case| case.0).collect());
    let executed = roster_of(true);
    let slot = |&(test, ran): &(TestId, bool)| {
        executed.tests.binary_search(&test).ok().filter(|_| ran).map_or(u32::MAX, |slot| slot as u32)
    };
    Listing { slots: cases.iter().map(slot).collect(), idle: roster_of(false), executed: Arc::new(executed) }
}
