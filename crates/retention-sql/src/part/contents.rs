//! Reads whole rows as JSON, for the archive.

use std::collections::{BTreeMap, HashMap};

use retention_core::{
    Row, Value,
    ports::{Content, StoreResult},
    time::rfc3339,
};
use serde_json::json;

use super::{KeyId, SqlPart, in_order};
use crate::{
    dialect::{Session, join},
    shape::Shape,
};

impl SqlPart {
    /// `lock` ends each statement.
    pub(super) async fn read_contents(
        &self,
        session: &mut dyn Session,
        rows: &[&Row],
        lock: &str,
    ) -> StoreResult<Vec<Option<Content>>> {
        let (mapping, shape) = (&self.mapping, &self.mapping.shape);
        let (facts, table) = (mapping.row_columns().join(", "), mapping.by_key());
        let sql = format!(
            "SELECT {facts}, {} FROM {table} WHERE {} {lock}",
            shape.everything(),
            mapping.is_one_of("t", rows)
        );
        let (mut found, names) = (HashMap::with_capacity(rows.len()), shape.json_names());
        for cells in session.fetch(&sql).await? {
            let cells = &mut cells.into_iter();
            let row = mapping.take_row(cells);
            found.insert(KeyId::from(&row.key), (row, shape.to_json(&names, cells)));
        }

        let mut children: HashMap<KeyId, BTreeMap<_, Vec<_>>> = HashMap::new();
        for (link, child) in self.family.children().filter_map(|link| Some((link, link.child.as_ref()?))) {
            let sql = format!(
                "SELECT {}, {} {} {lock}",
                join(mapping.key.columns("r")),
                child.everything(),
                link.joined_to(mapping, rows)
            );
            let names = child.json_names();
            for cells in session.fetch(&sql).await? {
                let cells = &mut cells.into_iter();
                let parent = children.entry((&mapping.take_key(cells)).into()).or_default();
                parent.entry(&*link.label).or_default().push(child.to_json(&names, cells));
            }
        }

        let contents =
            rows.iter().zip(in_order(rows, found)).zip(in_order(rows, children)).map(|((wanted, found), children)| {
                let (_, row) = found.filter(|(now, _)| now == *wanted)?;
                let table = |(name, mut rows): (&str, Vec<String>)| {
                    rows.sort();
                    format!("{}:[{}]", json!(name), rows.join(","))
                };
                let children = children
                    .map(|tables| format!("{{{}}}", tables.into_iter().map(table).collect::<Vec<_>>().join(",")));
                Some(Content {
                    row,
                    children,
                    position: if shape.allows_twins { mapping.key_literal(&wanted.key) } else { String::new() },
                })
            });
        Ok(contents.collect())
    }
}

impl Shape {
    fn everything(&self) -> String {
        self.row_json.map_or_else(|| join(self.columns.iter().map(|column| column.read.clone())), str::to_owned)
    }

    fn json_names(&self) -> Vec<String> {
        self.columns.iter().map(|column| json!(column.name).to_string()).collect()
    }

    /// Takes the cells of [`everything`](Self::everything).
    fn to_json(&self, names: &[String], cells: &mut impl Iterator<Item = Value>) -> String {
        let mut object = String::new();
        for ((name, column), cell) in names.iter().zip(&self.columns).zip(cells) {
            let value = match column.decode_text(cell) {
                // Outside strings, where they are escaped, line breaks are only layout.
                Value::Text(row) if self.row_json.is_some() => return row.replace(['\n', '\r'], " "),
                Value::Integer(integer) => integer.to_string(),
                Value::Float(number) if number.is_finite() => json!(number).to_string(),
                Value::Float(number) => json!({ "$float": number.to_string() }).to_string(),
                Value::Text(text) => serde_json::Value::String(text).to_string(),
                Value::Bytes(bytes) => json!({ "$hex": hex::encode(bytes) }).to_string(),
                Value::Instant(instant) => json!(rfc3339(instant)).to_string(),
                Value::Local(local) => json!(local).to_string(),
                Value::Date(date) => json!(date).to_string(),
                Value::Null => "null".to_owned(),
                Value::Bool(_) | Value::Uuid(_) | Value::List(_) | Value::Other => {
                    unreachable!("only an engine with `row_json` reads these")
                }
            };
            object.extend([if object.is_empty() { "{" } else { "," }, name, ":", &value]);
        }
        object + "}"
    }
}
