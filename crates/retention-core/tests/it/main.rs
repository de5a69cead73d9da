//! The engine on its in-memory adapters, and on virtual time.

mod activation;
mod approval;
mod boundaries;
mod bounds;
mod certificates;
mod executor;
mod golden;
mod holds;
mod injection;
mod lease;
mod ledger;
mod metrics;
mod model;
mod pace;
mod policies;
mod privacy;
mod prune;
mod reports;
mod scale;
mod scheduler;
mod shards;
mod site;

mod conformance {
    use retention_core::testing::{MemoryState, MemoryStore};

    retention_core::audit_conformance!(MemoryStore::default());
    retention_core::state_conformance!(MemoryState::default());
}
