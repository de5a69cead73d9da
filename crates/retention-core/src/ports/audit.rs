use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::stream::BoxStream;
use sha2::{Digest, Sha256};

use super::{StoreResult, TableDescription};
use crate::{
    Finding, Predicate, Row, Survey,
    source::{Period, Table},
};

/// Pages of rows. Between pages it holds no connection, transaction or snapshot, and it may be dropped there.
pub type RowStream = BoxStream<'static, StoreResult<Vec<Row>>>;

/// A database of audit tables that the host owns.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait IAuditStorePort: Send + Sync {
    /// The database's own clock.
    async fn now(&self) -> StoreResult<DateTime<Utc>>;

    /// The tables or collections of a schema, among which shards are looked for.
    async fn table_names(&self, schema: Option<String>) -> StoreResult<Vec<String>>;

    /// Checks the mapping of `table` against the table called `name`, and returns it: as one part, or as its partitions.
    /// It needs only read rights, and refuses whatever could hide rows or references.
    async fn open(&self, table: &Arc<Table>, name: &str) -> StoreResult<Vec<Part>>;

    /// The tables or collections that the connection can see, for writing a first configuration. No run uses it.
    async fn describe(&self) -> StoreResult<Vec<TableDescription>> {
        Ok(Vec::new())
    }

    /// How far the slowest replica is behind; `None` if there is no replica. Not knowing is an error.
    async fn replica_lag(&self) -> StoreResult<Option<Duration>> {
        Ok(None)
    }
}

/// A physical table, collection or partition, opened for one run or preview.
#[derive(Clone)]
pub struct Part {
    /// The partition's name, or else the table's.
    pub name: String,
    /// Equal for one physical table however it is reached, so that two sets of sources cannot each purge it alone.
    pub identity: String,
    /// The identities of the tables that refer to it through a foreign key.
    pub referrers: Vec<String>,
    /// The identities of the tables whose rows may go as children.
    pub children: Vec<String>,
    /// The time range of a partition that could be dropped. The engine fills in that of a date shard.
    pub period: Option<Period>,
    /// How many batches it can take at once without starving the host's pool.
    pub max_lanes: usize,
    /// Reads it.
    pub query: Arc<dyn IAuditQueryPort>,
    /// Deletes from it.
    pub delete: Arc<dyn IAuditDeletePort>,
}

/// Reads one [`Part`].
#[async_trait]
pub trait IAuditQueryPort: Send + Sync {
    /// Every row that the predicate could judge expired or held, once each. It may bring others too.
    /// [`search::find`](crate::search::find) chooses between an index and a sweep.
    fn find(self: Arc<Self>, predicate: Predicate) -> RowStream;

    /// Every row, whether or not a source matches it.
    fn all(self: Arc<Self>) -> RowStream;

    /// Up to a few hundred rows, from both ends of the table if that is cheap, whether or not a source matches them.
    async fn sample(&self) -> StoreResult<Vec<Row>>;

    /// Count, oldest and newest of what the predicate would delete.
    async fn summarize(self: Arc<Self>, predicate: Predicate) -> StoreResult<Survey> {
        Survey::of(self.clone().find(predicate.clone()), &predicate, &*self).await
    }

    /// For each row, whether a foreign key keeps it: another row refers to it, or to one of its children.
    async fn referenced(&self, rows: &[&Row]) -> StoreResult<Vec<bool>> {
        Ok(vec![false; rows.len()])
    }

    /// For each row, how many children would go with it.
    async fn count_children(&self, rows: &[&Row]) -> StoreResult<Vec<u64>> {
        Ok(vec![0; rows.len()])
    }

    /// For each of up to 1,000 rows, its whole content; `None` if it is gone, or no longer has that tenant, time and sources.
    async fn contents(&self, rows: &[&Row]) -> StoreResult<Vec<Option<Content>>>;

    /// The estimated size of a row, in bytes.
    async fn row_bytes(&self) -> StoreResult<u64>;

    /// What an operator should know before the first night: a missing index, a competing cleaner.
    async fn diagnose(&self) -> StoreResult<Vec<Finding>> {
        Ok(Vec::new())
    }
}

/// Deletes from one [`Part`]. Only the executor can make its arguments, and only once its intent is in the ledger.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait IAuditDeletePort: Send + Sync {
    /// Checks the right to delete, without deleting.
    async fn check_rights(&self) -> StoreResult<()> {
        Ok(())
    }

    /// In one short transaction, deletes each row that still has the tenant, time and sources that it was found with,
    /// still has its fingerprint if it was archived, and is not referenced.
    async fn delete(&self, batch: &Batch) -> StoreResult<Deletion>;

    /// Locks the part against writers and drops it, if [`Demolition::admit`] accepts all its rows under that lock.
    /// Returns `None`, having changed nothing, wherever that is unsafe or the lock does not come quickly.
    async fn drop_whole(&self, _demolition: Demolition) -> StoreResult<Option<Demolition>> {
        Ok(None)
    }
}

/// Proof that an intent to delete is in the ledger.
#[derive(Clone, Debug)]
pub(crate) struct Permit(());

impl Permit {
    pub(crate) fn of(_intent: &crate::ledger::Appended) -> Self {
        Self(())
    }
}

/// Up to 1,000 rows that the predicate has judged expired.
#[derive(Debug)]
pub struct Batch {
    pub(crate) _permit: Permit,
    pub(crate) predicate: Predicate,
    pub(crate) rows: Vec<Expired>,
}

/// A row that may go.
#[derive(Clone, Debug)]
pub struct Expired {
    /// The row as it was found.
    pub row: Row,
    /// The content that the archive holds. If the row differs now, it must stay.
    pub archived: Option<Fingerprint>,
    pub(crate) tenant: crate::TenantId,
    pub(crate) scope: crate::Scope,
}

impl Batch {
    /// The rows to delete.
    pub fn rows(&self) -> &[Expired] {
        &self.rows
    }

    /// The predicate that judged them.
    pub fn predicate(&self) -> &Predicate {
        &self.predicate
    }
}

/// What a batch did.
#[derive(Clone, Debug, PartialEq)]
pub struct Deletion {
    /// One for each row of the batch, in its order.
    pub fates: Vec<Fate>,
    /// Whether it is certain that this batch, and no one else, removed the rows marked as removed.
    pub exact: bool,
}

/// What became of one row of a batch.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// Deleted, with this many children from each table.
    Removed(Vec<(Arc<str>, u64)>),
    /// Kept, because another row refers to it.
    Referenced,
    /// Changed or deleted by someone else since it was found.
    Changed,
}

/// The right to drop a whole part, and the count of what is in it.
#[derive(Debug)]
pub struct Demolition {
    pub(crate) _permit: Permit,
    pub(crate) predicate: Predicate,
    pub(crate) rows_allowed: u64,
    pub(crate) survey: Survey,
}

impl Demolition {
    /// Whether [`admit`](Self::admit) could accept this row. It counts nothing.
    pub fn would_admit(&self, row: &Row) -> bool {
        matches!(self.predicate.judge(row), crate::Verdict::Known { standing: crate::Standing::Expired, .. })
    }

    /// Counts `count` rows with the tenant and sources of `oldest`, and times from its own to `newest`.
    /// Returns `false` if any of them must stay, and then the part must not be dropped.
    #[must_use]
    pub fn admit(&mut self, oldest: &Row, newest: &crate::Value, count: u64) -> bool {
        let Some(left) = self.rows_allowed.checked_sub(count) else { return false };
        self.rows_allowed = left;
        match self.predicate.judge_span(oldest, newest) {
            crate::Verdict::Known { tenant, scope, time, standing: crate::Standing::Expired } => {
                self.survey.tally(tenant, scope).add_expired(time, count);
                true
            }
            _ => false,
        }
    }
}

/// A whole row, for the archive.
#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    /// One JSON object on one line, losing nothing, and the same text for as long as the row is the same.
    pub row: String,
    /// The same for its children, if it has any: an object with a list of rows for each table.
    pub children: Option<String>,
    /// Tells equal rows apart, in a table with no unique key. Empty otherwise.
    pub position: String,
}

/// The first half of a [`Content`]'s SHA-256.
pub type Fingerprint = [u8; 16];

impl Content {
    /// Changes whenever the row or a child does.
    pub fn fingerprint(&self) -> Fingerprint {
        let parts = [&self.row, self.children.as_deref().unwrap_or_default(), &self.position];
        let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part).chain_update("\n")).finalize();
        std::array::from_fn(|at| hash[at])
    }
}
