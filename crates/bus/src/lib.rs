//! Flakeline's log, on Kafka or SQLite, and the consume loop that every worker shares.

mod consume;
pub mod dead_letters;
mod embedded;
mod kafka;
mod log;
mod metrics;
mod worker;

pub use consume::consume;
pub use embedded::EmbeddedLog;
pub use kafka::{KafkaLog, KafkaOptions};
pub use log::{Log, Message, PARTITIONS, Polled, PublishError, Record, Subscription, Topic};
pub use worker::{Delivery, Pulse, Unusable, Worker};
