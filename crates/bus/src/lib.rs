//! Flakeline's log, on Kafka or SQLite, and the consume loop that every worker shares.
