//! Stand-ins for outside services, which enforce the limits and errors that those document.

mod blocks;
pub mod github;
pub mod issuer;
pub mod model;
mod server;
pub mod slack;
pub mod webhook;

pub use self::github::GitHub;
pub use self::issuer::Issuer;
pub use self::model::Model;
pub use self::server::Fake;
pub use self::slack::Slack;
pub use self::webhook::Webhook;
