//! Slack, GitHub and webhooks, through the real binaries.

mod ci;
mod slack;
