//! Flakeline's rules as pure functions. Nothing here does I/O, reads a clock or is async.

pub mod id;
pub mod signature;
pub mod time;
pub mod upload;

/// A string that is cheap to clone and, when short, to create.
pub type Text = smol_str::SmolStr;
