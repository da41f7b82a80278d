//! The gate, queries, people's commands and web pages.
