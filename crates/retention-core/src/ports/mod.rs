//! What the engine needs from the world. Every port is usable as `dyn`.

mod archive;
mod audit;
mod description;
mod host;
mod shared;
mod state;

pub use archive::*;
pub use audit::*;
pub use description::*;
pub use host::*;
pub use state::*;

/// The result of a call through a port.
pub type StoreResult<T> = Result<T, StoreError>;

/// A failure behind a port. Its message reaches operators and the ledger, so it holds no password and no row content.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct StoreError {
    /// What the executor should do next.
    pub kind: StoreErrorKind,
    /// The cause, and the cure where there is one.
    pub message: String,
}

/// Kinds of failure, named for what follows. All but `Unavailable` promise that nothing was changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StoreErrorKind {
    /// A deadlock or the like: the same call is tried again, a few times.
    Conflict,
    /// A lock or statement timed out: other tenants' rows are tried, but not for long.
    Timeout,
    /// These rows were refused, as by a trigger: other tenants' rows are tried.
    Rejected,
    /// The mapping, the table or the rights are wrong: the table is given up.
    Misconfigured,
    /// No answer came: the table is given up, and a delete may or may not have committed.
    Unavailable,
}

impl StoreError {
    /// An error of any kind.
    pub fn new(kind: StoreErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    /// See [`StoreErrorKind::Misconfigured`].
    pub fn misconfigured(message: impl ToString) -> Self {
        Self::new(StoreErrorKind::Misconfigured, message)
    }

    /// See [`StoreErrorKind::Unavailable`].
    pub fn unavailable(message: impl ToString) -> Self {
        Self::new(StoreErrorKind::Unavailable, message)
    }
}
