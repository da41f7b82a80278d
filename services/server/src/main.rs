//! Runs the services of Flakeline, alone or together.

fn main() {}
