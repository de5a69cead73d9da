//! A database that is connected on first use, so that a command waits only for those it needs.

mod address;
mod connect;

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

pub(crate) use address::Address;
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use connect::{Adapters, connect};
use retention_core::{
    ports::{IAuditStorePort, IStatePort, Part, Record, StoreError, StoreResult, TableDescription},
    source::Table,
};
use sqlx::{
    ConnectOptions, Connection,
    sqlite::{SqliteConnectOptions, SqliteJournalMode},
};
use tokio::{sync::OnceCell, time::timeout};

/// For this long after a failure to connect, callers get that failure and do not each wait for their own.
const RETRY_AFTER: Duration = Duration::from_secs(2);

pub(crate) struct Database {
    address: Address,
    adapters: OnceCell<Adapters>,
    last_failure: Mutex<Option<(Instant, StoreError)>>,
}

impl Database {
    pub(crate) fn at(address: Address) -> Arc<Self> {
        Arc::new(Self { address, adapters: OnceCell::new(), last_failure: Mutex::default() })
    }

    /// Among other things, this folds SQLite's write-ahead log into its file, so that a copy of the file is whole.
    pub(crate) async fn close(&self) {
        if let Some(adapters) = self.adapters.get() {
            _ = timeout(Duration::from_secs(2), (adapters.close)()).await;
        }
    }

    async fn adapters(&self) -> StoreResult<&Adapters> {
        let last_failure = || self.last_failure.lock().expect("nothing panics under this lock");
        let attempt = || async {
            if let Some((_, failure)) = last_failure().clone().filter(|(at, _)| at.elapsed() < RETRY_AFTER) {
                return Err(failure);
            }
            connect(&self.address).await.map_err(|cause| {
                let failure = StoreError::unavailable(format!("cannot connect to {}: {cause}", self.address.place()));
                last_failure().insert((Instant::now(), failure)).1.clone()
            })
        };
        self.adapters.get_or_try_init(attempt).await
    }

    fn missing_file(&self) -> Option<&SqliteConnectOptions> {
        let Address::Sqlite(options) = &self.address else { return None };
        options.get_filename().try_exists().is_ok_and(|exists| !exists).then_some(options)
    }
}

#[async_trait]
impl IAuditStorePort for Database {
    async fn now(&self) -> StoreResult<DateTime<Utc>> {
        self.adapters().await?.store.now().await
    }

    async fn table_names(&self, schema: Option<String>) -> StoreResult<Vec<String>> {
        self.adapters().await?.store.table_names(schema).await
    }

    async fn open(&self, table: &Arc<Table>, name: &str) -> StoreResult<Vec<Part>> {
        self.adapters().await?.store.open(table, name).await
    }

    async fn describe(&self) -> StoreResult<Vec<TableDescription>> {
        self.adapters().await?.store.describe().await
    }

    async fn replica_lag(&self) -> StoreResult<Option<Duration>> {
        self.adapters().await?.store.replica_lag().await
    }
}

#[async_trait]
impl IStatePort for Database {
    async fn create(&self) -> StoreResult<()> {
        // A journal mode lasts, so it is chosen only for a file of our own making.
        if let Some(options) = self.missing_file() {
            let options = options.clone().create_if_missing(true).journal_mode(SqliteJournalMode::Wal);
            let created = async { options.connect().await?.close().await }.await;
            let cure = "check that its folder exists and can be written";
            created.map_err(|cause| {
                StoreError::unavailable(format!("cannot create {}: {cause}; {cure}", self.address.place()))
            })?;
            self.last_failure.lock().expect("nothing panics under this lock").take();
        }
        self.adapters().await?.state.create().await
    }

    async fn exists(&self) -> StoreResult<bool> {
        Ok(self.missing_file().is_none() && self.adapters().await?.state.exists().await?)
    }

    async fn append(&self, number: u64, line: &str) -> StoreResult<bool> {
        self.adapters().await?.state.append(number, line).await
    }

    async fn entries(&self, first: u64, limit: usize) -> StoreResult<Vec<String>> {
        self.adapters().await?.state.entries(first, limit).await
    }

    async fn put(&self, records: &[Record]) -> StoreResult<bool> {
        self.adapters().await?.state.put(records).await
    }

    async fn range(&self, from: &str, until: &str, limit: usize) -> StoreResult<Vec<Record>> {
        self.adapters().await?.state.range(from, until, limit).await
    }
}
