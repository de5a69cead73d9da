//! SQLite. Any column can hold any type, so the catalog's types only guide, and core reads each value for what it is.

mod catalog;
mod guard;
mod session;
mod writer;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use retention_core::{Value, ports::StoreResult};
use sqlx::SqlitePool;

use crate::{
    Database,
    dialect::{
        Cells, Dialect, JsonElement, Mode, ON_CONFLICT_DO_NOTHING, ON_CONFLICT_KEEP_HIGHER, Session, Size, Words,
        half_of, join, json_path,
    },
    shape::{Column, Key, Relation, Shape},
};

struct Sqlite {
    pool: SqlitePool,
    writer: writer::Writer,
}

impl From<SqlitePool> for Database {
    fn from(pool: SqlitePool) -> Self {
        Self(Arc::new(Sqlite { pool, writer: writer::Writer::default() }))
    }
}

#[async_trait]
impl Dialect for Sqlite {
    fn words(&self) -> &'static Words {
        &Words {
            position: "instr",
            number: "NUMERIC",
            lock: "",
            delete_names_its_target: false,
            now: "SELECT strftime('%Y-%m-%dT%H:%M:%fZ')",

            insert_if_absent: ON_CONFLICT_DO_NOTHING,
            keep_higher_version: ON_CONFLICT_KEEP_HIGHER,
            state_types: ["TEXT", "TEXT", ""],
            migration_lock: None,
        }
    }

    /// A name in double quotes that names nothing is taken for a string; one in backticks is an error.
    fn name(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    fn text(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''").replace('\0', "' || char(0) || '"))
    }

    fn one_of_tuples(&self, columns: &[String], tuples: &[Value]) -> String {
        let parts = join((1..=columns.len()).map(|at| format!("column{at}")));
        let tuples = join(tuples.iter().map(|tuple| self.literal(tuple)));
        format!("({}) IN (SELECT {parts} FROM (VALUES {tuples}))", columns.join(", "))
    }

    fn json(&self, column: &Column, path: &[&str]) -> JsonElement {
        let (document, path) = (&column.sql, self.text(&json_path(path)));
        JsonElement {
            json: format!("({document} -> {path})"),
            unquoted: format!("({document} ->> {path})"),
            // 5 accepts JSON as text and as JSONB.
            well_formed: Some(format!("json_valid({document}, 5)")),
        }
    }

    fn create_index(&self, table: &Relation, columns: &str) -> String {
        let index = format!("{}_{}", table.name, columns.replace('`', "").replace(", ", "_"));
        format!("CREATE INDEX {} ON {} ({columns});", self.name(&index), self.name(&table.name))
    }

    /// The transaction already holds the database's one write lock.
    fn lock_table(&self, _table: &Relation) -> Option<String> {
        None
    }

    /// One batch writes while the next waits to take over its connection.
    fn capacity(&self) -> (usize, usize) {
        (half_of(&self.pool), half_of(&self.pool).min(2))
    }

    async fn begin(&self, mode: Mode) -> StoreResult<Box<dyn Session>> {
        session::begin(self, mode).await
    }

    async fn tables(
        &self,
        session: &mut dyn Session,
        schema: Option<&str>,
        _: bool,
    ) -> StoreResult<Vec<(Option<String>, String)>> {
        let schema = self.text(schema.unwrap_or("main"));
        let sql = format!(
            "SELECT name FROM pragma_table_list WHERE schema = {schema} AND type = 'table' AND name NOT GLOB 'sqlite_*' ORDER BY 1"
        );
        Ok(session.fetch(&sql).await?.iter().map(|row| (None, row.text(0))).collect())
    }

    async fn find_table(
        &self,
        session: &mut dyn Session,
        schema: Option<&str>,
        name: &str,
    ) -> StoreResult<Option<Relation>> {
        self.find(session, schema.unwrap_or("main"), name).await
    }

    async fn shape(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Shape> {
        self.read_shape(session, table).await
    }

    /// The catalog does not say what a trigger is for, so any that mentions deleting counts.
    async fn delete_triggers(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Vec<String>> {
        let (schema, name) = (self.name(&table.schema), self.text(&table.name));
        let sql = format!(
            "SELECT name FROM {schema}.sqlite_schema WHERE type = 'trigger' AND tbl_name = {name} COLLATE NOCASE AND sql LIKE '%delete%'"
        );
        Ok(session.fetch(&sql).await?.iter().map(|row| row.text(0)).collect())
    }

    /// There are no more rows than fit in the file, nor than the span of the row ids.
    async fn size(&self, session: &mut dyn Session, shape: &Shape) -> StoreResult<Size> {
        let (table, schema) = (&shape.relation.sql, self.text(&shape.relation.schema));
        let span = match &shape.key {
            Ok(Key::Columns { names, hint }) if !hint.is_empty() => {
                format!("(SELECT max({0}) FROM {table}) - (SELECT min({0}) FROM {table}) + 1", names[0])
            }
            _ => i64::MAX.to_string(),
        };
        let sql = format!(
            "SELECT {span}, page_count * page_size FROM pragma_page_count({schema}), pragma_page_size({schema})"
        );
        let found = session.fetch(&sql).await?.concat();
        let fitting = found.number(1) as u64 / self.row_bytes(session, shape).await?;
        Ok(Size { rows: fitting.min(found.number(0) as u64), pages: 0 })
    }

    async fn row_bytes(&self, session: &mut dyn Session, shape: &Shape) -> StoreResult<u64> {
        let lengths = shape.columns.iter().take(500).map(|column| format!("coalesce(octet_length({}), 0)", column.sql));
        let (bytes, table) = (lengths.collect::<Vec<_>>().join(" + "), &shape.relation.sql);
        let sql = format!("SELECT avg(bytes) FROM (SELECT {bytes} AS bytes FROM {table} AS t LIMIT 100)");
        Ok(session.fetch(&sql).await?.concat().number(0).max(1) as u64)
    }

    async fn replica_lag(&self, _replicas: &[Database]) -> StoreResult<Option<Duration>> {
        Ok(None)
    }
}
