//! Identifiers. Each is a hash of content, so a replay derives the same ones. They are stored: never change one.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

/// How many logical shards a repository's tests fall into, which is also how many partitions are used.
pub const SHARDS: u32 = 16;

/// XXH3-64 of the parts, with a zero byte between neighbours.
pub fn hash_parts(parts: &[&[u8]]) -> u64 {
    let mut joined = SmallVec::<u8, 256>::new();
    for (index, part) in parts.iter().enumerate() {
        if index > 0 {
            joined.push(0);
        }
        joined.extend_from_slice_copy(part);
    }
    xxh3_64(&joined)
}

/// A suite stays in one shard, so that a small upload makes few messages.
pub fn shard_of(suite: &str) -> u8 {
    (xxh3_64(suite.as_bytes()) % u64::from(SHARDS)) as u8
}

/// The one partition that carries everything about a shard. Partitions past [`SHARDS`] stay unused.
pub fn partition_of(repo: &str, shard: u8) -> u32 {
    ((xxh3_64(repo.as_bytes()) % u64::from(SHARDS)) as u32 + u32::from(shard)) % SHARDS
}

#[derive(Debug, thiserror::Error)]
#[error("an id is 16 hexadecimal digits")]
pub struct NotAnId;

macro_rules! hash_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:016x}", self.0)
            }
        }

        crate::names::text_schema!($name, "pattern": "^[0-9a-f]{16}$");

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = NotAnId;

            fn from_str(text: &str) -> Result<Self, NotAnId> {
                let well_formed = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
                u64::from_str_radix(text, 16).ok().filter(|_| well_formed).map(Self).ok_or(NotAnId)
            }
        }

        /// Hexadecimal in JSON, where 64-bit numbers lose digits; the number itself in Avro and ClickHouse.
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                if serializer.is_human_readable() {
                    serializer.collect_str(self)
                } else {
                    serializer.serialize_u64(self.0)
                }
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                if deserializer.is_human_readable() {
                    crate::Text::deserialize(deserializer)?.parse().map_err(de::Error::custom)
                } else {
                    u64::deserialize(deserializer).map(Self)
                }
            }
        }
    };
}

hash_id!(
    /// A test: repository, suite, name and variant.
    TestId
);
hash_id!(
    /// One job of one run attempt. A test's records under one of these merge into one execution.
    JobRunId
);
hash_id!(
    /// An upload: its job run and its content, never its time.
    UploadId
);
hash_id!(
    /// A set of tests. Most uploads of a job repeat the one before, so it is stored once.
    RosterId
);
hash_id!(
    /// A way of failing.
    SignatureId
);
hash_id!(
    /// A transition, finding or triage event.
    EventId
);

impl TestId {
    pub fn of(repo: &str, suite: &str, name: &str, variant: Option<&str>) -> Self {
        Self(hash_parts(&[repo, suite, name, variant.unwrap_or_default()].map(str::as_bytes)))
    }
}
