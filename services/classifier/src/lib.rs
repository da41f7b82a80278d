//! Turns failures and transitions into triage events.
