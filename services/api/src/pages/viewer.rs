//! Who is looking at a page, the frame around it, and what is shown in its place when it is refused.

use askama::Template;
use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Response};
use flakeline_core::Text;
use flakeline_core::access::Role;
use flakeline_core::time::Time;
use flakeline_http::session::Session;
use flakeline_http::{Caller, Rejection};
use flakeline_runtime::Context;
use serde::Deserialize;

use super::sign_in;
use crate::catalogue::readable_repos;

pub type Page = Result<Response, Refused>;

pub fn render(template: &impl Template) -> Page {
    let html = template.render().map_err(|error| Rejection::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(Html(html).into_response())
}

pub struct Refused(Rejection);

impl<E: Into<Rejection>> From<E> for Refused {
    fn from(error: E) -> Self {
        Refused(error.into())
    }
}

#[derive(Template)]
#[template(path = "refused.html")]
struct Refusal<'a> {
    title: &'a str,
    message: &'a str,
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let Rejection { status, message } = self.0;
        let page = Refusal { title: status.canonical_reason().unwrap_or("Refused"), message: &message };
        (status, Html(page.render().unwrap_or_default())).into_response()
    }
}

pub struct Viewer {
    pub context: Context,
    pub caller: Caller,
    /// Empty for a caller with a token, who is shown no forms.
    form_key: String,
    here: String,
}

impl FromRequestParts<Context> for Viewer {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, context: &Context) -> Result<Self, Response> {
        let here = parts.uri.path_and_query().map_or("/", |it| it.as_str()).to_owned();
        let caller =
            Caller::from_request_parts(parts, context).await.map_err(|refusal| match refusal.status {
                StatusCode::UNAUTHORIZED => {
                    (refusal.status, sign_in::form(context, &here, "")).into_response()
                }
                _ => Refused(refusal).into_response(),
            })?;
        let form_key = Session::of(context, &parts.headers).map(|it| it.form_key).unwrap_or_default();
        Ok(Viewer { context: context.clone(), caller, form_key, here })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct InRepo {
    pub repo: Text,
}

/// What every page shows.
pub struct Frame {
    section: &'static str,
    /// Empty when there are none.
    pub repo: Text,
    pub repos: Vec<Text>,
    pub name: Text,
    pub may_decide: bool,
    pub form_key: String,
    pub here: String,
    pub now: Time,
}

impl Frame {
    pub fn is_in(&self, section: &str) -> bool {
        self.section == section
    }
}

impl Viewer {
    /// With no repository named, the first that the viewer may read.
    pub async fn frame(&self, section: &'static str, repo: &str) -> Result<Frame, Refused> {
        let repos = readable_repos(&self.context, &self.caller).await?;
        if !repo.is_empty() && !repos.iter().any(|it| it == repo) {
            return Err(Rejection::not_found(format!("no tests of {repo} are here for you to read")).into());
        }
        Ok(Frame {
            section,
            repo: if repo.is_empty() { repos.first().cloned().unwrap_or_default() } else { repo.into() },
            repos,
            name: self.caller.0.name.clone(),
            may_decide: self.caller.0.role.includes(Role::Operate) && !self.form_key.is_empty(),
            form_key: self.form_key.clone(),
            here: self.here.clone(),
            now: self.context.clock.now(),
        })
    }
}
