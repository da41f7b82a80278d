//! Readers for the reports that test runners write.
