//! Flakeline's rules as pure functions. Nothing here does I/O, reads a clock or is async.

pub mod access;
pub mod api;
pub mod backtest;
pub mod batch;
pub mod browser;
pub mod bundle;
pub mod event;
pub mod failure;
mod findings;
pub mod gate;
pub mod health;
pub mod id;
pub mod issue;
pub mod job_run;
pub mod lease;
pub mod ledger;
pub mod lineup;
pub mod markdown;
pub mod model;
pub mod names;
pub mod origin;
pub mod policy;
pub mod proof;
pub mod proposal;
pub mod recent;
pub mod rename;
pub mod retry;
pub mod roster;
pub mod secrets;
pub mod section;
pub mod selector;
pub mod shard;
pub mod signature;
pub mod suite;
pub mod test;
pub mod time;
pub mod transition;
pub mod triage;
pub mod upload;
pub mod verify;
pub mod watermark;
pub mod wire;
pub mod words;

/// A string that is cheap to clone and, when short, to create.
pub type Text = smol_str::SmolStr;
