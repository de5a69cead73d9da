use async_trait::async_trait;
use retention_core::{
    Row, Value,
    ports::{StoreError, StoreErrorKind, StoreResult},
};
use sqlx::{Row as _, Transaction, TypeInfo, ValueRef, sqlite::SqliteRow};

use super::{Sqlite, guard, writer::Turn};
use crate::{
    dialect::{Mode, Session, packed, statement, store_error},
    mapping::Mapping,
};

struct SqliteSession(Transaction<'static, sqlx::Sqlite>, Option<Turn>);

pub(super) async fn begin(Sqlite { pool, writer }: &Sqlite, mode: Mode) -> StoreResult<Box<dyn Session>> {
    let begun = match mode {
        Mode::Read | Mode::Scan => pool.begin().await.map(|transaction| (transaction, None)),
        Mode::State => pool.begin_with("BEGIN IMMEDIATE").await.map(|transaction| (transaction, None)),
        Mode::Delete | Mode::Drop => writer.begin(pool).await.map(|(transaction, turn)| (transaction, Some(turn))),
    };
    let (transaction, turn) = begun.map_err(failure)?;
    Ok(Box::new(SqliteSession(transaction, turn)))
}

fn failure(error: sqlx::Error) -> StoreError {
    // The low byte of an extended result code is the primary one.
    store_error(error, |error| {
        match error.code().and_then(|code| code.parse::<u32>().ok()).unwrap_or_default() & 0xff {
            5 | 6 => StoreErrorKind::Timeout,
            19 => StoreErrorKind::Rejected,
            10 | 13 => StoreErrorKind::Unavailable,
            _ => StoreErrorKind::Misconfigured,
        }
    })
}

fn text_or_bytes(bytes: Vec<u8>) -> Value {
    String::from_utf8(bytes).map_or_else(|error| Value::Bytes(error.into_bytes()), Value::Text)
}

fn cell(row: &SqliteRow, at: usize) -> sqlx::Result<Value> {
    let raw = row.try_get_raw(at)?;
    Ok(match raw.type_info().name() {
        _ if raw.is_null() => Value::Null,
        "INTEGER" => row.try_get_unchecked::<i64, _>(at)?.into(),
        "REAL" => Value::Float(row.try_get_unchecked(at)?),
        "TEXT" => text_or_bytes(row.try_get_unchecked(at)?),
        _ => Value::Bytes(row.try_get_unchecked(at)?),
    })
}

/// Splits what `group_concat(quote(…))` wrote. A comma separates only outside quotes, and a doubled quote closes and opens.
fn unpack(literals: &[u8]) -> Vec<Value> {
    let mut quoted = false;
    let is_separator = |byte: &u8| {
        quoted ^= *byte == b'\'';
        *byte == b',' && !quoted
    };
    let value = |literal: &[u8]| match literal {
        [b'\'', text @ .., b'\''] => str::from_utf8(text).ok().map(|text| Value::Text(text.replace("''", "'"))),
        [b'X', b'\'', digits @ .., b'\''] => hex::decode(digits).ok().map(Value::Bytes),
        b"NULL" => Some(Value::Null),
        number => str::from_utf8(number).ok().and_then(|number| {
            number.parse::<i64>().map(Value::from).or_else(|_| number.parse().map(Value::Float)).ok()
        }),
    };
    literals.split(is_separator).map(|literal| value(literal).unwrap_or(Value::Other)).collect()
}

#[async_trait]
impl Session for SqliteSession {
    async fn execute(&mut self, sql: &str) -> StoreResult<u64> {
        Ok(sqlx::raw_sql(statement(sql)).execute(&mut *self.0).await.map_err(failure)?.rows_affected())
    }

    async fn fetch(&mut self, sql: &str) -> StoreResult<Vec<Vec<Value>>> {
        let rows = sqlx::raw_sql(statement(sql)).fetch_all(&mut *self.0).await.map_err(failure)?;
        rows.iter()
            .map(|row| (0..row.len()).map(|at| cell(row, at)).collect())
            .collect::<Result<_, _>>()
            .map_err(failure)
    }

    /// sqlx sends each row between two threads, which costs several times as much as reading it.
    async fn fetch_columns(&mut self, columns: &[&str], rest: &str) -> StoreResult<Vec<Vec<Value>>> {
        // `quote` ends text at a NUL, which would make one tenant of two.
        let has_nul = |column: &str| format!("typeof({column}) = 'text' AND instr({column}, char(0))");
        let sql = packed(columns, rest, |column| {
            let quoted = format!("quote(iif({}, CAST({column} AS BLOB), {column}))", has_nul(column));
            format!("group_concat(iif(typeof({column}) = 'integer', {column}, {quoted}))")
        });
        let row = sqlx::raw_sql(statement(&sql)).fetch_one(&mut *self.0).await.map_err(failure)?;
        let cells = |at| Ok(row.try_get_unchecked::<Option<&[u8]>, _>(at)?.map(unpack).unwrap_or_default());
        (0..columns.len()).map(cells).collect::<Result<_, _>>().map_err(failure)
    }

    async fn delete_unchanged(&mut self, mapping: &Mapping, rows: &[&Row]) -> StoreResult<Option<u64>> {
        let Some(sql) = guard::delete_unchanged(mapping, rows) else { return Ok(None) };
        self.execute(&sql).await.map(Some)
    }

    async fn commit(self: Box<Self>) -> StoreResult<()> {
        match *self {
            Self(transaction, Some(turn)) => turn.commit(transaction).await,
            Self(transaction, None) => transaction.commit().await,
        }
        .map_err(failure)
    }
}
