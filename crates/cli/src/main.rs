//! The CI client of Flakeline: reads test reports, uploads them and gates the build.

fn main() {}
