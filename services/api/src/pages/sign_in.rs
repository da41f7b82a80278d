//! Trades a token, a link or an identity provider's word for a session cookie.

use askama::Template;
use axum::Form;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Redirect};
use flakeline_http::session::Session;
use flakeline_http::{Params, oidc};
use flakeline_runtime::Context;
use serde::Deserialize;

use super::forms::{own_path, refuse_other_sites};
use super::viewer::{Page, render};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn<'a> {
    next: &'a str,
    problem: &'a str,
    has_provider: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Given {
    token: String,
    code: String,
    next: String,
}

pub fn form(context: &Context, next: &str, problem: &str) -> Page {
    render(&SignIn { next, problem, has_provider: context.settings.auth.oidc.is_some() })
}

fn enter(context: &Context, session: flakeline_http::Result<Session>, next: &str) -> Page {
    Ok(match session {
        Ok(session) => {
            ([(header::SET_COOKIE, session.begin(context))], Redirect::to(own_path(next))).into_response()
        }
        Err(refusal) => (refusal.status, form(context, next, &refusal.message)).into_response(),
    })
}

pub async fn page(State(context): State<Context>, Params(given): Params<Given>) -> Page {
    form(&context, &given.next, "")
}

pub async fn with_token(
    State(context): State<Context>,
    headers: HeaderMap,
    Form(given): Form<Given>,
) -> Page {
    refuse_other_sites(&headers)?;
    enter(&context, Session::for_token(&context, given.token.trim()).await, &given.next)
}

pub async fn with_link(State(context): State<Context>, Params(given): Params<Given>) -> Page {
    enter(&context, Session::for_link(&context, &given.code), &given.next)
}

pub async fn to_provider(State(context): State<Context>, Params(given): Params<Given>) -> Page {
    let (url, cookie) = oidc::begin(&context, own_path(&given.next).to_owned()).await?;
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&url)).into_response())
}

pub async fn from_provider(
    State(context): State<Context>,
    headers: HeaderMap,
    Params(answer): Params<oidc::Answer>,
) -> Page {
    match oidc::finish(&context, &headers, &answer).await {
        Ok((session, next)) => enter(&context, Ok(session), &next),
        Err(refusal) => enter(&context, Err(refusal), "/"),
    }
}

pub async fn sign_out(State(context): State<Context>, headers: HeaderMap) -> Page {
    refuse_other_sites(&headers)?;
    Ok(([(header::SET_COOKIE, Session::end(&context))], Redirect::to("/sign-in")).into_response())
}
