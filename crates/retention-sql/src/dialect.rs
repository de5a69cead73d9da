//! All that differs between engines.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use retention_core::{
    Row, Value,
    ports::{StoreError, StoreErrorKind, StoreResult},
};
use sqlx::AssertSqlSafe;

use crate::{
    mapping::Mapping,
    shape::{Column, Relation, Shape},
};

/// A host's connection pool. Any `PgPool`, `MySqlPool` or `SqlitePool` converts into one.
#[derive(Clone)]
pub struct Database(pub(crate) Arc<dyn Dialect>);

/// The one place where text becomes a statement. Names reach it through [`Dialect::name`] and values through
/// [`Dialect::literal`], and through nothing else.
pub(crate) fn statement(sql: &str) -> AssertSqlSafe<&str> {
    AssertSqlSafe(sql)
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Read,
    /// For one read of a whole table, planned as the server likes.
    Scan,
    /// For a batch: rows that it has read cannot change or gain a child unnoticed before it commits.
    Delete,
    /// For a drop, which waits only briefly for its locks.
    Drop,
    /// For the engine's own state: durable, and each statement sees the latest commits.
    State,
}

/// One transaction. Dropping it rolls back.
#[async_trait]
pub(crate) trait Session: Send {
    /// Returns the rows affected.
    async fn execute(&mut self, sql: &str) -> StoreResult<u64>;

    async fn fetch(&mut self, sql: &str) -> StoreResult<Vec<Vec<Value>>>;

    /// The cells of `SELECT {columns} {rest}`, column by column. An engine may pack them, as a row costs more than a cell.
    async fn fetch_columns(&mut self, columns: &[&str], rest: &str) -> StoreResult<Vec<Vec<Value>>>;

    /// Deletes the rows in one statement provided that all are as they were found, if the engine can, and returns how many went.
    async fn delete_unchanged(&mut self, _mapping: &Mapping, _rows: &[&Row]) -> StoreResult<Option<u64>> {
        Ok(None)
    }

    async fn commit(self: Box<Self>) -> StoreResult<()>;
}

/// `SELECT {pack(c0)}, {pack(c1)} … FROM (SELECT {columns} {rest})`.
pub(crate) fn packed(columns: &[&str], rest: &str, pack: impl Fn(&str) -> String) -> String {
    let outer = join((0..columns.len()).map(|at| pack(&format!("c{at}"))));
    format!(
        "SELECT {outer} FROM (SELECT {} {rest}) AS page",
        join(columns.iter().enumerate().map(|(at, column)| format!("{column} AS c{at}")))
    )
}

pub(crate) fn join(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}

pub(crate) fn is_in(dialect: &(impl Dialect + ?Sized), column: &str, values: &[Value]) -> String {
    format!("{column} IN ({})", join(values.iter().map(|value| dialect.literal(value))))
}

/// `$."a"."b"`
pub(crate) fn json_path(keys: &[&str]) -> String {
    keys.iter().fold("$".to_owned(), |path, key| format!("{path}.{}", serde_json::json!(key)))
}

/// An element within a JSON column.
pub(crate) struct JsonElement {
    /// As JSON text; NULL if it is missing.
    pub(crate) json: String,
    /// A string's own characters, comparable byte for byte.
    pub(crate) unquoted: String,
    /// Whether the column holds JSON at all, where its type does not promise that.
    pub(crate) well_formed: Option<String>,
}

/// Words that are all that differs.
pub(crate) struct Words {
    /// The function that finds text in text.
    pub(crate) position: &'static str,
    /// The type that holds any JSON number.
    pub(crate) number: &'static str,
    /// Ends a read whose rows must not change, where the transaction does not see to that.
    pub(crate) lock: &'static str,
    /// Whether it is `DELETE t FROM …`, which takes joins and index hints.
    pub(crate) delete_names_its_target: bool,
    /// Selects the present instant.
    pub(crate) now: &'static str,

    /// Surround `table VALUES (…)` to insert it unless its key is taken.
    pub(crate) insert_if_absent: [&'static str; 2],
    /// Ends an insert into `retention_state`, so that it replaces only lower versions.
    pub(crate) keep_higher_version: &'static str,
    /// The types of the state's keys and of its long text, and the options of its tables.
    pub(crate) state_types: [&'static str; 3],
    /// Keeps two processes from migrating at once, where DDL does not.
    pub(crate) migration_lock: Option<&'static str>,
}

pub(crate) const ON_CONFLICT_DO_NOTHING: [&str; 2] = ["INSERT INTO", "ON CONFLICT DO NOTHING"];
pub(crate) const ON_CONFLICT_KEEP_HIGHER: &str = "ON CONFLICT (name) DO UPDATE SET version = excluded.version, value = excluded.value \
                                                  WHERE retention_state.version < excluded.version";

#[async_trait]
pub(crate) trait Dialect: Send + Sync {
    fn words(&self) -> &'static Words;

    /// A quoted identifier.
    fn name(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    fn text(&self, text: &str) -> String;

    fn literal(&self, value: &Value) -> String {
        match value {
            Value::Bool(flag) => flag.to_string(),
            Value::Integer(integer) => integer.to_string(),
            Value::Float(number) if number.is_finite() => format!("{number:e}"),
            Value::Text(text) => self.text(text),
            Value::Bytes(bytes) => self.bytes(bytes),
            Value::Uuid(uuid) => format!("'{uuid}'"),
            // Every statement runs in UTC.
            Value::Instant(instant) => format!("'{}'", instant.naive_utc()),
            Value::Local(local) => format!("'{local}'"),
            Value::Date(date) => format!("'{date}'"),
            Value::List(values) => format!("({})", join(values.iter().map(|value| self.literal(value)))),
            Value::Null | Value::Float(_) | Value::Other => "NULL".to_owned(),
        }
    }

    fn bytes(&self, bytes: &[u8]) -> String {
        format!("X'{}'", hex::encode(bytes))
    }

    /// Holds where `column` equals one of `values`.
    fn one_of(&self, column: &str, values: &[Value]) -> String {
        is_in(self, column, values)
    }

    /// The same for a composite key, whose values are lists, in a form that still uses the index.
    fn one_of_tuples(&self, columns: &[String], tuples: &[Value]) -> String {
        is_in(self, &format!("({})", columns.join(", ")), tuples)
    }

    fn json(&self, column: &Column, path: &[&str]) -> JsonElement;

    /// Lists the distinct values of the first column of an index that pass the tests `first` and `last`, such as `>= 5`,
    /// by jumping from each to the next.
    fn distinct(&self, column: &str, from: &str, [first, last]: [&str; 2]) -> String {
        let next = |after: &str| {
            format!(
                "(SELECT {column} FROM {from} WHERE {column} {after} AND {column} {last} ORDER BY {column} LIMIT 1)"
            )
        };
        format!(
            "(WITH RECURSIVE jump(value) AS (SELECT {} UNION ALL SELECT {} FROM jump WHERE jump.value IS NOT NULL) SELECT value FROM jump)",
            next(first),
            next("> jump.value"),
        )
    }

    /// The statement that creates an index on a list of quoted columns.
    fn create_index(&self, table: &Relation, columns: &str) -> String;

    /// Keeps writers out of a table until the session ends.
    fn lock_table(&self, table: &Relation) -> Option<String>;

    /// The connections that the engine may use at once, and how many of them may delete.
    fn capacity(&self) -> (usize, usize);

    async fn begin(&self, mode: Mode) -> StoreResult<Box<dyn Session>>;

    /// The ordinary tables of one schema, or of the connection's own; with `everywhere`, of all that users make.
    async fn tables(
        &self,
        session: &mut dyn Session,
        schema: Option<&str>,
        everywhere: bool,
    ) -> StoreResult<Vec<(Option<String>, String)>>;

    async fn find_table(
        &self,
        session: &mut dyn Session,
        schema: Option<&str>,
        name: &str,
    ) -> StoreResult<Option<Relation>>;

    /// The physical tables that hold a table's rows.
    async fn leaves(&self, _session: &mut dyn Session, table: &Relation) -> StoreResult<Vec<Relation>> {
        Ok(vec![table.clone()])
    }

    async fn shape(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Shape>;

    /// Refuses if the catalog could be hiding a foreign key, and warns if that is only remotely so.
    async fn audit_visibility(&self, _session: &mut dyn Session, _table: &Relation) -> StoreResult<Option<String>> {
        Ok(None)
    }

    async fn delete_triggers(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Vec<String>>;

    /// Why the table must not be dropped, beside foreign keys and triggers.
    async fn drop_obstacle(&self, _session: &mut dyn Session, _table: &Relation) -> StoreResult<Option<&'static str>> {
        Ok(None)
    }

    /// Warnings about other things that delete from the table.
    async fn other_cleaners(&self, _session: &mut dyn Session, _table: &Relation) -> StoreResult<Vec<String>> {
        Ok(Vec::new())
    }

    async fn size(&self, session: &mut dyn Session, shape: &Shape) -> StoreResult<Size>;

    /// The estimated size of a row, in bytes.
    async fn row_bytes(&self, session: &mut dyn Session, shape: &Shape) -> StoreResult<u64>;

    async fn replica_lag(&self, replicas: &[Database]) -> StoreResult<Option<Duration>>;

    /// How far this server, a replica, is behind its source.
    async fn own_lag(&self) -> StoreResult<Duration> {
        Err(StoreError::misconfigured("a replica of a MySQL store must be a MySQL or MariaDB server"))
    }
}

/// Cheap estimates, apart from `pages`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Size {
    pub(crate) rows: u64,
    /// Exactly how many pages there are, for a table whose rows are addressed by position.
    pub(crate) pages: u64,
}

/// Half of a host's pool, so that the host always has the rest.
pub(crate) fn half_of<DB: sqlx::Database>(pool: &sqlx::Pool<DB>) -> usize {
    (pool.options().get_max_connections() as usize / 2).max(1)
}

/// `kind` sorts the server's own errors. Any other may have come after a commit.
pub(crate) fn store_error(
    error: sqlx::Error,
    kind: impl Fn(&dyn sqlx::error::DatabaseError) -> StoreErrorKind,
) -> StoreError {
    match error {
        sqlx::Error::Database(error) => StoreError::new(kind(&*error), error.message()),
        sqlx::Error::PoolTimedOut => StoreError::new(
            StoreErrorKind::Timeout,
            "no connection came in time; check that the server is up and reachable",
        ),
        other => StoreError::unavailable(other),
    }
}

/// Reads the cells of a catalog query. A missing or mistyped one is empty, zero or false.
pub(crate) trait Cells {
    fn text(&self, at: usize) -> String;
    fn number(&self, at: usize) -> i64;

    fn flag(&self, at: usize) -> bool {
        self.number(at) != 0
    }
}

impl Cells for [Value] {
    fn text(&self, at: usize) -> String {
        match self.get(at) {
            Some(Value::Text(text)) => text.clone(),
            Some(Value::Bytes(bytes)) => String::from_utf8_lossy(bytes).into_owned(),
            _ => String::new(),
        }
    }

    fn number(&self, at: usize) -> i64 {
        match self.get(at) {
            Some(Value::Integer(integer)) => *integer as i64,
            Some(Value::Float(number)) => *number as i64,
            Some(Value::Bool(flag)) => (*flag).into(),
            _ => 0,
        }
    }
}
