//! Stores results and keeps each test's health and lease.
