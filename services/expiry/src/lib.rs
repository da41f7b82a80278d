//! Reminds of leases and ends them when they fall due.
