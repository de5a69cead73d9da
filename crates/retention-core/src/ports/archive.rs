use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};

use super::{Fingerprint, StoreResult};
use crate::{Scope, TenantId};

/// A row on its way to the archive.
#[derive(Clone, Debug, PartialEq)]
pub struct ArchiveRow {
    /// Whose it is.
    pub tenant: TenantId,
    /// The scope that it is deleted as.
    pub scope: Scope,
    /// Its time.
    pub time: DateTime<Utc>,
    /// Equal for two copies of the same row of one table, and for no others.
    pub fingerprint: Fingerprint,
    /// See [`Content::row`](super::Content::row).
    pub row: String,
    /// See [`Content::children`](super::Content::children).
    pub children: Option<String>,
}

/// What a set of rows to archive has in common.
#[derive(Clone, Debug, PartialEq)]
pub struct Consignment {
    /// The run or prune.
    pub run: String,
    /// Its "now".
    pub at: DateTime<Utc>,
    /// The store's name.
    pub store: String,
    /// The table, shard or partition.
    pub table: String,
}

/// One stored object, as the ledger records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ArchivedObject {
    /// Its path within the archive.
    pub path: String,
    /// The SHA-256 of its bytes, in hexadecimal.
    pub sha256: String,
    /// The rows in it.
    pub rows: u64,
    /// Whose they are.
    pub tenant: TenantId,
    /// Their scope.
    pub scope: Scope,
    /// The time of the oldest.
    pub oldest: DateTime<Utc>,
    /// The time of the newest.
    pub newest: DateTime<Utc>,
}

/// Keeps rows before they are deleted.
#[async_trait]
pub trait IArchivePort: Send + Sync {
    /// Stores every row of the stream durably, overwriting nothing. The stream brings up to 1,000 rows at a time and
    /// about 130,000 in all; the adapter bounds its own memory.
    async fn store(
        &self,
        consignment: &Consignment,
        rows: BoxStream<'_, StoreResult<Vec<ArchiveRow>>>,
    ) -> StoreResult<Vec<ArchivedObject>>;

    /// Tests that rows could be stored, without storing any.
    async fn check_rights(&self) -> StoreResult<()> {
        Ok(())
    }
}

/// Consecutive ledger lines kept elsewhere. The last, being signed, is a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// Counted from 1, with no gaps.
    pub number: u64,
    /// Never empty.
    pub lines: Vec<String>,
}

/// A second, create-only home for the ledger, where the database's owner cannot rewrite it.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait ICheckpointPort: Send + Sync {
    /// The segment with the highest number.
    async fn newest(&self) -> StoreResult<Option<Segment>>;

    /// Stores a segment durably. Returns `false`, and changes nothing, if its number is taken.
    async fn create(&self, segment: &Segment) -> StoreResult<bool>;

    /// Tests that a segment could be stored, without storing one.
    async fn check_rights(&self) -> StoreResult<()> {
        Ok(())
    }
}
