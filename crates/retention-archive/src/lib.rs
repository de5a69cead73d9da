//! Keeps rows before Retention deletes them, and a copy of its ledger, in a folder or on S3 (feature `s3`).
//!
//! ```
//! use retention_archive::{Archive, Checkpoints};
//! use retention_core::{RetentionBuilder, Scope};
//!
//! fn with_archive(builder: RetentionBuilder) -> retention_core::Result<RetentionBuilder> {
//!     Ok(builder
//!         .archive(Archive::from_url("file:///var/lib/retention/archive")?, &Scope::ALL)
//!         .checkpoints(Checkpoints::from_url("file:///mnt/write-once/retention")?))
//! }
//! ```
//!
//! [`Archive::verify`] finds missing and altered objects, and [`Archive::cat`] reads one tenant's rows back.
//!
//! Inside, `location` and `s3` turn a URL into an object store, and `objects` makes every call on it. `write` stores the
//! rows that `packer` has compressed; `line` is the format of a row, and `layout` the path of an object.

mod cat;
mod checkpoints;
mod layout;
mod line;
mod location;
mod objects;
mod packer;
#[cfg(feature = "s3")]
mod s3;
mod verify;
mod write;

use std::sync::Arc;

pub use cat::Selection;
pub use checkpoints::Checkpoints;
pub use location::connect;
pub use object_store;
use object_store::ObjectStore;
use retention_core::Result;
pub use verify::ArchiveReport;

use crate::objects::Objects;

/// Archived rows, as zstd-compressed JSON Lines under `tenant/scope/date/`. Clones are cheap.
#[derive(Clone)]
pub struct Archive {
    objects: Objects,
}

impl Archive {
    /// An archive on any object store that can write create-only, and whose writes are durable once they return.
    pub fn new(store: Arc<dyn ObjectStore>) -> Self {
        Self { objects: Objects(store) }
    }

    /// An archive at `file:///folder` or `s3://bucket/prefix`.
    ///
    /// # Errors
    /// As for [`connect`], which this calls with the process's directory and environment.
    pub fn from_url(url: &str) -> Result<Self> {
        location::connect_from_here(url).map(Self::new)
    }
}
