//! The engine on its in-memory adapters.

mod conformance {
    use retention_core::testing::{MemoryState, MemoryStore};

    retention_core::audit_conformance!(MemoryStore::default());
    retention_core::state_conformance!(MemoryState::default());
}
