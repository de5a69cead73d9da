use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use retention_core::{
    Value,
    ports::{ColumnDescription, IAuditStorePort, Part, StoreError, StoreResult, TableDescription},
    search::Forced,
    source::Table,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::{
    Database,
    dialect::{Cells, Dialect, Mode, Session},
    part::SqlPart,
    shape::Relation,
};

/// The audit tables of one SQL database. It never holds more than half of the pool's connections.
#[derive(Clone)]
pub struct SqlStore {
    pub(crate) dialect: Arc<dyn Dialect>,
    connections: Arc<Semaphore>,
    replicas: Vec<Database>,
    pub(crate) search: Forced,
}

/// A session within the store's share of the pool. Holding one while asking for another could deadlock.
pub(crate) struct Lane {
    session: Box<dyn Session>,
    _share: OwnedSemaphorePermit,
}

impl SqlStore {
    /// On the host's pool.
    pub fn new(pool: impl Into<Database>) -> Self {
        let Database(dialect) = pool.into();
        Self {
            connections: Arc::new(Semaphore::new(dialect.capacity().0)),
            dialect,
            replicas: Vec::new(),
            search: Forced::No,
        }
    }

    /// Adds a MySQL or MariaDB replica to watch for `max_replica_lag`, since only a replica knows its lag.
    /// PostgreSQL's primary knows, and needs none.
    #[must_use]
    pub fn with_replica(mut self, pool: impl Into<Database>) -> Self {
        self.replicas.push(pool.into());
        self
    }

    #[doc(hidden)]
    #[must_use]
    pub fn with_search(self, search: Forced) -> Self {
        Self { search, ..self }
    }

    pub(crate) async fn begin(&self, mode: Mode) -> StoreResult<Lane> {
        let _share = self.connections.clone().acquire_owned().await.map_err(StoreError::unavailable)?;
        Ok(Lane { session: self.dialect.begin(mode).await?, _share })
    }

    async fn find(&self, session: &mut dyn Session, schema: Option<&str>, name: &str) -> StoreResult<Relation> {
        if let Some(relation) = self.dialect.find_table(session, schema, name).await? {
            return Ok(relation);
        }
        let tables = self.dialect.tables(session, None, true).await?;
        let alike = |(schema, other): &&(Option<String>, String)| {
            other.eq_ignore_ascii_case(name.trim())
                || name.split_once('.').is_some_and(|(named, table)| {
                    table == other && schema.as_ref().is_none_or(|schema| schema == named)
                })
        };
        let cure = match tables.iter().find(alike) {
            Some((Some(schema), other)) => format!("write schema = {schema:?} and table = {other:?}"),
            Some((None, other)) => format!("write table = {other:?}, with no schema"),
            None => "check its name and schema, and that this role may see it".to_owned(),
        };
        Err(StoreError::misconfigured(format!("there is no such table; {cure}")))
    }
}

#[async_trait]
impl IAuditStorePort for SqlStore {
    async fn now(&self) -> StoreResult<DateTime<Utc>> {
        let rows = self.begin(Mode::Read).await?.fetch(self.dialect.words().now).await?;
        match rows.first().map(|row| (&row[0], row.text(0))) {
            Some((Value::Instant(now), _)) => Ok(*now),
            Some((Value::Local(utc), _)) => Ok(utc.and_utc()),
            other => other
                .and_then(|(_, text)| text.parse().ok())
                .ok_or_else(|| StoreError::unavailable("the database's clock cannot be read")),
        }
    }

    async fn table_names(&self, schema: Option<String>) -> StoreResult<Vec<String>> {
        let tables = self.dialect.tables(&mut *self.begin(Mode::Read).await?, schema.as_deref(), false).await?;
        Ok(tables.into_iter().map(|(_, name)| name).collect())
    }

    async fn open(&self, table: &Arc<Table>, name: &str) -> StoreResult<Vec<Part>> {
        let session = &mut *self.begin(Mode::Read).await?;
        let whole = self.find(session, table.schema(), name).await?;
        let mut parts = Vec::new();
        for leaf in self.dialect.leaves(session, &whole).await? {
            let name = if leaf == whole { name.to_owned() } else { leaf.name.clone() };
            parts.push(SqlPart::open(self, session, table, &leaf, name).await?);
        }
        Ok(parts)
    }

    async fn describe(&self) -> StoreResult<Vec<TableDescription>> {
        let session = &mut *self.begin(Mode::Read).await?;
        let mut described = Vec::new();
        for (schema, name) in self.dialect.tables(session, None, true).await? {
            let Some(relation) = self.dialect.find_table(session, schema.as_deref(), &name).await? else { continue };
            let shape = self.dialect.shape(session, &relation).await?;
            let column = |column: crate::shape::Column| ColumnDescription {
                name: column.name,
                kind: column.kind,
                nullable: column.nullable,
            };
            let referrers = shape.referrers.iter().map(|key| key.child.named_from(&relation)).collect();
            described.push(TableDescription {
                schema,
                name,
                columns: shape.columns.into_iter().map(column).collect(),
                referrers,
            });
        }
        Ok(described)
    }

    async fn replica_lag(&self) -> StoreResult<Option<Duration>> {
        let _share = self.connections.acquire().await;
        self.dialect.replica_lag(&self.replicas).await
    }
}

impl Relation {
    /// How `children` names it, in a source for `parent`.
    pub(crate) fn named_from(&self, parent: &Self) -> String {
        if self.schema == parent.schema { self.name.clone() } else { format!("{}.{}", self.schema, self.name) }
    }
}

impl Lane {
    pub(crate) async fn commit(self) -> StoreResult<()> {
        self.session.commit().await
    }
}

impl Deref for Lane {
    type Target = dyn Session;

    fn deref(&self) -> &Self::Target {
        &*self.session
    }
}

impl DerefMut for Lane {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.session
    }
}
