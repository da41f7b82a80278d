use std::error::Error as _;

use clickhouse::error::Error as ClientError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// One line each. The password travels in a header, which no message quotes.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("ClickHouse does not answer: {0}")]
    Unreachable(String),
    #[error("ClickHouse refused the user or password; check clickhouse.user and clickhouse.password")]
    Credentials,
    #[error("ClickHouse: {0}")]
    Query(String),
    #[error("bad configuration: {0}")]
    Settings(String),
    #[error("the database was migrated by a newer Flakeline (to {0}); run that version or a later one")]
    Newer(String),
}

/// UNKNOWN_USER, WRONG_PASSWORD, REQUIRED_PASSWORD and AUTHENTICATION_FAILED.
const REFUSED_CREDENTIALS: [&str; 4] = ["Code: 192.", "Code: 193.", "Code: 194.", "Code: 516."];

impl From<ClientError> for Error {
    fn from(error: ClientError) -> Self {
        match &error {
            ClientError::Network(_) | ClientError::TimedOut => {
                let root = std::iter::successors(error.source(), |&cause| cause.source()).last();
                Error::Unreachable(root.map_or_else(|| error.to_string(), ToString::to_string))
            }
            ClientError::BadResponse(text)
                if REFUSED_CREDENTIALS.iter().any(|code| text.starts_with(code)) =>
            {
                Error::Credentials
            }
            _ => Error::Query(error.to_string().split_whitespace().collect::<Vec<_>>().join(" ")),
        }
    }
}
