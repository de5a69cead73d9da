//! The MongoDB adapters on real servers.

mod conformance;
mod fixture;
mod mongodb_archive;
mod mongodb_catalog;
mod mongodb_host;
mod mongodb_races;
mod mongodb_scale;
mod mongodb_types;
mod scenario;
