//! Stores a consignment: packs its rows, compressing off the async threads, then creates its objects side by side.

use std::{
    io,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream, stream::BoxStream};
use retention_core::ports::{ArchiveRow, ArchivedObject, Consignment, IArchivePort, StoreError, StoreResult};
use sha2::{Digest, Sha256};
use tempfile::SpooledTempFile;
use tokio::sync::Semaphore;

use crate::{
    Archive, layout,
    objects::Condition,
    packer::{Packer, Parcel},
};

/// Small objects mostly wait, for a sync or a reply, and a file system serves syncs that wait together at once.
const WRITES_AT_ONCE: usize = 32;
const BYTES_IN_FLIGHT: usize = 16 << 20;

#[async_trait]
impl IArchivePort for Archive {
    async fn check_rights(&self) -> StoreResult<()> {
        self.objects.probe().await
    }

    async fn store(
        &self,
        consignment: &Consignment,
        mut rows: BoxStream<'_, StoreResult<Vec<ArchiveRow>>>,
    ) -> StoreResult<Vec<ArchivedObject>> {
        let mut packer = Packer::new(consignment.clone());
        while let Some(page) = rows.try_next().await? {
            for row in page {
                packer.add(&row);
                if packer.is_full() {
                    packer = in_background(move || packer.compress().map(|()| packer)).await?;
                }
            }
        }
        let (parcels, spool) = in_background(|| packer.finish()).await?;

        let (spool, memory) = (Arc::new(Mutex::new(spool)), &Semaphore::new(BYTES_IN_FLIGHT));
        let writes = stream::iter(parcels).map(|parcel| {
            let spool = spool.clone();
            async move {
                let _room = memory.acquire_many(parcel.bytes.min(BYTES_IN_FLIGHT) as u32).await;
                self.create(consignment, parcel, spool).await
            }
        });
        writes.buffered(WRITES_AT_ONCE).try_collect().await
    }
}

impl Archive {
    async fn create(
        &self,
        consignment: &Consignment,
        parcel: Parcel,
        spool: Arc<Mutex<SpooledTempFile>>,
    ) -> StoreResult<ArchivedObject> {
        // Allocated here: each of the many blocking threads would keep a heap as large as its largest object.
        let mut bytes = vec![0; parcel.bytes];
        let (mut object, bytes) = in_background(move || {
            parcel.read(&mut spool.lock().expect("no panic under the lock"), &mut bytes)?;
            let Parcel { tenant, scope, rows, oldest, newest, .. } = parcel;
            let sha256 = hex::encode(Sha256::digest(&bytes));
            Ok((ArchivedObject { path: String::new(), sha256, rows, tenant, scope, oldest, newest }, bytes))
        })
        .await?;
        object.path = layout::path(consignment, &object);
        // A write that is repeated after a lost reply finds its own object.
        if self.objects.create(&object.path, bytes).await?
            || self.objects.check(&object, |_| {}).await? == Condition::Intact
        {
            return Ok(object);
        }
        Err(StoreError::misconfigured(
            "the name of a new object is taken by other content; run `retention archive verify`",
        ))
    }
}

async fn in_background<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> StoreResult<T> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::from).flatten().map_err(|error| {
        StoreError::unavailable(format!("cannot pack rows: {error}; set TMPDIR to a writable folder with room"))
    })
}
