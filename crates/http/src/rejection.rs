//! Every answer that is not a success.

use std::sync::LazyLock;

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use flakeline_bus::PublishError;
use flakeline_core::api::Problem;
use flakeline_core::wire::Malformed;
use prometheus::{IntCounterVec, register_int_counter_vec};

static REFUSALS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("flakeline_http_refusals_total", "Requests that were refused", &["status"])
        .expect("a valid metric")
});

pub type Result<T> = std::result::Result<T, Rejection>;

#[derive(Debug)]
pub struct Rejection {
    pub status: StatusCode,
    pub message: String,
}

impl Rejection {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Rejection { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Rejection::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Rejection::new(StatusCode::NOT_FOUND, message)
    }

    /// The caller should try again.
    pub fn unavailable(message: impl ToString) -> Self {
        Rejection::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        REFUSALS.with_label_values(&[self.status.as_str()]).inc();
        let mut response = (self.status, Json(Problem { error: self.message })).into_response();
        let (name, value) = match self.status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

impl From<Malformed> for Rejection {
    fn from(malformed: Malformed) -> Self {
        Rejection::bad_request(malformed)
    }
}

/// What ClickHouse said is for the operator: it may quote another repository's data.
impl From<flakeline_store::Error> for Rejection {
    fn from(error: flakeline_store::Error) -> Self {
        tracing::warn!("a request failed: {error}");
        Rejection::unavailable("ClickHouse did not answer; the server's log says why")
    }
}

impl From<flakeline_actions::Error> for Rejection {
    fn from(error: flakeline_actions::Error) -> Self {
        use flakeline_actions::Error;
        let status = match error {
            Error::Store(error) => return error.into(),
            Error::Malformed(_) => StatusCode::BAD_REQUEST,
            Error::Refused(_) => StatusCode::CONFLICT,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::Behind => StatusCode::GATEWAY_TIMEOUT,
            Error::Log(PublishError::TooLarge(_)) => StatusCode::PAYLOAD_TOO_LARGE,
            Error::Log(PublishError::Full | PublishError::Unavailable(_)) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Rejection::new(status, error)
    }
}
