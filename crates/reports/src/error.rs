//! Why a file could not be read, and the limits on files.

use std::io;
use std::path::PathBuf;

pub const MAX_FILE_BYTES: u64 = 8 << 30;
/// How deep XML elements may nest. The JSON parser has a limit of its own, 128.
pub const MAX_DEPTH: usize = 256;

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", .file.display())]
pub struct ReadError {
    pub file: PathBuf,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error("the file is empty")]
    Empty,
    #[error("the file is cut off {0}; its runner may have been killed while writing it")]
    Truncated(String),
    #[error("malformed {0}")]
    Malformed(String),
    #[error("not a test report in a known format: {0}")]
    Foreign(String),
    #[error("the file is larger than the limit of {} GiB", MAX_FILE_BYTES >> 30)]
    TooLarge,
    #[error("elements nest deeper than the limit of {MAX_DEPTH}")]
    TooDeep,
    #[error("the file declares XML entities, which are never expanded")]
    Entities,
}
