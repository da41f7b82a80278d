//! What services do on someone's behalf: put an upload or a command on the log, and wait for its effect.

mod decide;
mod publish;
mod rename;
mod summary;

use flakeline_bus::PublishError;
use flakeline_core::lease::command::Refusal;
use flakeline_core::wire::Malformed;

pub use crate::decide::{carry_out, decide};
pub use crate::publish::{Parcel, await_classified, await_scored, is_scored, publish_commands};
pub use crate::rename::rename;
pub use crate::summary::{summaries, summary};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{0}")]
    NotFound(String),
    #[error("it is on the log, but the scorers have not reached it; it takes effect when they do")]
    Behind,
    #[error(transparent)]
    Log(#[from] PublishError),
    #[error(transparent)]
    Store(#[from] flakeline_store::Error),
}

pub type Result<T> = std::result::Result<T, Error>;
