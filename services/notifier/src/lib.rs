//! Delivers triage events to Slack, GitHub and webhooks.
