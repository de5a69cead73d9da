//! The adapters on real servers. Each module states behaviours once, and `on_every_engine!` stamps them for each engine.

mod conformance;
mod support;
