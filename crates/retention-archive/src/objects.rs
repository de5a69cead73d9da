//! The few calls made on an object store, with errors that are safe to show and to record.

use std::{error::Error, iter, sync::Arc};

use futures::TryStreamExt;
use object_store::{ListResult, ObjectStore, ObjectStoreExt, PutMode, PutPayload, path::Path};
use retention_core::ports::{ArchivedObject, StoreError, StoreResult};
use sha2::{Digest, Sha256};

/// No tenant's folder has a dot in its name.
const PROBE: &str = "write-test.txt";

#[derive(Clone)]
pub(crate) struct Objects(pub(crate) Arc<dyn ObjectStore>);

/// How a stored object compares with the ledger's record of it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Condition {
    Intact,
    Missing,
    Altered,
}

impl Objects {
    /// Returns `false`, and changes nothing, if the path is taken: perhaps by this very call, after a lost reply.
    pub(crate) async fn create(&self, path: &str, bytes: Vec<u8>) -> StoreResult<bool> {
        let (path, payload) = (Path::from(path), PutPayload::from(bytes));
        let put = || self.0.put_opts(&path, payload.clone(), PutMode::Create.into());
        let outcome = match put().await {
            // object_store repeats no conditional write whose connection broke, since it may have landed.
            #[cfg(feature = "s3")]
            Err(error) if causes(&error).any(crate::s3::is_unanswered) => put().await,
            outcome => outcome,
        };
        match outcome {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(failure("write", &error)),
        }
    }

    /// Nothing here may be deleted, so every probe offers the same object and only the first leaves it. A store finds
    /// the name taken only after it has checked the right to write.
    pub(crate) async fn probe(&self) -> StoreResult<()> {
        self.create(PROBE, b"Written by `retention check`. It may be deleted.\n".to_vec()).await?;
        self.read(&PROBE.into()).await.map(drop)
    }

    pub(crate) async fn read(&self, path: &Path) -> StoreResult<Vec<u8>> {
        let bytes = async { self.0.get(path).await?.bytes().await };
        bytes.await.map(Vec::from).map_err(|error| failure("read", &error))
    }

    pub(crate) async fn list(&self, folder: Option<&Path>) -> StoreResult<ListResult> {
        self.0.list_with_delimiter(folder).await.map_err(|error| failure("list", &error))
    }

    /// Hashes an object, and shows its bytes to `inspect` on the way.
    pub(crate) async fn check(
        &self,
        object: &ArchivedObject,
        mut inspect: impl FnMut(&[u8]),
    ) -> StoreResult<Condition> {
        let mut chunks = match self.0.get(&object.path.as_str().into()).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(Condition::Missing),
            found => found.map_err(|error| failure("read", &error))?.into_stream(),
        };
        let mut hash = Sha256::new();
        while let Some(chunk) = chunks.try_next().await.map_err(|error| failure("read", &error))? {
            hash.update(&chunk);
            inspect(&chunk);
        }
        Ok(if hex::encode(hash.finalize()) == object.sha256 { Condition::Intact } else { Condition::Altered })
    }
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// Tells only the root cause: the layers above it quote URLs, tenants' folders and whole replies.
fn failure(action: &str, error: &(dyn Error + 'static)) -> StoreError {
    #[cfg(feature = "s3")]
    if let Some(refusal) = causes(error).find_map(crate::s3::refusal) {
        return StoreError::misconfigured(format!(
            "cannot {action}: {refusal}; check the bucket, its region, and the credentials and their rights"
        ));
    }
    let cause = causes(error).last().unwrap_or(error);
    StoreError::unavailable(format!("cannot {action}: {cause}; check the folder or server that the URL names"))
}

/// The same failure, as a use case reports it.
pub(crate) fn archive_failed(error: StoreError) -> retention_core::Error {
    retention_core::Error::Dependency { dependency: "the archive", error }
}
