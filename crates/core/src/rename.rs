//! Carries tests across a move. Their stored results are replayed under the new names, so health is earned as
//! it was before, and with rewritten traces, so signatures match what the moved code will throw.

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Text;
use crate::api::SignatureGroup;
use crate::batch::{self, Batch};
use crate::failure::Spread;
use crate::id::{TestId, UploadId, hash_parts};
use crate::lease::Lease;
use crate::signature::Signature;
use crate::test::TestInfo;
use crate::time::Time;
use crate::upload::{Evidence, Upload};
use crate::wire::{Malformed, Packed};

/// Set in the part number of a carried batch, which no upload's own parts reach.
const CARRIED: u32 = 1 << 31;
const MAX_MAPS: usize = 100;
const MAX_PREFIX_BYTES: usize = 1024;

/// The body of `POST /v1/renames`, which answers a [`Progress`]. Send it again with `after` until that is absent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "RenameRequest")]
pub struct Request {
    pub repo: Text,
    pub maps: Vec<Map>,
    #[serde(default)]
    pub dry_run: bool,
    #[serde(default)]
    pub after: Option<(Time, UploadId)>,
    #[serde(default)]
    pub by: Option<Text>,
}

/// Prefixes of `suite::name`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Map {
    pub old: String,
    pub new: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// Where to go on from, while there is more history to carry.
    pub after: Option<(Time, UploadId)>,
    /// In the last answer.
    pub moves: Vec<Move>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Move {
    pub from: TestInfo,
    pub to: TestInfo,
    /// The index of its map.
    map: usize,
}

/// An upload as the store gives it back.
pub struct Stored {
    pub id: UploadId,
    pub upload: Upload,
    /// Measured on the whole upload, of which this may be a few tests.
    pub spreads: HashMap<TestId, Spread>,
}

impl Map {
    fn apply(&self, test: &TestInfo) -> Option<TestInfo> {
        let title = format!("{}::{}", test.suite, test.name);
        // A package may move into itself, and what is there already stays.
        if self.new.starts_with(&self.old) && title.starts_with(&self.new) {
            return None;
        }
        let (suite, name) = match test.suite.strip_prefix(&self.old) {
            Some(rest) => (format!("{}{rest}", self.new), test.name.to_string()),
            None => {
                let title = format!("{}{}", self.new, title.strip_prefix(&self.old)?);
                let (suite, name) = match title.strip_prefix(&format!("{}::", test.suite)) {
                    Some(name) => (test.suite.as_str(), name),
                    None => title
                        .split_at_checked(self.new.rfind("::")?)
                        .map(|(suite, name)| (suite, &name[2..]))?,
                };
                (suite.to_owned(), name.to_owned())
            }
        };
        let id = TestId::of(&test.repo, &suite, &name, test.variant.as_deref());
        let file = test.file.as_deref().map(|file| self.rewrite(file).into());
        (!name.is_empty()).then(|| TestInfo {
            id,
            suite: suite.into(),
            name: name.into(),
            file,
            ..test.clone()
        })
    }

    /// A package is spelled with dots in names, and with slashes in paths.
    fn rewrite(&self, text: &str) -> String {
        let (old_path, new_path) = (self.old.replace('.', "/"), self.new.replace('.', "/"));
        let pieces = text.split(&self.old).map(|piece| piece.replace(&old_path, &new_path));
        pieces.collect::<Vec<_>>().join(&self.new)
    }

    fn rewrite_evidence(&self, evidence: &mut Evidence) {
        for text in
            [&mut evidence.error_type, &mut evidence.message, &mut evidence.trace, &mut evidence.output]
        {
            *text = self.rewrite(text);
        }
    }
}

pub struct Renaming<'a> {
    maps: &'a [Map],
    /// By the old id.
    pub moves: HashMap<TestId, Move>,
}

impl Request {
    pub fn check(&self) -> Result<(), Malformed> {
        let is_fit =
            |prefix: &String| (1..=MAX_PREFIX_BYTES).contains(&prefix.len()) && !prefix.contains('\0');
        let problem = if !(1..=MAX_MAPS).contains(&self.maps.len()) {
            format!("give from 1 to {MAX_MAPS}")
        } else if !self.maps.iter().all(|map| is_fit(&map.old) && is_fit(&map.new) && map.old != map.new) {
            format!("each needs two different prefixes, of 1 to {MAX_PREFIX_BYTES} bytes")
        } else {
            return Ok(());
        };
        Err(Malformed(format!("maps: {problem}")))
    }
}

impl<'a> Renaming<'a> {
    /// The first map that fits a test moves it.
    pub fn new(maps: &'a [Map], tests: Vec<TestInfo>) -> Result<Self, Malformed> {
        let planned = |from: TestInfo| {
            let (map, to) =
                maps.iter().enumerate().find_map(|(index, map)| Some((index, map.apply(&from)?)))?;
            Some((from.id, Move { from, to, map }))
        };
        let moves: HashMap<_, _> = tests.into_iter().filter_map(planned).collect();
        let mut taken: foldhash::HashSet<_> = moves.keys().copied().collect();
        match moves.values().find(|it| !taken.insert(it.to.id)) {
            Some(Move { to, .. }) => {
                Err(Malformed(format!("maps: two tests would be named {to}; move one at a time")))
            }
            None => Ok(Renaming { maps, moves }),
        }
    }

    /// The moved tests' results in this upload, as further parts of it.
    pub fn carry(&self, Stored { id, mut upload, spreads }: Stored) -> Result<Vec<Batch>, Malformed> {
        let (run, mut new_spreads, mut parts) = (upload.run.clone(), HashMap::default(), 0_u64);
        upload.results.retain_mut(|result| {
            let Some(Move { from, to, map }) = self.moves.get(&run.test_id(result)) else { return false };
            (result.suite, result.name, result.file) = (to.suite.clone(), to.name.clone(), to.file.clone());
            let evidence = result.attempts.iter_mut().filter_map(|attempt| attempt.evidence.as_deref_mut());
            evidence.for_each(|evidence| self.maps[*map].rewrite_evidence(evidence));
            new_spreads.extend(spreads.get(&from.id).map(|&spread| (to.id, spread)));
            parts = parts.wrapping_add(to.id.0);
            true
        });
        if upload.results.is_empty() {
            return Ok(Vec::new());
        }
        let mut batches = batch::split(Packed::new(&upload), run.at)?;
        for batch in &mut batches {
            let part = hash_parts(&[&parts.to_le_bytes(), &batch.part.to_le_bytes()]) as u32 | CARRIED;
            (batch.upload, batch.part, batch.carried) = (id, part, true);
            for failure in &mut batch.failures {
                failure.spread = new_spreads.get(&failure.test.id).copied().unwrap_or(failure.spread);
            }
        }
        Ok(batches)
    }

    /// The lease of a moved test, with its expiry, covering what its failures will look like now.
    pub fn translate(&self, moved: &Move, mut lease: Lease, groups: &[SignatureGroup]) -> Lease {
        let pins = lease.pins.iter_mut().map(|pin| &mut pin.signature);
        let lists = [&mut lease.signatures, &mut lease.pending, &mut lease.declined];
        for signature in lists.into_iter().flatten().chain(pins) {
            let Some(group) = groups.iter().find(|group| group.signature == *signature) else { continue };
            let mut evidence = group.evidence.clone();
            self.maps[moved.map].rewrite_evidence(&mut evidence);
            *signature = Signature::of(&evidence, &moved.to.suite).id;
        }
        lease
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(old: &str, new: &str, suite: &str) -> Option<(String, Text)> {
        let file = Some("tests/cart/test_sum.py".into());
        let test = TestInfo { suite: suite.into(), name: "test_a".into(), file, ..TestInfo::default() };
        let test = Map { old: old.into(), new: new.into() }.apply(&test)?;
        Some((test.to_string(), test.file?))
    }

    #[test]
    fn a_prefix_moves_a_package_or_a_single_test() {
        let package = moved("tests.cart", "tests.basket", "tests.cart.test_sum").unwrap();
        assert_eq!(package, ("tests.basket.test_sum::test_a".into(), "tests/basket/test_sum.py".into()));
        assert_eq!(moved("a::b::test_a", "a::b::test_b", "a::b").unwrap().0, "a::b::test_b");
        assert_eq!(moved("a::test_a", "c::d::test_b", "a").unwrap().0, "c::d::test_b");
        assert_eq!(moved("tests.pay", "tests.bill", "tests.cart"), None);
    }

    #[test]
    fn a_package_that_moves_into_itself_moves_once() {
        assert_eq!(moved("tests.", "tests.unit.", "tests.cart").unwrap().0, "tests.unit.cart::test_a");
        assert_eq!(moved("tests.", "tests.unit.", "tests.unit.cart"), None);
    }
}
