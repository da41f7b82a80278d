//! Why a request came to nothing.

use std::io::ErrorKind;
use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum ServerError {
    #[error("no answer from {url} ({cause}); check FLAKELINE_URL, or start `flakeline-server all`")]
    Unreachable { url: String, cause: ureq::Error },
    #[error("{reason} (HTTP {status})")]
    Refused { status: u16, reason: String, retry_after: Option<Duration> },
    #[error("{url} does not answer as a Flakeline server does ({cause}); check FLAKELINE_URL")]
    Garbled { url: String, cause: String },
}

impl ServerError {
    pub fn status(&self) -> Option<u16> {
        if let ServerError::Refused { status, .. } = self { Some(*status) } else { None }
    }

    pub fn blames_input(&self) -> bool {
        matches!(self.status(), Some(400 | 422))
    }

    /// Whether nobody listens at the address.
    pub(super) fn is_absent(&self) -> bool {
        match self {
            ServerError::Unreachable { cause: ureq::Error::Io(cause), .. } => {
                cause.kind() == ErrorKind::ConnectionRefused
            }
            ServerError::Unreachable { cause, .. } => {
                matches!(cause, ureq::Error::HostNotFound | ureq::Error::ConnectionFailed)
            }
            _ => false,
        }
    }

    /// Whether the request surely had no effect, and may have one later.
    pub(super) fn was_turned_away(&self) -> bool {
        self.is_absent() || self.status() == Some(429)
    }

    /// Whether the same request may do better later.
    pub(super) fn is_passing(&self) -> bool {
        match self {
            // How a certificate that is not trusted is reported.
            ServerError::Unreachable { cause: ureq::Error::Io(cause), .. } => {
                cause.kind() != ErrorKind::InvalidData
            }
            ServerError::Unreachable { cause, .. } => !matches!(cause, ureq::Error::Rustls(_)),
            ServerError::Refused { status, .. } => matches!(status, 408 | 429 | 500 | 502..=504),
            ServerError::Garbled { .. } => false,
        }
    }
}
