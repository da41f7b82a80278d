//! A seeded monorepo's CI history, for the demo, evaluations and benchmarks.
