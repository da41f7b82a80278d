//! Which tests a batch holds, in their order. Names are nine tenths of an upload and seldom change, so they
//! travel compressed, and a process unpacks only the lineups that are new to it.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::Text;
use crate::batch::chain;
use crate::id::shard_of;
use crate::suite::Suite;
use crate::wire::Malformed;

/// With its run, a batch of this size stays under the log's 8 MiB.
pub const MAX_BYTES: usize = 5 << 20;
/// A cache that holds more than this, about a million tests, starts again.
const MAX_CACHED_BYTES: usize = 160 << 20;

/// Suites of one shard, in postcard's encoding, compressed with zstd.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Lineup(#[serde(with = "serde_bytes")] Vec<u8>);

/// A lineup that has been unpacked and checked.
pub struct Opened {
    pub suites: Vec<Suite>,
    /// For each suite, a hash of which tests it holds. Owners and files are left out: they come from the
    /// checkout, and the report is the same without them.
    pub hashes: Vec<u64>,
    pub shard: u8,
    pub cases: usize,
    /// About how many bytes it holds.
    pub weight: usize,
}

#[derive(Default)]
struct Cache {
    opened: HashMap<Lineup, Arc<Opened>>,
    weight: usize,
}

impl Lineup {
    pub fn of(suites: &[Suite], compressor: &mut zstd::bulk::Compressor<'_>) -> Lineup {
        let encoded = postcard::to_vec(suites).expect("a vector grows as needed");
        let mut compressed = compressor.compress(&encoded).expect("there is room for the worst case");
        compressed.shrink_to_fit();
        Lineup(compressed)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn open(&self) -> Result<Arc<Opened>, Malformed> {
        static CACHE: LazyLock<Mutex<Cache>> = LazyLock::new(Mutex::default);
        let cache = || CACHE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(opened) = cache().opened.get(self) {
            return Ok(opened.clone());
        }
        let opened = Arc::new(self.unpack()?);
        let mut cache = cache();
        let forgotten = (cache.weight > MAX_CACHED_BYTES).then(|| std::mem::take(&mut *cache));
        cache.weight += self.0.len() + opened.weight;
        cache.opened.insert(self.clone(), opened.clone());
        // In this order, so that nobody waits while memory is freed.
        drop((cache, forgotten));
        Ok(opened)
    }

    fn unpack(&self) -> Result<Opened, Malformed> {
        let size = zstd::zstd_safe::get_frame_content_size(&self.0).ok().flatten().ok_or_else(damaged)?;
        if size > MAX_BYTES as u64 {
            return Err(too_large());
        }
        let encoded = zstd::bulk::decompress(&self.0, size as usize).map_err(|_| damaged())?;
        let suites: Vec<Suite> = postcard::from_bytes(&encoded).map_err(|_| damaged())?;
        let shard = suites.first().map_or(0, |suite| shard_of(&suite.suite));
        let (mut hashes, mut cases, mut weight) = (Vec::new(), 0, 256 + encoded.len());
        for suite in &suites {
            if !suite.is_whole() || shard_of(&suite.suite) != shard {
                return Err(damaged());
            }
            if suite.names.starts_with('\0') || suite.names.contains("\0\0") {
                return Err(Malformed(format!(
                    "results[].name: must not be empty (in suite {:?})",
                    suite.suite
                )));
            }
            let texts = [suite.suite.as_str(), suite.variant.as_deref().unwrap_or(""), &suite.names];
            hashes.push(chain(0, texts.map(str::as_bytes)));
            cases += suite.lines.len();
            weight += size_of::<Suite>() + suite.tags.len() * size_of::<Text>() + suite.lines.len() * 4;
        }
        Ok(Opened { suites, hashes, shard, cases, weight })
    }
}

pub(crate) fn damaged() -> Malformed {
    Malformed("results: the columns of a section disagree".into())
}

pub(crate) fn too_large() -> Malformed {
    Malformed(format!("results: one result is too large for a message of {} MiB", MAX_BYTES >> 20))
}
