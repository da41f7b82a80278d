//! The rules, driven as the scorer and the gate drive them.

mod ci;
mod properties;
mod stories;
