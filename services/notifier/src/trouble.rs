//! Why a delivery failed, which decides what happens next.

use std::error::Error;
use std::time::Duration;

use flakeline_core::time::HOUR;
use reqwest::Response;

#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    #[error("rate limited for {} s", .0.as_secs())]
    Limited(Duration),
    /// An outage. The request may have been carried out all the same.
    #[error("{0}")]
    Unavailable(String),
    #[error("the credentials were refused ({0}); they may have been revoked")]
    Unauthorized(String),
    /// A channel, repository or permission is missing, until someone puts that right.
    #[error("{0}")]
    Misconfigured(String),
    /// The destination objects to this one request.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Store(#[from] flakeline_store::Error),
    #[error("this replica no longer delivers here")]
    Stopped,
}

impl Trouble {
    pub fn label(&self) -> &'static str {
        match self {
            Trouble::Limited(_) => "rate_limited",
            Trouble::Unavailable(_) | Trouble::Stopped => "unavailable",
            Trouble::Unauthorized(_) => "unauthorized",
            Trouble::Misconfigured(_) => "misconfigured",
            Trouble::Refused(_) => "refused",
            Trouble::Store(_) => "store",
        }
    }

    /// Whether the request is known not to have been carried out.
    pub fn is_certain(&self) -> bool {
        !matches!(self, Trouble::Unavailable(_) | Trouble::Store(_))
    }

    pub fn limited_for(seconds: u64) -> Trouble {
        Trouble::Limited(Duration::from_secs(seconds.max(1)).min(HOUR))
    }

    /// For as long as `Retry-After` says, or else a minute.
    pub fn limited_by(response: &Response) -> Trouble {
        Trouble::limited_for(number_in(response, "retry-after").unwrap_or(60))
    }
}

pub fn number_in(response: &Response, header: &str) -> Option<u64> {
    response.headers().get(header)?.to_str().ok()?.parse().ok()
}

/// Leaves out the URL, which for a webhook is a secret.
impl From<reqwest::Error> for Trouble {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
        Trouble::Unavailable(root.map_or_else(|| error.to_string(), |root| format!("{error}: {root}")))
    }
}
