//! Sets up, checks and measures the project.

fn main() {}
