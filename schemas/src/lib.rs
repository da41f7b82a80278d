//! Flakeline's Avro schemas and ClickHouse migrations.

mod codec;
mod events;

pub use codec::{DecodeError, MAX_EVENT_BYTES};
pub use events::{DeadLetter, Event, decode, encode};
