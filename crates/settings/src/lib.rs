//! Flakeline's configuration file and environment variables.
