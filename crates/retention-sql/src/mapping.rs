//! A table's sources, resolved against its shape to SQL.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use retention_core::{
    Row, Value,
    ports::{ColumnKind, StoreError, StoreResult},
    source::{Period, Table, Test},
};

use crate::{
    dialect::{Dialect, JsonElement, Session, join},
    filter,
    shape::{Column, Index, Key, Shape},
};

/// A column, or an element within a JSON column.
pub(crate) struct Field {
    pub(crate) column: Column,
    pub(crate) is_native: bool,
    well_formed: Option<String>,
}

pub(crate) struct Mapping {
    pub(crate) dialect: Arc<dyn Dialect>,
    pub(crate) table: Arc<Table>,
    pub(crate) shape: Shape,
    pub(crate) key: Key,
    /// Selects the key.
    pub(crate) key_columns: Vec<String>,
    /// `None` where the tenant is fixed.
    pub(crate) tenant: Option<Field>,
    pub(crate) time: Field,
    /// One for each source.
    pub(crate) filters: Vec<String>,
    /// Selects [`Row::matched`].
    pub(crate) matched: String,
}

impl Field {
    fn resolve(dialect: &dyn Dialect, shape: &Shape, name: &str) -> Result<Self, String> {
        if let Some(column) = shape.column(name) {
            return Ok(match column.kind {
                ColumnKind::Json => Self::within(dialect, column, name, &[]),
                _ => Self { column: column.clone(), is_native: true, well_formed: None },
            });
        }
        let outer = name.rmatch_indices('.').find_map(|(dot, _)| Some((shape.column(&name[..dot])?, &name[dot + 1..])));
        match outer {
            Some((column, path)) if matches!(column.kind, ColumnKind::Json | ColumnKind::Text | ColumnKind::Mixed) => {
                Ok(Self::within(dialect, column, name, &path.split('.').collect::<Vec<_>>()))
            }
            Some((column, _)) => {
                Err(format!("{name:?} reaches into the column {:?}, which cannot hold JSON", column.name))
            }
            None => Err(format!(
                "there is no column {name:?}; the columns are {}",
                join(shape.columns.iter().map(|column| column.name.clone()))
            )),
        }
    }

    fn within(dialect: &dyn Dialect, outer: &Column, name: &str, path: &[&str]) -> Self {
        let JsonElement { json, unquoted, well_formed } = dialect.json(outer, path);
        let guarded =
            |sql: String| well_formed.as_ref().map_or(sql.clone(), |guard| format!("CASE WHEN {guard} THEN {sql} END"));
        let first = format!("SUBSTR({json}, 1, 1)");
        let is_number = format!("{first} IN ('-', '0', '1', '2', '3', '4', '5', '6', '7', '8', '9')");
        let column = Column {
            name: name.to_owned(),
            kind: ColumnKind::Json,
            nullable: true,
            sql: guarded(format!("NULLIF({json}, 'null')")),
            read: guarded(json.clone()),
            text: Some(guarded(format!("CASE WHEN {first} = '\"' THEN {unquoted} END"))),
            number: Some(guarded(format!("CASE WHEN {is_number} THEN CAST({json} AS {}) END", dialect.words().number))),
            boolean: Some(guarded(format!("CASE {json} WHEN 'true' THEN TRUE WHEN 'false' THEN FALSE END"))),
            loose: false,
            untyped: true,
        };
        Self {
            column,
            is_native: false,
            well_formed: well_formed.map(|guard| format!("({} IS NULL OR {guard})", outer.sql)),
        }
    }

    /// Whether a value that was read can be written back as a literal that equals it.
    pub(crate) fn round_trips(&self) -> bool {
        !matches!(self.column.kind, ColumnKind::Json | ColumnKind::Number)
    }

    pub(crate) fn decode(&self, value: Value) -> Value {
        match (self.column.kind, self.column.decode_text(value)) {
            (ColumnKind::Json | ColumnKind::Number, Value::Text(text)) => Value::from_json(&text),
            (_, value) => value,
        }
    }
}

impl Mapping {
    pub(crate) fn new(dialect: Arc<dyn Dialect>, table: &Arc<Table>, shape: Shape) -> StoreResult<Self> {
        Self::resolve(dialect, table, shape).map_err(StoreError::misconfigured)
    }

    fn resolve(dialect: Arc<dyn Dialect>, table: &Arc<Table>, shape: Shape) -> Result<Self, String> {
        use ColumnKind::*;
        let key = shape.key.clone()?;
        let field = |name| Field::resolve(&*dialect, &shape, name);
        let (tenant, time) = (table.tenant().column_name().map(field).transpose()?, field(&table.time().column)?);
        if let Some(Column { name, kind: kind @ (Bool | Instant | Local | Date | Other), .. }) =
            tenant.as_ref().map(|tenant| &tenant.column)
        {
            return Err(format!(
                "the tenant column {name:?} holds {kind:?} values; name a column of integers, text or UUIDs"
            ));
        }
        let (name, declared) = (&time.column.name, table.time());
        match time.column.kind {
            _ if time.column.untyped => {}
            Local | Date if declared.zone.is_none() => {
                return Err(format!(
                    "the time column {name:?} has no zone; declare the one it was written in, such as zone = \"UTC\""
                ));
            }
            Integer | Number if declared.unit.is_none() => {
                return Err(format!(
                    "the time column {name:?} holds numbers; declare their unit: \"s\", \"ms\", \"us\" or \"ns\""
                ));
            }
            kind @ (Bool | Uuid | Bytes | Other) => {
                return Err(format!("the time column {name:?} holds {kind:?} values, which are no times"));
            }
            _ => {}
        }

        let mut guards: Vec<_> = tenant.iter().chain([&time]).filter_map(|field| field.well_formed.clone()).collect();
        let mut filters = Vec::new();
        for source in table.sources() {
            let mut tests = Vec::new();
            for (column, test) in source.filter.tests() {
                let field = field(column)?;
                tests.push(filter::translate(&*dialect, &field, test)?);
                guards.extend(field.well_formed);
            }
            filters.push(if tests.is_empty() { "TRUE".to_owned() } else { format!("({})", tests.join(" AND ")) });
        }
        let bits = filters
            .iter()
            .enumerate()
            .map(|(bit, filter)| format!("CASE WHEN {filter} THEN {} ELSE 0 END", 1u64 << bit));
        let mut matched = format!("({})", bits.collect::<Vec<_>>().join(" + "));
        guards.dedup();
        if !guards.is_empty() {
            // Malformed JSON might belong to any source, so it belongs to none.
            matched = format!("CASE WHEN {} THEN {matched} ELSE 0 END", guards.join(" AND "));
        }
        let key_columns = key.columns("t");
        Ok(Self { dialect, table: table.clone(), shape, key, key_columns, tenant, time, filters, matched })
    }

    /// The table, reached by its key.
    pub(crate) fn by_key(&self) -> String {
        let hint = if let Key::Columns { hint, .. } = &self.key { hint } else { "" };
        self.hinted(hint)
    }

    /// The table, reached as the hint of a key or an index says.
    pub(crate) fn hinted(&self, hint: &str) -> String {
        format!("{} AS t {hint}", self.shape.relation.from)
    }

    /// The columns of an index that stand before the time, if it has the time.
    pub(crate) fn before_time<'a>(&self, index: &'a Index) -> Option<&'a [String]> {
        Some(&index.columns[..index.columns.iter().position(|column| *column == self.time.column.name)?])
    }

    /// Whether every source's filter lists the values that this column may have.
    pub(crate) fn is_pinned(&self, name: &str) -> bool {
        let pins = |(column, test): (&str, &Test)| {
            matches!(test, Test::In(_)) && self.shape.column(column).is_some_and(|column| column.name == name)
        };
        self.table.sources().iter().all(|source| source.filter.tests().any(pins))
    }

    pub(crate) fn key_literal(&self, key: &Value) -> String {
        match (&self.key, key) {
            (Key::Position, Value::Integer(position)) => format!("'({},{})'", position >> 16, position & 0xffff),
            _ => self.dialect.literal(key),
        }
    }

    /// Holds for these rows of the table called `alias`.
    pub(crate) fn is_one_of(&self, alias: &str, rows: &[&Row]) -> String {
        let keys = rows.iter().map(|row| &row.key);
        match &self.key.columns(alias)[..] {
            [column] => format!("{column} IN ({})", join(keys.map(|key| self.key_literal(key)))),
            columns => self.dialect.one_of_tuples(columns, &Vec::from_iter(keys.cloned())),
        }
    }

    pub(crate) fn is_after(&self, key: &Value) -> StoreResult<String> {
        self.compare_key(key, ">", ">")
    }

    pub(crate) fn is_up_to(&self, key: &Value) -> StoreResult<String> {
        self.compare_key(key, "<", "<=")
    }

    /// Written out, because MySQL uses no index for `(a, b) > (1, 2)`.
    fn compare_key(&self, key: &Value, strict: &str, last: &str) -> StoreResult<String> {
        let mut rest = None;
        for (column, part) in self.key_columns.iter().zip(key.parts()).rev() {
            let part = resumable(self.key_literal(part))?;
            rest = Some(match rest {
                None => format!("{column} {last} {part}"),
                Some(rest) => format!("{column} {strict}= {part} AND ({column} {strict} {part} OR {rest})"),
            });
        }
        Ok(format!("({})", rest.unwrap_or_default()))
    }

    /// With a unit and no zone, text in a SQLite time column is a stray: no index range reaches both it and the numbers.
    fn holds_only_numbers(&self) -> bool {
        let declared = self.table.time();
        self.time.is_native && self.time.column.untyped && declared.unit.is_some() && declared.zone.is_none()
    }

    /// Holds at least for every row that reads as before `cutoff`.
    pub(crate) fn may_be_before(&self, cutoff: DateTime<Utc>) -> String {
        let (column, declared) = (&self.time.column, self.table.time());
        let number = || declared.number_bound(cutoff).map(Value::from);
        let text = || Some(Value::Text(declared.text_bound(cutoff)));
        let bound = match column.kind {
            ColumnKind::Json => None,
            // Numbers sort before text, so with both declared the bound on text lets every number through.
            _ if column.untyped => number().filter(|_| self.holds_only_numbers()).or_else(text),
            ColumnKind::Instant => Some(Value::Instant(cutoff.max(DateTime::UNIX_EPOCH + TimeDelta::days(1)))),
            ColumnKind::Local => declared.local_bound(cutoff.max(DateTime::UNIX_EPOCH)).map(Value::Local),
            ColumnKind::Date => {
                declared.local_bound(cutoff.max(DateTime::UNIX_EPOCH)).map(|local| Value::Date(local.date()))
            }
            ColumnKind::Text => text(),
            _ => number(),
        };
        let operator = if column.kind == ColumnKind::Date { "<=" } else { "<" };
        bound.map_or("TRUE".to_owned(), |bound| format!("{} {operator} {}", column.sql, self.dialect.literal(&bound)))
    }

    /// Holds at least for every row that could go under `cutoff`. No index can serve it, so the key is used.
    pub(crate) fn may_expire(&self, cutoff: DateTime<Utc>) -> String {
        format!("({} AND ({})) IS TRUE", self.may_be_before(cutoff), self.filters.join(" OR "))
    }

    /// What to select for a [`Row`].
    pub(crate) fn row_columns(&self) -> Vec<&str> {
        let facts = self.tenant.iter().chain([&self.time]).map(|field| &field.column.read).chain([&self.matched]);
        self.key_columns.iter().chain(facts).map(String::as_str).collect()
    }

    /// Takes a key from the front of a row's cells.
    pub(crate) fn take_key(&self, cells: &mut impl Iterator<Item = Value>) -> Value {
        let mut parts = self.key_columns.iter().zip(cells).map(|(sql, cell)| match cell {
            Value::Bytes(_) if let Some(column) = self.shape.columns.iter().find(|column| column.sql == *sql) => {
                column.decode_text(cell)
            }
            _ => cell,
        });
        match self.key_columns.len() {
            1 => parts.next().unwrap_or(Value::Other),
            _ => Value::List(parts.collect()),
        }
    }

    /// Takes the cells of [`row_columns`](Self::row_columns) from the front of a row's.
    pub(crate) fn take_row(&self, cells: &mut impl Iterator<Item = Value>) -> Row {
        let key = self.take_key(cells);
        let mut next = || cells.next().unwrap_or(Value::Other);
        let tenant = self.tenant.as_ref().map_or(Value::Null, |tenant| tenant.decode(next()));
        let time = match self.time.decode(next()) {
            Value::Text(_) if self.holds_only_numbers() => Value::Other,
            time => time,
        };
        Row { key, tenant, time, matched: if let Value::Integer(bits) = next() { bits as u64 } else { 0 } }
    }

    /// The rows of `SELECT … {rest}`.
    pub(crate) async fn rows(&self, session: &mut dyn Session, rest: &str) -> StoreResult<Vec<Row>> {
        let columns = session.fetch_columns(&self.row_columns(), rest).await?;
        let count = columns[0].len();
        let mut columns: Vec<_> = columns.into_iter().map(Vec::into_iter).collect();
        Ok((0..count).map(|_| self.take_row(&mut columns.iter_mut().filter_map(Iterator::next))).collect())
    }

    /// The times that a partition can hold, if it is a range of the mapped time.
    pub(crate) fn partition_period(&self) -> Option<Period> {
        let range = self
            .shape
            .range
            .as_ref()
            .filter(|range| range.column == self.time.column.name && self.time.column.kind != ColumnKind::Text)?;
        let read =
            |bound: &str| self.table.time().read(&bound.parse::<i64>().map_or_else(|_| bound.into(), Value::from));
        Some(Period {
            start: read(&range.from).map_or(DateTime::UNIX_EPOCH, |from| from.earliest),
            end: read(&range.to)?.earliest,
        })
    }
}

impl Key {
    pub(crate) fn columns(&self, alias: &str) -> Vec<String> {
        match self {
            Self::Position => vec![format!("{alias}.ctid")],
            Self::Columns { names, .. } => names.iter().map(|name| format!("{alias}.{name}")).collect(),
        }
    }
}

/// Resuming after NULL would end a search early, and in silence.
pub(crate) fn resumable(literal: String) -> StoreResult<String> {
    if literal == "NULL" {
        Err(StoreError::misconfigured("a key or time is not valid text, so the search cannot resume after it"))
    } else {
        Ok(literal)
    }
}
