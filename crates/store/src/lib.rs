//! Flakeline's ClickHouse queries, and the launcher of the embedded engine.
