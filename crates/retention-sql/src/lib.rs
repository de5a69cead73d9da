//! Retention's adapters for PostgreSQL 14+, MySQL 8.0.22+, MariaDB 10.6+ and SQLite, each behind a feature:
//! `postgres`, `mysql` (for both), `sqlite`.
//!
//! [`SqlStore`] purges the host's audit tables and [`SqlState`] keeps the engine's own state. Both work on the host's
//! pool, leave no setting or prepared statement on its connections, and leave the choice of TLS to the host.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), sqlx::Error> {
//! use retention_sql::{SqlState, SqlStore};
//!
//! let pool = sqlx::SqlitePool::connect("sqlite::memory:").await?;
//! let (state, store) = (SqlState::new(pool.clone()), SqlStore::new(pool));
//! # Ok(()) }
//! ```
//!
//! Inside, everything is written once against `dialect`, which has one small implementation for each engine. `shape` is
//! what a catalog says of a table, `mapping` turns sources into SQL over it, and `part` finds and deletes its rows.
#![cfg_attr(not(all(feature = "postgres", feature = "mysql", feature = "sqlite")), allow(dead_code))]

mod dialect;
mod filter;
mod mapping;
#[cfg(feature = "mysql")]
mod mysql;
mod narrowing;
mod part;
#[cfg(feature = "postgres")]
mod postgres;
mod shape;
#[cfg(feature = "sqlite")]
mod sqlite;
mod state;
mod store;

pub use dialect::Database;
pub use state::SqlState;
pub use store::SqlStore;
