//! The web pages. They hold no script, and their templates escape every value.

mod charts;
mod forms;
mod overview;
mod quarantine;
mod run;
mod show;
mod sign_in;
mod test;
mod tests;
mod viewer;

use axum::Router;
use axum::http::{HeaderName, HeaderValue, header};
use axum::response::Response;
use axum::routing::{get, post};
use flakeline_runtime::Context;

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub fn router() -> Router<Context> {
    let asset =
        |kind, text| get(([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=600")], text));
    Router::new()
        .route("/", get(overview::page))
        .route("/tests", get(tests::page))
        .route("/tests/{id}", get(test::page))
        .route("/tests/{id}/quarantine", post(forms::decide))
        .route("/tests/{id}/feedback", post(forms::give_feedback))
        .route("/runs/{id}", get(run::page))
        .route("/quarantine", get(quarantine::page))
        .route("/proposals/{id}/review", post(forms::review))
        .route("/sign-in", get(sign_in::page).post(sign_in::with_token))
        .route("/sign-in/link", get(sign_in::with_link))
        .route("/sign-in/provider", get(sign_in::to_provider))
        .route(flakeline_http::oidc::CALLBACK, get(sign_in::from_provider))
        .route("/sign-out", post(sign_in::sign_out))
        .route("/style.css", asset("text/css", include_str!("../../templates/style.css")))
        .route("/icon.svg", asset("image/svg+xml", include_str!("../../templates/icon.svg")))
        .layer(axum::middleware::map_response(guard))
}

async fn guard(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
