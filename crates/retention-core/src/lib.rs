//! Audit-log retention.
