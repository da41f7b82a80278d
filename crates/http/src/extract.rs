//! A request's parts, refused in the API's own form when they are wrong.

use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::request::Parts;
use flakeline_core::wire;
use serde::de::DeserializeOwned;

use crate::{Rejection, Result, with_body};

/// A body in JSON, of at most `LIMIT` bytes, whatever its `Content-Type` says.
pub struct JsonBody<T, const LIMIT: usize = { 1 << 20 }>(pub T);

impl<S: Sync, T: DeserializeOwned + Send + 'static, const LIMIT: usize> FromRequest<S>
    for JsonBody<T, LIMIT>
{
    type Rejection = Rejection;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        with_body(request, LIMIT, |body| Ok(JsonBody(wire::from_json(body)?))).await
    }
}

/// The query string.
pub struct Params<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query =
            Query::try_from_uri(&parts.uri).map_err(|error| Rejection::bad_request(error.body_text()))?;
        Ok(Params(query.0))
    }
}

/// The id in a route's path.
pub struct Id<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Id<T> {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|path| Id(path.0)).map_err(|error| Rejection::not_found(error.body_text()))
    }
}
