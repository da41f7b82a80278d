//! Flakeline's Avro schemas and ClickHouse migrations.
