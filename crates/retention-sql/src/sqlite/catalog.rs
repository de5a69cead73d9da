use retention_core::{
    Value,
    ports::{ColumnKind, StoreResult},
};

use super::Sqlite;
use crate::{
    dialect::{Cells, Dialect, Session},
    shape::{Column, ForeignKey, Index, Key, Relation, Shape, runs},
};

impl Sqlite {
    fn relation(&self, file: &str, schema: &str, name: String) -> Relation {
        let sql = format!("{}.{}", self.name(schema), self.name(&name));
        Relation {
            identity: format!("{file}/{name}"),
            leaf_identities: Vec::new(),
            from: sql.clone(),
            schema: schema.to_owned(),
            name,
            sql,
        }
    }

    pub(super) async fn find(
        &self,
        session: &mut dyn Session,
        schema: &str,
        name: &str,
    ) -> StoreResult<Option<Relation>> {
        let sql = format!(
            "SELECT d.file, t.schema, t.name FROM pragma_table_list({}) t JOIN pragma_database_list d ON d.name = t.schema
             WHERE t.schema = {} COLLATE NOCASE",
            self.text(name),
            self.text(schema)
        );
        Ok(session.fetch(&sql).await?.first().map(|row| self.relation(&row.text(0), &row.text(1), row.text(2))))
    }

    pub(super) async fn read_shape(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Shape> {
        let (name, schema) = (self.text(&table.name), self.text(&table.schema));
        let sql = format!(
            "SELECT name, upper(type), NOT `notnull`, pk FROM pragma_table_xinfo({name}, {schema}) WHERE hidden <> 1"
        );
        let described = session.fetch(&sql).await?;
        let mut primary: Vec<_> = described.iter().filter(|row| row.flag(3)).collect();
        primary.sort_by_key(|row| row.number(3));
        let primary: Vec<_> = primary.iter().map(|row| self.name(&row.text(0))).collect();

        let kind = session
            .fetch(&format!("SELECT type, wr FROM pragma_table_list({name}) WHERE schema = {schema}"))
            .await?
            .concat();
        let is_free = |alias: &&str| !described.iter().any(|row| row.text(0).eq_ignore_ascii_case(alias));
        let key = match ["rowid", "_rowid_", "oid"].into_iter().find(is_free) {
            _ if kind.text(0) != "table" => Err("it is a view or a virtual table; name the table that holds the rows"),
            _ if kind.flag(1) => Ok(Key::Columns { names: primary.clone(), hint: String::new() }),
            Some(rowid) => Ok(Key::Columns { names: vec![rowid.to_owned()], hint: "NOT INDEXED".to_owned() }),
            None => Err("its columns hide every name of the row id; rename one of rowid, _rowid_ and oid"),
        };

        // Under any other collation an index takes different tenants for one.
        let sql = format!(
            "SELECT i.name, CASE WHEN c.coll = 'BINARY' COLLATE NOCASE OR c.seqno > 0 THEN c.name END
             FROM pragma_index_list({name}, {schema}) i, pragma_index_xinfo(i.name, {schema}) c
             WHERE c.key AND NOT i.partial ORDER BY 1, c.seqno"
        );
        let index = |rows: &[Vec<Value>]| Index {
            columns: rows.iter().map(|row| row.text(1)).take_while(|name| !name.is_empty()).collect(),
            hint: format!("INDEXED BY {}", self.name(&rows[0].text(0))),
            collation: Some("BINARY".to_owned()),
        };
        let mut indexes: Vec<_> = runs(&session.fetch(&sql).await?).map(index).collect();
        // An INTEGER PRIMARY KEY is the table's own order, and is in no list of indexes.
        let row_id =
            described.iter().find(|row| row.flag(3) && row.text(1) == "INTEGER" && primary.len() == 1 && !kind.flag(1));
        indexes.extend(row_id.map(|row| Index {
            columns: vec![row.text(0)],
            hint: "NOT INDEXED".to_owned(),
            collation: None,
        }));

        // Declared keys count whether or not this connection enforces them.
        let sql = format!(
            "SELECT f.id || '/' || m.name, m.name, f.`from`, f.`to` FROM {}.sqlite_schema m, pragma_foreign_key_list(m.name, {schema}) f
             WHERE m.type = 'table' AND m.sql LIKE '%references%' AND f.`table` = {name} COLLATE NOCASE ORDER BY 1, f.seq",
            self.name(&table.schema)
        );
        let file = table.identity.strip_suffix(&format!("/{}", table.name)).unwrap_or_default();
        let foreign_key = |rows: &[Vec<Value>]| {
            let referred = |at, row: &[Value]| {
                if row[3] == Value::Null {
                    primary.get(at).cloned().unwrap_or("rowid".to_owned())
                } else {
                    self.name(&row.text(3))
                }
            };
            let columns =
                rows.iter().enumerate().map(|(at, row)| (self.name(&row.text(2)), referred(at, row))).collect();
            ForeignKey { child: self.relation(file, &table.schema, rows[0].text(1)), columns, is_ambiguous: false }
        };
        Ok(Shape {
            relation: table.clone(),
            columns: described.iter().map(|row| self.column(row)).collect(),
            folds_names: true,
            key: key.map_err(str::to_owned),
            indexes,
            referrers: runs(&session.fetch(&sql).await?).map(foreign_key).collect(),
            row_json: None,
            allows_twins: primary.is_empty(),
            range: None,
        })
    }

    fn column(&self, row: &[Value]) -> Column {
        let (name, declared) = (row.text(0), row.text(1));
        let kind = match declared {
            _ if declared.contains("INT") => ColumnKind::Integer,
            _ if ["CHAR", "CLOB", "TEXT"].iter().any(|word| declared.contains(word)) => ColumnKind::Text,
            _ => ColumnKind::Mixed,
        };
        let quoted = self.name(&name);
        let mut column = Column::plain(name, &quoted, kind, row.flag(2));
        let only = |types| format!("CASE WHEN typeof({0}) IN ({types}) THEN {0} END", column.sql);
        column.text = match kind {
            ColumnKind::Text => Some(format!("{} COLLATE BINARY", column.sql)),
            ColumnKind::Mixed => Some(only("'text'")),
            _ => None,
        };
        column.number = (kind != ColumnKind::Text).then(|| only("'integer', 'real'"));
        column.boolean = column.number.clone();
        column.untyped = true;
        column
    }
}
