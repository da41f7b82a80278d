//! Who is calling. A route that takes a [`Caller`] answers 401 to anyone unknown, before it reads the body.

mod issuer;
mod limit;
pub mod oidc;
pub mod session;
pub mod tokens;
mod workflow;

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use flakeline_core::Text;
use flakeline_core::access::{Grant, Role};
use flakeline_core::id::TestId;
use flakeline_core::test::TestInfo;
use flakeline_core::upload::Run;
use flakeline_runtime::Context;
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;

use self::limit::{Limits, Turn};
use self::session::Session;
use self::workflow::Workflow;
use crate::{Rejection, Result};

/// The request counts against its token's limit until this is dropped.
#[derive(Clone)]
pub struct Caller(pub Grant, Arc<Standing>);

struct Standing {
    workflow: Option<Workflow>,
    _turn: Turn,
}

impl FromRequestParts<Context> for Caller {
    type Rejection = Rejection;

    /// A browser sends its cookie whoever asks it to, so a session is good only for reading.
    async fn from_request_parts(parts: &mut Parts, context: &Context) -> Result<Self> {
        if let Some(token) = bearer(&parts.headers) {
            return Caller::with_token(context, token).await;
        }
        match parts.method.is_safe().then(|| Session::of(context, &parts.headers)).flatten() {
            Some(session) => session.caller(context).await,
            None => Err(unauthorized(
                "a token is needed: set FLAKELINE_TOKEN, or send Authorization: Bearer TOKEN",
            )),
        }
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

fn is_admin_token(context: &Context, token: &str) -> bool {
    let admin = context.admin_token().map(ExposeSecret::expose_secret);
    admin.is_some_and(|admin| admin.as_bytes().ct_eq(token.as_bytes()).into())
}

fn admin(role: Role) -> Grant {
    Grant { name: Text::new_static(tokens::ADMIN), role, repos: None }
}

impl Caller {
    pub async fn with_token(context: &Context, token: &str) -> Result<Caller> {
        if is_admin_token(context, token) {
            Caller::admit(context, admin(Role::Admin), None)
        } else if issuer::is_jwt(token) {
            let workflow = Workflow::verify(context, token).await?;
            Caller::admit(context, workflow.grant(), Some(workflow))
        } else {
            Caller::admit(context, tokens::grant_of(context, &tokens::hash_of(token)?).await?, None)
        }
    }

    fn admit(context: &Context, grant: Grant, workflow: Option<Workflow>) -> Result<Caller> {
        let turn = context.shared::<Limits>().admit(&grant.name, &context.settings.auth)?;
        Ok(Caller(grant, Arc::new(Standing { workflow, _turn: turn })))
    }

    /// Checks that the caller may report on this run, and makes the run agree with what is proven of the caller.
    /// Every route that is told of a run calls this before it reads the run.
    pub fn vouch(&self, context: &Context, run: &mut Run) -> Result<()> {
        self.require_in(Role::Upload, Some(&run.repo))?;
        if let Some(workflow) = &self.1.workflow {
            workflow.bind(run, &context.settings.policies.of(&run.repo).trunk);
        }
        Ok(())
    }

    pub fn require(&self, role: Role) -> Result<()> {
        let Grant { role: own, .. } = self.0;
        if own.includes(role) {
            Ok(())
        } else {
            Err(forbidden(format!("this takes the role {role}, not {own}")))
        }
    }

    /// With no repository named, the caller must reach all of them.
    pub fn require_in(&self, role: Role, repo: Option<&str>) -> Result<()> {
        self.require(role)?;
        match repo {
            Some(repo) if !self.0.reaches(repo) => {
                Err(forbidden(format!("this token does not reach {repo}")))
            }
            None if self.0.repos.is_some() => Err(forbidden("this token does not reach every repository")),
            _ => Ok(()),
        }
    }

    /// The repositories that a query covers: the one that it names, or all that the caller may read. None is all.
    pub fn readable(&self, repo: Option<&Text>) -> Result<Option<Vec<Text>>> {
        match repo {
            Some(repo) => self.require_in(Role::Read, Some(repo)).map(|()| Some(vec![repo.clone()])),
            None => self.require(Role::Read).map(|()| self.0.repos.clone()),
        }
    }

    /// A test of a repository out of reach is as good as absent.
    pub async fn test(&self, context: &Context, role: Role, id: TestId) -> Result<TestInfo> {
        self.require(role)?;
        let test = context.store.test(id).await?.filter(|test| self.0.reaches(&test.repo));
        test.ok_or_else(|| Rejection::not_found(format!("no test has the id {id}")))
    }
}

fn unauthorized(message: impl ToString) -> Rejection {
    Rejection::new(StatusCode::UNAUTHORIZED, message)
}

fn forbidden(message: impl ToString) -> Rejection {
    Rejection::new(StatusCode::FORBIDDEN, message)
}
