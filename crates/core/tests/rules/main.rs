//! The rules, driven as the scorer and the gate drive them.

mod ci;
mod packing;
mod properties;
mod stories;
