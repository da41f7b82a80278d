//! One binary, so that the tests share a build and their servers. A module for each subject.

mod client;
mod access;
mod embedded_clickhouse;
mod log;
mod migrations;
mod notifications;
mod runners;
mod deploy;
mod embedded_clickhouse;
mod log;
mod migrations;
mod spine;
mod startup;
