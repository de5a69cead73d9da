//! Opens the adapters of one database, or says within seconds why it cannot.

use std::{sync::Arc, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use mongodb::{
    bson::doc,
    options::{ClientOptions, ConnectionString},
};
use retention_core::ports::{IAuditStorePort, IStatePort};
use retention_mongo::{MongoState, MongoStore};
use retention_sql::{SqlState, SqlStore};
use sqlx::{ConnectOptions, Connection, Pool, mysql::MySqlPoolOptions, pool::PoolOptions, sqlite::SqliteSynchronous};
use tokio::time::{sleep, timeout};

use super::Address;

/// The engine takes half of a pool: four lanes, and two readers that stay ahead of them.
const CONNECTIONS: u32 = 12;
/// Batches rewrite the same index pages, so a checkpoint every 64 MB copies far less than SQLite's own, every 4 MB.
const SQLITE_SETTINGS: [(&str, &str); 2] = [("wal_autocheckpoint", "16000"), ("cache_size", "-8000")];
const PATIENCE: Duration = Duration::from_secs(5);
/// A connection that has idled this long is tested before use, since a server or firewall may have dropped it.
const STALE_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Adapters {
    pub(super) store: Arc<dyn IAuditStorePort>,
    pub(super) state: Arc<dyn IStatePort>,
    pub(super) close: Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>,
}

pub(super) async fn connect(address: &Address) -> Result<Adapters, String> {
    macro_rules! sql {
        ($options:expr $(, $replicas:expr)?) => {{
            let pool = pool($options).await?;
            let store = SqlStore::new(pool.clone());
            $(let store = $replicas.fold(store, SqlStore::with_replica);)?
            Ok(Adapters {
                store: Arc::new(store),
                state: Arc::new(SqlState::new(pool.clone())),
                close: Box::new(move || {
                    let pool = pool.clone();
                    async move { pool.close().await }.boxed()
                }),
            })
        }};
    }
    match address {
        Address::Postgres(options) => sql!(*options.clone()),
        Address::MySql(options, replicas) => {
            let lazy = |replica| {
                MySqlPoolOptions::new().max_connections(1).acquire_timeout(PATIENCE).connect_lazy_with(replica)
            };
            sql!(*options.clone(), replicas.iter().cloned().map(lazy))
        }
        Address::Sqlite(options) if !options.get_filename().is_file() => {
            Err("there is no such file; correct the path, which is relative to the configuration".to_owned())
        }
        Address::Sqlite(options) => {
            let durable = options.clone().synchronous(SqliteSynchronous::Full);
            sql!(SQLITE_SETTINGS.into_iter().fold(durable, |options, (name, value)| options.pragma(name, value)))
        }
        Address::Mongo(url) => mongo(*url.clone()).await.map_err(|error| error.kind.to_string()),
    }
}

async fn pool<O>(options: O) -> Result<Pool<<O::Connection as Connection>::Database>, String>
where
    O: ConnectOptions<Connection: Sized>,
    <O::Connection as Connection>::Database: sqlx::Database<Connection = O::Connection>,
{
    let pool = PoolOptions::<<O::Connection as Connection>::Database>::new()
        .max_connections(CONNECTIONS)
        .acquire_timeout(2 * PATIENCE)
        .test_before_acquire(false)
        .before_acquire(|connection, use_of| {
            async move { Ok(use_of.idle_for < STALE_AFTER || connection.ping().await.is_ok()) }.boxed()
        })
        .connect_lazy_with(options.clone());
    // The pool silently retries a refused connection until it times out. One made beside it reveals the cause.
    let beside = async {
        sleep(Duration::from_millis(500)).await;
        options.connect().await?.close().await
    };
    let first = async {
        tokio::select! {
            acquired = pool.acquire() => acquired.map(drop),
            Err(cause) = beside => Err(cause),
        }
    };
    match timeout(PATIENCE, first).await {
        Ok(Ok(())) => Ok(pool),
        Ok(Err(sqlx::Error::Io(cause))) => Err(cause.to_string()),
        Ok(Err(sqlx::Error::Database(cause))) => Err(cause.message().to_owned()),
        Ok(Err(cause)) => Err(cause.to_string()),
        Err(_) => Err(format!("no answer in {PATIENCE:?}")),
    }
}

async fn mongo(url: ConnectionString) -> mongodb::error::Result<Adapters> {
    let mut options = ClientOptions::parse(url).await?;
    options.max_pool_size.get_or_insert(CONNECTIONS);
    options.server_selection_timeout.get_or_insert(PATIENCE);
    let database = mongodb::Client::with_options(options)?.default_database().expect("an address names its database");
    database.run_command(doc! { "ping": 1 }).await?;
    Ok(Adapters {
        store: Arc::new(MongoStore::new(database.clone())),
        state: Arc::new(MongoState::new(database)),
        close: Box::new(|| async {}.boxed()),
    })
}
