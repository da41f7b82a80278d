//! What the collector and the api share: who is calling, bounded bodies, and refusals.

mod body;
mod caller;
mod extract;
mod rejection;

pub use crate::body::with_body;
pub use crate::caller::{Caller, bearer, oidc, session, tokens};
pub use crate::extract::{Id, JsonBody, Params};
pub use crate::rejection::{Rejection, Result};
