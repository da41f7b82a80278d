//! Slack, GitHub and webhooks, through the real binaries.

mod github;
mod lifecycle;
mod slack;
