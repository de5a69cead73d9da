use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::{TryStreamExt, stream::BoxStream};

use crate::ports::{ArchiveRow, ArchivedObject, Consignment, IArchivePort, StoreResult};

/// An archive in memory, with one nameless object for each row. Clones share it.
#[derive(Clone, Default)]
pub struct MemoryArchive(Arc<Mutex<Vec<ArchiveRow>>>);

impl MemoryArchive {
    /// The rows that it was given, in order.
    pub fn rows(&self) -> Vec<ArchiveRow> {
        self.0.lock().expect("no panic under the lock").clone()
    }
}

#[async_trait]
impl IArchivePort for MemoryArchive {
    async fn store(
        &self,
        _: &Consignment,
        rows: BoxStream<'_, StoreResult<Vec<ArchiveRow>>>,
    ) -> StoreResult<Vec<ArchivedObject>> {
        let keep = |row: ArchiveRow| {
            let (tenant, scope, time) = (row.tenant.clone(), row.scope, row.time);
            self.0.lock().expect("no panic under the lock").push(row);
            let (path, sha256) = Default::default();
            ArchivedObject { path, sha256, rows: 1, tenant, scope, oldest: time, newest: time }
        };
        Ok(rows.try_concat().await?.into_iter().map(keep).collect())
    }
}
