//! The API through its router, on the in-memory adapters.

mod certificates;
#[cfg(feature = "console")]
mod console;
mod harness;
mod isolation;
mod lifecycle;
mod policy;
mod problems;
mod prune;
