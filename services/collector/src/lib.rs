//! Accepts uploads and publishes them to the log.
