//! One binary, so that the tests share a build and their servers. A module for each subject.

mod access;
mod agents;
mod ci;
mod client;
mod dashboards;
mod deploy;
mod embedded_clickhouse;
mod faults;
mod leases;
mod log;
mod manual;
mod migrations;
mod notifications;
mod pages;
mod repair;
mod replay;
mod retries;
mod runners;
mod spine;
mod startup;
mod storage;
