//! The events on the log, each with its schemas.

use std::sync::LazyLock;

use flakeline_core::event::{Body, Findings, Input, TriageEvent};
use serde::{Deserialize, Serialize};

use crate::codec::{Codec, DecodeError};

/// Implemented here rather than generically, so that the codecs are compiled once.
pub trait Event: Sized + Send + Sync + 'static {
    fn encode(&self) -> Vec<u8>;
    fn decode(bytes: &[u8]) -> Result<Self, DecodeError>;
}

pub fn encode<E: Event>(event: &E) -> Vec<u8> {
    event.encode()
}

pub fn decode<E: Event>(bytes: &[u8]) -> Result<E, DecodeError> {
    E::decode(bytes)
}

/// On the dead-letter topic: a message that a worker could not use, kept whole for a replay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeadLetter {
    pub topic: String,
    pub partition: u32,
    pub offset: i64,
    /// The consumer group that gave up on it.
    pub group: String,
    pub reason: String,
    #[serde(with = "serde_bytes")]
    pub payload: Vec<u8>,
}

/// Takes the event's schema files, newest first, and a guess at its encoded size.
macro_rules! event {
    ($event:ty, [$($file:literal),+], $size_hint:expr) => {
        const _: () = {
            static CODEC: LazyLock<Codec> =
                LazyLock::new(|| Codec::new(&[$(include_str!(concat!("../avro/", $file))),+]));

            impl Event for $event {
                fn encode(&self) -> Vec<u8> {
                    let size_hint: fn(&Self) -> usize = $size_hint;
                    CODEC.encode(self, size_hint(self))
                }

                fn decode(bytes: &[u8]) -> Result<Self, DecodeError> {
                    CODEC.decode(bytes)
                }
            }
        };
    };
}

event!(Input, ["input.avsc"], |input| match &input.body {
    Body::Batch(batch) => 512 + batch.section.weight() + 4096 * batch.failures.len(),
    _ => 512,
});
event!(Findings, ["findings.avsc"], |findings| 2048 * findings.findings.len());
event!(TriageEvent, ["triage_event.avsc"], |_| 2048);
event!(DeadLetter, ["dead_letter.avsc"], |letter| 512 + letter.payload.len());
