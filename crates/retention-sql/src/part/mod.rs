//! One physical table: finding, reading and deleting its rows, the same way on every engine.

mod contents;
mod delete;
mod demolish;
mod family;
mod groups;
mod link;
mod probe;
mod sweep;

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use family::Family;
use probe::Searcher;
use retention_core::{
    Finding, Predicate, Row, Severity, Survey, Value,
    ports::{Content, IAuditQueryPort, Part, RowStream, StoreResult},
    search,
    source::Table,
};

use crate::{
    SqlStore,
    dialect::{Mode, Session, Size, join},
    mapping::Mapping,
    shape::Relation,
};

/// Keys in one statement.
const KEYS_AT_ONCE: usize = 1000;
/// Below this many rows, an index is not worth advising.
const SMALL_TABLE: u64 = 10_000;

pub(crate) struct SqlPart {
    store: SqlStore,
    mapping: Mapping,
    family: Family,
    /// Why a foreign key could still be hidden.
    visibility: Option<String>,
    /// Rows whose referrers in this same table went in this run. They wait for the next, as the preview said.
    freed: Mutex<HashSet<KeyId>>,
}

/// A key that can be hashed.
#[derive(Clone, PartialEq, Eq, Hash)]
enum KeyId {
    Integer(i128),
    Other(String),
}

impl From<&Value> for KeyId {
    fn from(key: &Value) -> Self {
        if let Value::Integer(key) = key { Self::Integer(*key) } else { Self::Other(format!("{key:?}")) }
    }
}

/// Lines up values found by key with the rows that they belong to.
fn in_order<T>(rows: &[&Row], mut by_key: HashMap<KeyId, T>) -> impl Iterator<Item = Option<T>> {
    rows.iter().map(move |row| by_key.remove(&(&row.key).into()))
}

impl SqlPart {
    pub(crate) async fn open(
        store: &SqlStore,
        session: &mut dyn Session,
        table: &Arc<Table>,
        leaf: &Relation,
        name: String,
    ) -> StoreResult<Part> {
        let dialect = &store.dialect;
        let mapping = Mapping::new(dialect.clone(), table, dialect.shape(session, leaf).await?)?;
        let visibility = dialect.audit_visibility(session, leaf).await?;
        let family = Family::read(session, &mapping).await?;
        let (referrers, children, period) =
            (family.identities(false), family.identities(true), mapping.partition_period());
        let part = Arc::new(Self { store: store.clone(), mapping, family, visibility, freed: Mutex::default() });
        let (identity, max_lanes) = (leaf.identity.clone(), dialect.capacity().1);
        Ok(Part { name, identity, referrers, children, period, max_lanes, query: part.clone(), delete: part })
    }

    /// The server keeps older rows out of a partition, unlike a date shard.
    fn starts_after_cutoff(&self, predicate: &Predicate) -> bool {
        self.mapping.partition_period().is_some_and(|period| Some(period.start) >= predicate.latest_cutoff())
    }

    async fn size(&self) -> StoreResult<Size> {
        self.mapping.dialect.size(&mut *self.store.begin(Mode::Read).await?, &self.mapping.shape).await
    }

    async fn read(&self, rest: &str) -> StoreResult<Vec<Row>> {
        self.mapping.rows(&mut *self.store.begin(Mode::Read).await?, rest).await
    }

    async fn missing_index(&self) -> StoreResult<Option<Finding>> {
        let Mapping { dialect, shape, tenant, time, .. } = &self.mapping;
        if !time.round_trips() || probe::is_well_indexed(&self.mapping) {
            return Ok(None);
        }
        let columns = tenant
            .iter()
            .chain([time])
            .filter(|field| field.round_trips())
            .map(|field| dialect.name(&field.column.name));

        let severity = if self.size().await?.rows < SMALL_TABLE { Severity::Note } else { Severity::Warning };
        let finding =
            Finding::new(severity, "no index leads from a tenant to its times, so a run reads old rows that must stay");
        Ok(Some(finding.fixed_by(dialect.create_index(&shape.relation, &join(columns)))))
    }
}

#[async_trait]
impl IAuditQueryPort for SqlPart {
    fn find(self: Arc<Self>, predicate: Predicate) -> RowStream {
        if self.starts_after_cutoff(&predicate) {
            return Box::pin(futures::stream::empty());
        }
        let forced = self.store.search;
        search::find(Arc::new(Searcher::new(self, &predicate)), predicate, forced)
    }

    async fn summarize(self: Arc<Self>, predicate: Predicate) -> StoreResult<Survey> {
        if self.starts_after_cutoff(&predicate) {
            return Ok(Survey::default());
        }
        search::summarize(Arc::new(Searcher::new(self.clone(), &predicate)), &*self, predicate, self.store.search).await
    }

    fn all(self: Arc<Self>) -> RowStream {
        self.sweep("TRUE".to_owned())
    }

    async fn sample(&self) -> StoreResult<Vec<Row>> {
        self.both_ends().await
    }

    async fn referenced(&self, rows: &[&Row]) -> StoreResult<Vec<bool>> {
        let mut referenced = Vec::with_capacity(rows.len());
        for rows in rows.chunks(KEYS_AT_ONCE).filter(|_| !self.family.is_empty()) {
            referenced.extend(self.is_referenced(&mut *self.store.begin(Mode::Read).await?, rows).await?);
        }
        referenced.resize(rows.len(), false);
        Ok(referenced)
    }

    async fn count_children(&self, rows: &[&Row]) -> StoreResult<Vec<u64>> {
        let mut counts = Vec::with_capacity(rows.len());
        for rows in rows.chunks(KEYS_AT_ONCE) {
            let totals =
                self.family.count_children(&mut *self.store.begin(Mode::Read).await?, &self.mapping, rows).await?;
            counts.extend(in_order(rows, totals).map(Option::<u64>::unwrap_or_default));
        }
        Ok(counts)
    }

    async fn contents(&self, rows: &[&Row]) -> StoreResult<Vec<Option<Content>>> {
        self.read_contents(&mut *self.store.begin(Mode::Read).await?, rows, "").await
    }

    async fn row_bytes(&self) -> StoreResult<u64> {
        self.mapping.dialect.row_bytes(&mut *self.store.begin(Mode::Read).await?, &self.mapping.shape).await
    }

    async fn diagnose(&self) -> StoreResult<Vec<Finding>> {
        let Mapping { dialect, shape, .. } = &self.mapping;
        let mut session = self.store.begin(Mode::Read).await?;
        let triggers = dialect.delete_triggers(&mut *session, &shape.relation).await?.into_iter();
        let triggers = triggers
            .map(|name| format!("the trigger {name} runs on delete; floors and holds do not bind what it does"));
        let warnings = triggers
            .chain(dialect.other_cleaners(&mut *session, &shape.relation).await?)
            .chain(self.visibility.clone());
        let foreign_keys = self.family.findings(&mut *session, &self.mapping).await?;
        drop(session);
        let mut findings: Vec<_> =
            warnings.map(|warning| Finding::new(Severity::Warning, warning)).chain(foreign_keys).collect();
        findings.extend(self.missing_index().await?);
        Ok(findings)
    }
}
