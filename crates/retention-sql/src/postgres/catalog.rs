use retention_core::{
    Value,
    ports::{ColumnKind, StoreError, StoreResult},
};

use super::Postgres;
use crate::{
    dialect::{Cells, Dialect, Session},
    shape::{Column, ForeignKey, Index, Key, RangeBounds, Relation, Shape, runs},
};

/// Selects a [`Relation`] for the table `c` in the namespace `n`. The server's start time tells servers apart and needs no right.
const RELATION: &str = "n.nspname::text, c.relname::text, c.relkind = 'p',
    concat_ws('/', extract(epoch FROM pg_postmaster_start_time()), current_database()), c.oid::int8,
    CASE WHEN c.relkind = 'p' THEN (SELECT string_agg(relid::oid::text, ' ') FROM pg_partition_tree(c.oid)) END";

impl Postgres {
    pub(super) fn oid(&self, table: &Relation) -> String {
        format!("{}::regclass::oid", self.text(&table.sql))
    }

    /// The table and the partitioned tables above it.
    pub(super) fn lineage(&self, table: &Relation) -> String {
        format!("(SELECT {0} UNION SELECT relid::oid FROM pg_partition_ancestors({0}))", self.oid(table))
    }

    fn relation(&self, cells: &[Value]) -> Relation {
        let (schema, name) = (cells.text(0), cells.text(1));
        let sql = format!("{}.{}", self.name(&schema), self.name(&name));
        let identity = |oid: &str| format!("{}/{oid}", cells.text(3));
        Relation {
            from: if cells.flag(2) { sql.clone() } else { format!("ONLY {sql}") },
            identity: identity(&cells.number(4).to_string()),
            leaf_identities: cells.text(5).split_whitespace().map(identity).collect(),
            schema,
            name,
            sql,
        }
    }

    pub(super) async fn relations(&self, session: &mut dyn Session, condition: &str) -> StoreResult<Vec<Relation>> {
        let sql = format!(
            "SELECT {RELATION} FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE {condition} ORDER BY 2, 1"
        );
        Ok(session.fetch(&sql).await?.iter().map(|row| self.relation(row)).collect())
    }

    /// Leaves are addressed directly, because a `ctid` repeats across partitions. That bypasses what is set on their
    /// parents, so a parent with row-level security, a delete rule or a statement trigger is refused here.
    pub(super) async fn descendants(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Vec<Relation>> {
        let tree = format!(
            "(WITH RECURSIVE tree(oid) AS (SELECT {} UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = tree.oid) SELECT oid FROM tree)",
            self.oid(table)
        );
        let sql = format!(
            "SELECT {RELATION}, row_security_active(c.oid), c.relkind IN ('r', 'p'),
                    c.relhasrules AND EXISTS (SELECT FROM pg_rewrite WHERE ev_class = c.oid AND ev_type = '4'),
                    current_setting('server_version_num')::int8 < 140000,
                    c.relhassubclass AND EXISTS (SELECT FROM pg_trigger
                        WHERE tgrelid = c.oid AND NOT tgisinternal AND tgenabled <> 'D' AND tgtype & 9 = 8)
             FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid IN {tree} ORDER BY 2, 1"
        );
        let tables = session.fetch(&sql).await?;
        let fault = tables.iter().find_map(|row| match () {
            () if row.flag(9) => Some("PostgreSQL 14 or later is needed".to_owned()),
            () if row.flag(6) => Some(format!(
                "row-level security may hide rows of {} from this role; use its owner or a role with BYPASSRLS",
                row.text(1)
            )),
            () if !row.flag(7) => {
                Some(format!("{} is a view or a foreign table; name the table that holds the rows", row.text(1)))
            }
            () if row.flag(8) => Some(format!("a rule rewrites deletes on {}; drop the rule", row.text(1))),
            () if row.flag(10) => Some(format!(
                "deleting from the partitions of {} would bypass its statement trigger; make it FOR EACH ROW",
                row.text(1)
            )),
            () => None,
        });
        fault.map_or(Ok(()), |fault| Err(StoreError::misconfigured(fault)))?;
        Ok(tables.iter().filter(|row| !row.flag(2)).map(|row| self.relation(row)).collect())
    }

    pub(super) async fn read_shape(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Shape> {
        let oid = self.oid(table);
        let columns = format!(
            "SELECT a.attname::text, b.typname::text, b.typtype = 'e', NOT a.attnotnull,
                    (SELECT NOT collisdeterministic FROM pg_collation WHERE oid = a.attcollation)
             FROM pg_attribute a JOIN pg_type d ON d.oid = a.atttypid JOIN pg_type b ON b.oid = coalesce(nullif(d.typbasetype, 0), d.oid)
             WHERE a.attrelid = {oid} AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum"
        );
        let columns = session.fetch(&columns).await?.iter().map(|row| self.column(row)).collect();

        // A column keeps an index in its own order only under its own collation and default operator class.
        let indexes = format!(
            "SELECT i.indexrelid::int8, i.indisprimary,
                    (SELECT a.attname::text FROM pg_attribute a WHERE a.attrelid = i.indrelid AND a.attnum = i.indkey[k]
                        AND a.attcollation = i.indcollation[k]
                        AND EXISTS (SELECT FROM pg_opclass WHERE oid = i.indclass[k] AND opcdefault AND opcmethod = 403))
             FROM pg_index i, generate_series(0, i.indnkeyatts - 1) k
             WHERE i.indrelid = {oid} AND i.indisvalid AND i.indpred IS NULL ORDER BY 1, k"
        );
        let indexes = session.fetch(&indexes).await?;
        let allows_twins = !indexes.iter().any(|row| row.flag(1));
        let index = |rows: &[Vec<Value>]| Index {
            columns: rows.iter().map(|row| row.text(2)).take_while(|name| !name.is_empty()).collect(),
            hint: String::new(),
            collation: None,
        };

        let facts = format!(
            "SELECT c.relispartition, EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND confrelid IN {}) FROM pg_class c WHERE c.oid = {oid}",
            self.lineage(table)
        );
        let facts = session.fetch(&facts).await?.concat();
        Ok(Shape {
            relation: table.clone(),
            columns,
            folds_names: false,
            key: Ok(Key::Position),
            indexes: runs(&indexes).map(index).collect(),
            referrers: if facts.flag(1) { self.referrers(session, table).await? } else { Vec::new() },
            row_json: Some("row_to_json(t.*)::text"),
            allows_twins,
            range: if facts.flag(0) { self.range(session, table).await? } else { None },
        })
    }

    fn column(&self, row: &[Value]) -> Column {
        let (name, type_name) = (row.text(0), row.text(1));
        let (kind, cast) = match type_name.as_str() {
            "int2" | "int4" | "int8" => (ColumnKind::Integer, "int8"),
            "numeric" | "float4" | "float8" => (ColumnKind::Number, "text"),
            "bool" => (ColumnKind::Bool, "bool"),
            "text" | "varchar" | "bpchar" | "citext" | "name" => (ColumnKind::Text, "text"),
            _ if row.flag(2) => (ColumnKind::Text, "text"),
            "uuid" => (ColumnKind::Uuid, "uuid"),
            "bytea" => (ColumnKind::Bytes, "bytea"),
            "timestamptz" => (ColumnKind::Instant, "timestamptz"),
            "timestamp" => (ColumnKind::Local, "timestamp"),
            "date" => (ColumnKind::Date, "date"),
            "json" | "jsonb" => (ColumnKind::Json, "text"),
            _ => (ColumnKind::Other, "text"),
        };
        let quoted = self.name(&name);
        let mut column = Column::plain(name, &quoted, kind, row.flag(3));
        column.read = format!("{}::{cast}", column.sql);
        column.loose = kind == ColumnKind::Text && (row.flag(4) || type_name == "citext");
        if kind == ColumnKind::Text && (column.loose || !matches!(type_name.as_str(), "text" | "varchar")) {
            column.read = format!("({} COLLATE \"C\")", column.read);
            column.text = Some(column.read.clone());
        }
        column
    }

    async fn referrers(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Vec<ForeignKey>> {
        let name = |table: &str, number: &str| {
            format!("(SELECT attname::text FROM pg_attribute WHERE attrelid = f.{table} AND attnum = f.{number}[k])")
        };
        // A key to or from a partitioned table is copied for each partition; the original covers them all.
        let sql = format!(
            "SELECT f.oid::int8, {}, {}, {RELATION}
             FROM pg_constraint f JOIN pg_class c ON c.oid = f.conrelid JOIN pg_namespace n ON n.oid = c.relnamespace, generate_subscripts(f.conkey, 1) k
             WHERE f.contype = 'f' AND f.conparentid = 0
               AND (f.confrelid IN {} OR f.confrelid IN (SELECT relid::oid FROM pg_partition_tree({}))) ORDER BY 1, k",
            name("conrelid", "conkey"),
            name("confrelid", "confkey"),
            self.lineage(table),
            self.oid(table),
        );
        let key = |rows: &[Vec<Value>]| ForeignKey {
            child: self.relation(&rows[0][3..]),
            is_ambiguous: false,
            columns: rows.iter().map(|row| (self.name(&row.text(1)), self.name(&row.text(2)))).collect(),
        };
        Ok(runs(&session.fetch(&sql).await?).map(key).collect())
    }

    /// From the catalog and never from the name, whose form differs between versions of pg_partman.
    async fn range(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Option<RangeBounds>> {
        let sql = format!(
            "SELECT a.attname::text, pg_get_expr(c.relpartbound, c.oid) FROM pg_class c JOIN pg_inherits i ON i.inhrelid = c.oid
             JOIN pg_partitioned_table p ON p.partrelid = i.inhparent AND p.partstrat = 'r' AND p.partnatts = 1
             JOIN pg_attribute a ON a.attrelid = p.partrelid AND a.attnum = p.partattrs[0] WHERE c.oid = {}",
            self.oid(table)
        );
        let found = session.fetch(&sql).await?.concat();
        let bounds = found.text(1);
        let bounds =
            bounds.strip_prefix("FOR VALUES FROM (").and_then(|bounds| bounds.strip_suffix(')')?.split_once(") TO ("));
        Ok(bounds.map(|(from, to)| RangeBounds {
            column: found.text(0),
            from: from.trim_matches('\'').to_owned(),
            to: to.trim_matches('\'').to_owned(),
        }))
    }
}
