use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};

use super::{Fixture, Hook, Layout, TestRow};
use crate::{
    Predicate, Row, Value,
    ports::{
        Batch, Content, Deletion, Demolition, Fate, IAuditDeletePort, IAuditQueryPort, IAuditStorePort, Part,
        RowStream, StoreError, StoreResult,
    },
    search::Forced,
    source::Table,
};

/// Small, so that a few rows make several pages.
const PAGE: usize = 64;

/// A row's columns by name.
pub type MemoryRow = BTreeMap<String, Value>;
type Tables = BTreeMap<String, BTreeMap<i64, MemoryRow>>;

/// Audit tables in memory, with rows keyed by an integer. Clones share them. Its clock is ten years after [`now`](super::now).
#[derive(Clone, Default)]
pub struct MemoryStore {
    tables: Arc<Mutex<Tables>>,
    lag: Arc<Mutex<Option<Duration>>>,
    /// Injects faults and delays.
    pub hook: Hook,
}

impl MemoryStore {
    /// A store with one table of [`TestRow`]s.
    pub fn with(table: &str, rows: &[TestRow]) -> Self {
        let store = Self::default();
        store.insert(table, rows);
        store
    }

    /// Adds or replaces [`TestRow`]s, creating the table if need be.
    pub fn insert(&self, table: &str, rows: &[TestRow]) {
        self.tables().entry(table.to_owned()).or_default().extend(rows.iter().map(|row| (row.id, row.columns())));
    }

    /// The keys of a table's rows, in order; none if it is gone.
    pub fn ids(&self, table: &str) -> Vec<i64> {
        self.tables().get(table).map(|rows| rows.keys().copied().collect()).unwrap_or_default()
    }

    /// Every table, to read or change at will.
    pub fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().expect("no panic under the lock")
    }

    /// What the probe of replica lag answers.
    pub fn set_lag(&self, lag: Option<Duration>) {
        *self.lag.lock().expect("no panic under the lock") = lag;
    }
}

#[async_trait]
impl IAuditStorePort for MemoryStore {
    async fn now(&self) -> StoreResult<DateTime<Utc>> {
        self.hook.call("now").await.map(|()| super::now() + TimeDelta::days(3650))
    }

    async fn table_names(&self, _schema: Option<String>) -> StoreResult<Vec<String>> {
        self.hook.call("table_names").await.map(|()| self.tables().keys().cloned().collect())
    }

    async fn open(&self, table: &Arc<Table>, name: &str) -> StoreResult<Vec<Part>> {
        self.hook.call("open").await?;
        if !self.tables().contains_key(name) {
            return Err(StoreError::misconfigured("there is no such table"));
        }
        let (name, identity) = (name.to_owned(), format!("{:p}/{name}", self.tables));
        let part = Arc::new(MemoryPart { store: self.clone(), table: table.clone(), name: name.clone() });
        Ok(vec![Part {
            name,
            identity,
            referrers: Vec::new(),
            children: Vec::new(),
            period: None,
            max_lanes: 4,
            query: part.clone(),
            delete: part,
        }])
    }

    async fn replica_lag(&self) -> StoreResult<Option<Duration>> {
        self.hook.call("replica_lag").await.map(|()| *self.lag.lock().expect("no panic under the lock"))
    }
}

struct MemoryPart {
    store: MemoryStore,
    table: Arc<Table>,
    name: String,
}

impl MemoryPart {
    fn read(&self, key: i64, columns: &MemoryRow) -> Row {
        let value_of = |column: &str| columns.get(column).cloned().unwrap_or(Value::Null);
        let matched = self.table.matched(value_of);
        let tenant = self.table.tenant().column_name().map_or(Value::Null, value_of);
        Row { key: key.into(), tenant, time: value_of(&self.table.time().column), matched }
    }

    fn page(&self, tables: &Tables, first: i64, rows: usize) -> Vec<Row> {
        tables
            .get(&self.name)
            .into_iter()
            .flat_map(|all| all.range(first..))
            .take(rows)
            .map(|(key, columns)| self.read(*key, columns))
            .collect()
    }

    /// The row's content, if it is as it was found.
    fn content(&self, tables: &Tables, row: &Row) -> Option<Content> {
        let columns = tables.get(&self.name)?.get(&key(row)).filter(|columns| self.read(key(row), columns) == *row)?;
        let text: BTreeMap<_, _> = columns.iter().map(|(name, value)| (name, format!("{value:?}"))).collect();
        Some(Content { row: serde_json::json!(text).to_string(), children: None, position: key(row).to_string() })
    }
}

fn key(row: &Row) -> i64 {
    if let Value::Integer(key) = row.key { key as i64 } else { unreachable!("this store made the row") }
}

#[async_trait]
impl IAuditQueryPort for MemoryPart {
    fn find(self: Arc<Self>, _predicate: Predicate) -> RowStream {
        self.all()
    }

    fn all(self: Arc<Self>) -> RowStream {
        Box::pin(async_stream::try_stream! {
            let mut first = i64::MIN;
            loop {
                self.store.hook.call("find").await?;
                let page = self.page(&self.store.tables(), first, PAGE);
                let Some(last) = page.last() else { return };
                first = key(last) + 1;
                yield page;
            }
        })
    }

    async fn sample(&self) -> StoreResult<Vec<Row>> {
        self.store.hook.call("sample").await.map(|()| self.page(&self.store.tables(), i64::MIN, 200))
    }

    async fn contents(&self, rows: &[&Row]) -> StoreResult<Vec<Option<Content>>> {
        self.store.hook.call("contents").await?;
        let tables = self.store.tables();
        Ok(rows.iter().map(|row| self.content(&tables, row)).collect())
    }

    async fn row_bytes(&self) -> StoreResult<u64> {
        Ok(size_of::<Row>() as u64)
    }
}

#[async_trait]
impl IAuditDeletePort for MemoryPart {
    async fn delete(&self, batch: &Batch) -> StoreResult<Deletion> {
        self.store.hook.call("delete").await?;
        let fates = {
            let mut tables = self.store.tables();
            let fate = |expired: &crate::ports::Expired| {
                let unchanged =
                    |content: Content| expired.archived.is_none_or(|archived| archived == content.fingerprint());
                if !self.content(&tables, &expired.row).is_some_and(unchanged) {
                    return Fate::Changed;
                }
                tables.entry(self.name.clone()).or_default().remove(&key(&expired.row));
                Fate::Removed(Vec::new())
            };
            batch.rows().iter().map(fate).collect()
        };
        self.store.hook.call("deleted").await.map(|()| Deletion { fates, exact: true })
    }

    async fn drop_whole(&self, mut demolition: Demolition) -> StoreResult<Option<Demolition>> {
        self.store.hook.call("drop_whole").await?;
        let mut tables = self.store.tables();
        let admitted = self.page(&tables, i64::MIN, usize::MAX).iter().all(|row| demolition.admit(row, &row.time, 1));
        Ok((admitted && tables.remove(&self.name).is_some()).then_some(demolition))
    }
}

#[async_trait]
impl Fixture for MemoryStore {
    fn store(&self, _search: Forced) -> Arc<dyn IAuditStorePort> {
        Arc::new(self.clone())
    }

    async fn create(&self, table: &str, _layout: Layout, rows: &[TestRow]) {
        self.insert(table, rows);
    }

    async fn update(&self, table: &str, row: &TestRow) {
        self.insert(table, std::slice::from_ref(row));
    }

    async fn survivors(&self, table: &str) -> Vec<i64> {
        self.ids(table)
    }
}
