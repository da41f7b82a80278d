//! End-to-end and fault tests against real processes.

pub mod fakes;
