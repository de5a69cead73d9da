//! Reads one tenant's rows back, each once.

use std::{
    collections::BTreeSet,
    future::ready,
    io::{BufRead, BufReader},
};

use chrono::{DateTime, Utc};
use futures::{TryStreamExt, stream::BoxStream};
use retention_core::{
    Error, Result, Retention, RootCrossTenantOperation, Scope, TenantId,
    ports::{ArchivedObject, StoreError},
};
use sha2::{Digest, Sha256};

use crate::{
    Archive,
    line::Head,
    objects::{Condition, archive_failed},
};

/// The archived rows to read.
#[derive(Clone, Debug, PartialEq)]
pub struct Selection {
    /// Whose.
    pub tenant: TenantId,
    /// The scopes that they were deleted as; none for all.
    pub scopes: Option<Vec<Scope>>,
    /// The earliest row time, inclusive.
    pub from: Option<DateTime<Utc>>,
    /// The latest row time, inclusive.
    pub until: Option<DateTime<Utc>>,
}

impl Selection {
    /// Everything of one tenant.
    pub fn new(tenant: TenantId) -> Self {
        Self { tenant, scopes: None, from: None, until: None }
    }

    fn overlaps(&self, oldest: DateTime<Utc>, newest: DateTime<Utc>) -> bool {
        self.from.is_none_or(|from| from <= newest) && self.until.is_none_or(|until| oldest <= until)
    }

    fn reaches(&self, object: &ArchivedObject) -> bool {
        object.tenant == self.tenant
            && self.scopes.as_ref().is_none_or(|scopes| scopes.contains(&object.scope))
            && self.overlaps(object.oldest, object.newest)
    }
}

impl Archive {
    /// The selected rows as lines of JSON, without line ends. A row that was archived twice comes once.
    ///
    /// # Errors
    /// If the selection is empty by its terms, or the ledger does not verify. No line of an object comes before its hash
    /// is checked: a missing or altered one is passed over, and the stream then ends with an error that names it.
    pub async fn cat(
        &self,
        engine: &Retention,
        root: &RootCrossTenantOperation,
        selection: Selection,
    ) -> Result<BoxStream<'static, Result<String>>> {
        if selection.from.zip(selection.until).is_some_and(|(from, until)| from > until) {
            return Err(Error::invalid("from", "is after `until`; swap them"));
        }
        if selection.scopes.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("scopes", "is empty; name a scope or leave the list out"));
        }
        let recorded = engine.archived_objects(root).await?;
        let mut wanted: Vec<_> = recorded.try_filter(|object| ready(selection.reaches(object))).try_collect().await?;
        wanted.sort_by_key(|object| object.oldest);

        let objects = self.objects.clone();
        Ok(Box::pin(async_stream::try_stream! {
            let (mut seen, mut damaged) = (Seen::default(), Vec::new());
            for (at, object) in wanted.iter().enumerate() {
                let mut bytes = Vec::new();
                let condition = objects.check(object, |chunk| bytes.extend_from_slice(chunk)).await;
                if condition.map_err(archive_failed)? != Condition::Intact {
                    damaged.push(&object.path);
                    continue;
                }
                seen.begin(object, wanted.get(at + 1));
                let decoder = zstd::Decoder::with_buffer(&bytes[..]).map_err(|_| unreadable(object))?;
                for line in BufReader::new(decoder).lines() {
                    let line = line.map_err(|_| unreadable(object))?;
                    let head = Head::of(&line).ok_or_else(|| unreadable(object))?;
                    if selection.overlaps(head.time, head.time) && seen.is_first(&head) {
                        yield line;
                    }
                }
            }
            if let Some(first) = damaged.first() {
                Err(archive_failed(StoreError::misconfigured(format!(
                    "rows are left out: {} of the objects are missing or altered, the first being {first}; \
                     `retention archive verify` lists them",
                    damaged.len()
                ))))?;
            }
        }))
    }
}

fn unreadable(object: &ArchivedObject) -> Error {
    archive_failed(StoreError::misconfigured(format!("{} has an unknown format; upgrade the program", object.path)))
}

/// The rows that could come again. Objects are read in the order of their oldest rows, and two copies of a row have
/// one time, so a row older than the next object's oldest need not be remembered.
#[derive(Default)]
struct Seen {
    rows: BTreeSet<(DateTime<Utc>, [u8; 16])>,
    next_oldest: Option<DateTime<Utc>>,
}

impl Seen {
    fn begin(&mut self, object: &ArchivedObject, next: Option<&ArchivedObject>) {
        self.rows = self.rows.split_off(&(object.oldest, [0; 16]));
        self.next_oldest = next.map(|next| next.oldest);
    }

    fn is_first(&mut self, head: &Head) -> bool {
        let hash = Sha256::digest([&*head.store, &head.table, &head.fingerprint].join("\0"));
        let row = (head.time, std::array::from_fn(|at| hash[at]));
        if self.next_oldest.is_some_and(|oldest| oldest <= head.time) {
            self.rows.insert(row)
        } else {
            !self.rows.contains(&row)
        }
    }
}
