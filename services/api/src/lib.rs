//! The api: the gate, queries, people's commands and the web pages. The shapes are in [`flakeline_core::api`].

mod catalogue;
mod export;
mod feedback;
mod gate;
mod incidents;
mod openapi;
mod pages;
mod proposals;
mod repair;
mod routes;
mod tokens;

use axum::Router;
use flakeline_runtime::Context;

pub use crate::proposals::watch_acceptance;

pub fn router(context: Context) -> Router {
    routes::all().into_router().merge(pages::router()).with_state(context)
}
