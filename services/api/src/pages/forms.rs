//! The pages' buttons. Each calls the API's own handler, and then goes back.

use axum::Form;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Redirect};
use flakeline_core::Text;
use flakeline_core::api::{Decision, Feedback, Opinion};
use flakeline_core::id::{EventId, TestId};
use flakeline_core::lease::command::Action;
use flakeline_core::proposal::Review;
use flakeline_http::session::Session;
use flakeline_http::{Caller, Id, JsonBody, Rejection, Result};
use flakeline_runtime::Context;
use serde::Deserialize;

use super::viewer::Page;
use crate::{catalogue, feedback, proposals};

/// The fields of every form. Each sends those that it has.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    form_key: String,
    back: String,
    action: Option<Action>,
    lease_version: Option<u32>,
    owner: Text,
    reason: String,
    opinion: Option<Opinion>,
    event: Option<EventId>,
    accept: bool,
}

impl Fields {
    async fn caller(&self, context: &Context, headers: &HeaderMap) -> Result<Caller> {
        refuse_other_sites(headers)?;
        let session = Session::of(context, headers).filter(|session| session.made_form(&self.form_key));
        let stale = || {
            Rejection::new(StatusCode::FORBIDDEN, "this form is not from your session; load its page again")
        };
        session.ok_or_else(stale)?.caller(context).await
    }

    fn owner(&self) -> Option<Text> {
        Some(self.owner.clone()).filter(|owner| !owner.is_empty())
    }

    fn go_back(&self) -> Page {
        Ok(Redirect::to(own_path(&self.back)).into_response())
    }
}

pub fn refuse_other_sites(headers: &HeaderMap) -> Result<()> {
    match headers.get("sec-fetch-site") {
        Some(site) if site != "same-origin" => {
            Err(Rejection::new(StatusCode::FORBIDDEN, "this form came from another site"))
        }
        _ => Ok(()),
    }
}

/// Browsers read `//host` and `/\host` as another site.
pub fn own_path(path: &str) -> &str {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && path.starts_with('/') && !path.starts_with("//") { path } else { "/" }
}

pub async fn decide(
    State(context): State<Context>,
    id: Id<TestId>,
    headers: HeaderMap,
    Form(form): Form<Fields>,
) -> Page {
    let caller = form.caller(&context, &headers).await?;
    let action = form.action.ok_or_else(|| Rejection::bad_request("action: expected one"))?;
    let (owner, reason, lease_version) = (form.owner(), Some(form.reason.clone()), form.lease_version);
    let decision = Decision { owner, reason, lease_version, ..Decision::new(action) };
    _ = catalogue::decide(State(context), caller, id, JsonBody(decision)).await?;
    form.go_back()
}

pub async fn give_feedback(
    State(context): State<Context>,
    id: Id<TestId>,
    headers: HeaderMap,
    Form(form): Form<Fields>,
) -> Page {
    let caller = form.caller(&context, &headers).await?;
    let opinion = form.opinion.ok_or_else(|| Rejection::bad_request("opinion: expected one"))?;
    let given = Feedback { opinion, event: form.event, label: None, note: None, by: None };
    _ = feedback::give(State(context), caller, id, JsonBody(given)).await?;
    form.go_back()
}

pub async fn review(
    State(context): State<Context>,
    id: Id<EventId>,
    headers: HeaderMap,
    Form(form): Form<Fields>,
) -> Page {
    let caller = form.caller(&context, &headers).await?;
    let review = Review { accept: form.accept, note: None, owner: form.owner(), by: None };
    _ = proposals::review(State(context), caller, id, JsonBody(review)).await?;
    form.go_back()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_redirect_stays_on_this_site() {
        assert_eq!(super::own_path("/tests?repo=a%2Fb#x"), "/tests?repo=a%2Fb#x");
        for path in ["", "https://example.com", "//example.com", "/\\example.com", "/\t/example.com"] {
            assert_eq!(super::own_path(path), "/", "{path}");
        }
    }
}
