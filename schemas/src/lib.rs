//! Flakeline's Avro schemas and ClickHouse migrations.

mod codec;
mod events;
mod migrations;

pub use codec::{DecodeError, MAX_EVENT_BYTES};
pub use events::{DeadLetter, Event, decode, encode};
pub use migrations::{MIGRATIONS, Migration};
