//! One contract, which the embedded log and Kafka both keep, and then what is particular to each.

mod contract;
mod embedded;
mod kafka;
mod probe;
