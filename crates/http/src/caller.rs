//! Who is calling. A route that takes a [`Caller`] answers 401 to anyone unknown, before it reads the body.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use flakeline_core::Text;
use flakeline_core::access::{Grant, Role};
use flakeline_core::id::TestId;
use flakeline_core::test::TestInfo;
use flakeline_runtime::Context;
use secrecy::ExposeSecret;
use subtle::ConstantTimeEq;

use crate::{Rejection, Result};

#[derive(Clone)]
pub struct Caller(pub Grant);

impl FromRequestParts<Context> for Caller {
    type Rejection = Rejection;

    async fn from_request_parts(parts: &mut Parts, context: &Context) -> Result<Self> {
        let header = parts.headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
        let bearer =
            header.and_then(|it| it.split_once(' ')).filter(|it| it.0.eq_ignore_ascii_case("bearer"));
        let Some((_, token)) = bearer else {
            return Err(unauthorized(
                "a token is needed: set FLAKELINE_TOKEN, or send Authorization: Bearer TOKEN",
            ));
        };
        Caller::with_token(context, token.trim())
    }
}

impl Caller {
    pub fn with_token(context: &Context, token: &str) -> Result<Caller> {
        let admin = context.admin_token().map(ExposeSecret::expose_secret);
        if admin.is_some_and(|admin| admin.as_bytes().ct_eq(token.as_bytes()).into()) {
            return Ok(Caller(Grant { name: Text::new_static("admin"), role: Role::Admin, repos: None }));
        }
        Err(unauthorized("this token is not known here"))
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

fn unauthorized(message: &str) -> Rejection {
    Rejection::new(StatusCode::UNAUTHORIZED, message)
}

fn forbidden(message: impl ToString) -> Rejection {
    Rejection::new(StatusCode::FORBIDDEN, message)
}
