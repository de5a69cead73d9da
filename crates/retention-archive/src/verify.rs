//! Compares the archive with the ledger.

use futures::TryStreamExt;
use retention_core::{Result, Retention, RootCrossTenantOperation};
use serde::Serialize;

use crate::{
    Archive,
    objects::{Condition, archive_failed},
};

const READS_AT_ONCE: usize = 16;

/// What [`Archive::verify`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use = "objects may be missing or altered; read `ok`"]
pub struct ArchiveReport {
    /// Whether nothing is missing or altered.
    pub ok: bool,
    /// The objects that the ledger records.
    pub objects: u64,
    /// The rows in them. One that was archived twice counts twice.
    pub rows: u64,
    /// The paths of those that are gone.
    pub missing: Vec<String>,
    /// The paths of those whose bytes no longer have the recorded hash.
    pub altered: Vec<String>,
}

impl Archive {
    /// Reads every object that the ledger records, and compares its hash.
    ///
    /// # Errors
    /// If the ledger does not verify or the archive cannot be read. Damage to the archive is in the report instead.
    pub async fn verify(&self, engine: &Retention, root: &RootCrossTenantOperation) -> Result<ArchiveReport> {
        let checks = engine.archived_objects(root).await?.map_ok(|object| async move {
            let condition = self.objects.check(&object, |_| {}).await.map_err(archive_failed)?;
            Ok((object, condition))
        });
        let mut checks = checks.try_buffered(READS_AT_ONCE);
        let mut report = ArchiveReport::default();
        while let Some((object, condition)) = checks.try_next().await? {
            report.objects += 1;
            report.rows += object.rows;
            match condition {
                Condition::Intact => {}
                Condition::Missing => report.missing.push(object.path),
                Condition::Altered => report.altered.push(object.path),
            }
        }
        Ok(ArchiveReport { ok: report.missing.is_empty() && report.altered.is_empty(), ..report })
    }
}
