//! One binary, so that the tests share a build and their servers. A module for each subject.

mod access;
mod ci;
mod client;
mod deploy;
mod embedded_clickhouse;
mod leases;
mod log;
mod migrations;
mod notifications;
mod runners;
mod spine;
mod startup;
