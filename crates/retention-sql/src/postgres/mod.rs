//! PostgreSQL. Every statement is unnamed and inside a transaction, and every setting is `LOCAL`, so it also works
//! behind PgBouncer in transaction mode.

mod catalog;
mod session;
mod wire;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use retention_core::{
    Value,
    ports::{StoreError, StoreResult},
};
use sqlx::PgPool;

use crate::{
    Database,
    dialect::{
        Cells, Dialect, JsonElement, Mode, ON_CONFLICT_DO_NOTHING, ON_CONFLICT_KEEP_HIGHER, Session, Size, Words,
        half_of, is_in, join,
    },
    shape::{Column, Relation, Shape},
};

struct Postgres(PgPool);

impl From<PgPool> for Database {
    fn from(pool: PgPool) -> Self {
        Self(Arc::new(Postgres(pool)))
    }
}

#[async_trait]
impl Dialect for Postgres {
    fn words(&self) -> &'static Words {
        &Words {
            position: "strpos",
            number: "numeric",
            lock: "",
            delete_names_its_target: false,
            now: "SELECT now()",

            insert_if_absent: ON_CONFLICT_DO_NOTHING,
            keep_higher_version: ON_CONFLICT_KEEP_HIGHER,
            state_types: ["TEXT COLLATE \"C\"", "TEXT", ""],
            migration_lock: Some("SELECT pg_advisory_xact_lock(hashtext('retention_migrations'))"),
        }
    }

    /// An escape string means the same whatever `standard_conforming_strings` is.
    fn text(&self, text: &str) -> String {
        format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
    }

    fn bytes(&self, bytes: &[u8]) -> String {
        format!("E'\\\\x{}'", hex::encode(bytes))
    }

    /// One array is parsed several times as fast as a list of constants.
    fn one_of(&self, column: &str, values: &[Value]) -> String {
        let element = |value: &Value| match value {
            Value::Integer(integer) => Some(integer.to_string()),
            Value::Uuid(uuid) => Some(uuid.to_string()),
            _ => None,
        };
        let of_type = if matches!(values, [Value::Uuid(_), ..]) { "uuid" } else { "int8" };
        match values.iter().map(element).collect::<Option<Vec<_>>>() {
            Some(elements) => format!("{column} = ANY ('{{{}}}'::{of_type}[])", elements.join(",")),
            None => is_in(self, column, values),
        }
    }

    fn json(&self, column: &Column, path: &[&str]) -> JsonElement {
        let (document, path) = (&column.sql, join(path.iter().map(|key| self.text(key))));
        let element = |operator| format!("({document}::jsonb {operator} ARRAY[{path}]::text[])");
        JsonElement { json: element("#>") + "::text", unquoted: element("#>>"), well_formed: None }
    }

    fn create_index(&self, table: &Relation, columns: &str) -> String {
        // A partitioned table cannot be indexed concurrently.
        format!(
            "CREATE INDEX {}ON {} ({columns});",
            if table.leaf_identities.is_empty() { "CONCURRENTLY " } else { "" },
            table.sql
        )
    }

    fn lock_table(&self, table: &Relation) -> Option<String> {
        Some(format!("LOCK TABLE ONLY {} IN SHARE MODE", table.sql))
    }

    fn capacity(&self) -> (usize, usize) {
        (half_of(&self.0), half_of(&self.0))
    }

    async fn begin(&self, mode: Mode) -> StoreResult<Box<dyn Session>> {
        session::begin(&self.0, mode).await
    }

    async fn tables(
        &self,
        session: &mut dyn Session,
        schema: Option<&str>,
        everywhere: bool,
    ) -> StoreResult<Vec<(Option<String>, String)>> {
        let within = match schema {
            _ if everywhere => {
                "NOT c.relispartition AND n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'".to_owned()
            }
            Some(schema) => format!("n.nspname = {}", self.text(schema)),
            None => "n.nspname = current_schema()".to_owned(),
        };
        let sql = format!(
            "SELECT n.nspname::text, c.relname::text, n.nspname = current_schema() FROM pg_class c
             JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.relkind IN ('r', 'p') AND {within} ORDER BY 1, 2"
        );
        Ok(session.fetch(&sql).await?.iter().map(|row| ((!row.flag(2)).then(|| row.text(0)), row.text(1))).collect())
    }

    async fn find_table(
        &self,
        session: &mut dyn Session,
        schema: Option<&str>,
        name: &str,
    ) -> StoreResult<Option<Relation>> {
        let qualified = schema.into_iter().chain([name]).map(|name| self.name(name)).collect::<Vec<_>>().join(".");
        // The second test is for a name so long that the server would cut it down to another's.
        let exactly =
            format!("c.oid = to_regclass({}) AND c.relname::text = {}", self.text(&qualified), self.text(name));
        Ok(self.relations(session, &exactly).await?.pop())
    }

    async fn leaves(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Vec<Relation>> {
        self.descendants(session, table).await
    }

    async fn shape(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Shape> {
        self.read_shape(session, table).await
    }

    async fn delete_triggers(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Vec<String>> {
        let sql = format!(
            "SELECT DISTINCT tgname::text FROM pg_trigger WHERE tgrelid IN {} AND NOT tgisinternal AND tgtype & 8 <> 0",
            self.lineage(table)
        );
        Ok(session.fetch(&sql).await?.iter().map(|row| row.text(0)).collect())
    }

    async fn drop_obstacle(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Option<&'static str>> {
        let (oid, lineage) = (self.oid(table), self.lineage(table));
        let sql = format!(
            "SELECT EXISTS (SELECT FROM pg_publication_tables WHERE to_regclass(format('%I.%I', schemaname, tablename)) IN {lineage}),
                    EXISTS (SELECT FROM pg_inherits WHERE inhparent = {oid})"
        );
        let found = session.fetch(&sql).await?.remove(0);
        let obstacles = ["a drop would not reach its logical subscribers", "other tables inherit from it"];
        Ok(obstacles.into_iter().enumerate().find(|(at, _)| found.flag(*at)).map(|(_, obstacle)| obstacle))
    }

    async fn other_cleaners(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Vec<String>> {
        let (lineage, mut warnings) = (self.lineage(table), Vec::new());
        let partman =
            "SELECT c.oid::regclass::text FROM pg_class c JOIN pg_extension e ON e.extnamespace = c.relnamespace
                       WHERE e.extname = 'pg_partman' AND c.relname = 'part_config'
                         AND has_schema_privilege(c.relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')";
        for config in session.fetch(partman).await? {
            let sql = format!(
                "SELECT p.retention FROM {} p, pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
                 WHERE c.oid IN {lineage} AND p.parent_table = n.nspname || '.' || c.relname AND p.retention IS NOT NULL",
                config.text(0)
            );
            warnings.extend(session.fetch(&sql).await?.iter().map(|row| {
                format!("pg_partman removes its partitions after {}, whatever the floors and holds; set that retention to NULL", row.text(0))
            }));
        }
        Ok(warnings)
    }

    async fn size(&self, session: &mut dyn Session, shape: &Shape) -> StoreResult<Size> {
        let sql = format!(
            "SELECT pg_relation_size(oid) / current_setting('block_size')::int8,
                    CASE WHEN reltuples > 0 AND relpages > 0 THEN reltuples::float8 / relpages ELSE 25 END * 1000
             FROM pg_class WHERE oid = {}",
            self.oid(&shape.relation)
        );
        let found = session.fetch(&sql).await?.concat();
        let pages = found.number(0) as u64;
        Ok(Size { rows: pages * found.number(1) as u64 / 1000, pages })
    }

    async fn row_bytes(&self, session: &mut dyn Session, shape: &Shape) -> StoreResult<u64> {
        let stored = session.fetch(&format!("SELECT pg_total_relation_size({})", self.oid(&shape.relation))).await?;
        Ok(stored.concat().number(0) as u64 / self.size(session, shape).await?.rows.max(1))
    }

    async fn replica_lag(&self, _replicas: &[Database]) -> StoreResult<Option<Duration>> {
        let sql = "SELECT count(*), count(state), (extract(epoch FROM max(replay_lag)) * 1000)::int8,
                          (SELECT count(*) FROM pg_replication_slots WHERE slot_type = 'physical' AND NOT active),
                          count(*) FILTER (WHERE state = 'catchup')
                   FROM pg_stat_replication WHERE state IS DISTINCT FROM 'backup'";
        let found = self.begin(Mode::Read).await?.fetch(sql).await?.concat();
        match (found.number(0), found.number(1)) {
            _ if found.flag(3) => {
                Err(StoreError::unavailable("a replica's slot is inactive; reconnect the replica or drop the slot"))
            }
            (all, visible) if visible < all => {
                Err(StoreError::misconfigured("this role cannot see replication; grant it pg_read_all_stats"))
            }
            _ if found.flag(4) => Err(StoreError::unavailable("a replica is still catching up")),
            (0, _) => Ok(None),
            _ => Ok(Some(Duration::from_millis(found.number(2) as u64))),
        }
    }
}
