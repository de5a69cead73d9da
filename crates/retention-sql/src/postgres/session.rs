use async_trait::async_trait;
use retention_core::{
    Row, Value,
    ports::{StoreError, StoreErrorKind, StoreResult},
};
use sqlx::{PgPool, Postgres, Row as _, Transaction, postgres::PgRow};

use super::wire::{Array, Cell, Cells};
use crate::{
    dialect::{Mode, Session, packed, statement, store_error},
    mapping::Mapping,
};

/// Row-level security becomes an error and not a filter. Times and floats are written the same way in every session.
const ALWAYS: &str =
    "SET LOCAL row_security = off; SET LOCAL jit = off; SET LOCAL TimeZone = 'UTC'; SET LOCAL extra_float_digits = 3";
/// The planner cannot know that tenant and age are correlated, and a bitmap is built whole before `LIMIT` applies.
const BY_KEY_OR_INDEX: &str =
    "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL lock_timeout = '5s'";

struct PgSession(Transaction<'static, Postgres>);

pub(super) async fn begin(pool: &PgPool, mode: Mode) -> StoreResult<Box<dyn Session>> {
    let (isolation, settings) = match mode {
        Mode::Read => ("READ COMMITTED", BY_KEY_OR_INDEX),
        Mode::Scan => ("READ COMMITTED", "SET LOCAL lock_timeout = '5s'"),
        // One snapshot does the work of row locks, which would need the UPDATE privilege. If a row changes or gains a child
        // after the batch has looked, the delete or its cascade fails, and the batch is tried again.
        Mode::Delete => ("REPEATABLE READ", BY_KEY_OR_INDEX),
        // Shorter than the usual deadlock_timeout, so that the host is never the one to be cancelled.
        Mode::Drop => ("READ COMMITTED", "SET LOCAL lock_timeout = '400ms'"),
        Mode::State => (
            "READ COMMITTED",
            "SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off'",
        ),
    };
    let sql = format!("BEGIN ISOLATION LEVEL {isolation}; {ALWAYS}; {settings}");
    Ok(Box::new(PgSession(pool.begin_with(statement(&sql)).await.map_err(failure)?)))
}

fn failure(error: sqlx::Error) -> StoreError {
    store_error(error, |error| match error.code().as_deref().unwrap_or_default() {
        // The last is a child that was inserted after the snapshot.
        "40001" | "40P01" | "23503" => StoreErrorKind::Conflict,
        "55P03" | "57014" => StoreErrorKind::Timeout,
        code => match code.get(..2) {
            Some("08" | "57" | "58" | "XX") => StoreErrorKind::Unavailable,
            Some("0A" | "25" | "28" | "3D" | "3F" | "42" | "53" | "55") => StoreErrorKind::Misconfigured,
            _ => StoreErrorKind::Rejected,
        },
    })
}

impl PgSession {
    async fn rows(&mut self, sql: &str) -> StoreResult<Vec<PgRow>> {
        sqlx::query(statement(sql)).persistent(false).fetch_all(&mut *self.0).await.map_err(failure)
    }
}

#[async_trait]
impl Session for PgSession {
    async fn execute(&mut self, sql: &str) -> StoreResult<u64> {
        Ok(sqlx::raw_sql(statement(sql)).execute(&mut *self.0).await.map_err(failure)?.rows_affected())
    }

    async fn fetch(&mut self, sql: &str) -> StoreResult<Vec<Vec<Value>>> {
        let cells = |row: &PgRow| (0..row.len()).map(|at| row.try_get_unchecked(at).map(|Cell(value)| value)).collect();
        self.rows(sql).await?.iter().map(cells).collect::<Result<_, _>>().map_err(failure)
    }

    async fn fetch_columns(&mut self, columns: &[&str], rest: &str) -> StoreResult<Vec<Vec<Value>>> {
        let row = self.rows(&packed(columns, rest, |column| format!("array_agg({column})"))).await?.remove(0);
        let cells = |at| row.try_get_unchecked(at).map(|Cells(values)| values);
        (0..columns.len()).map(cells).collect::<Result<_, _>>().map_err(failure)
    }

    /// A `ctid` is reused after a vacuum, so the statement first compares each row's tenant, time and sources with those
    /// that were judged. Doing that for all rows at once costs half as much as joining them one by one.
    async fn delete_unchanged(&mut self, mapping: &Mapping, rows: &[&Row]) -> StoreResult<Option<u64>> {
        let Mapping { tenant, time, matched, .. } = mapping;
        // The order in which the server reads them. Any other would only fail the comparison.
        let mut rows = rows.to_vec();
        rows.sort_by_key(|row| if let Value::Integer(position) = row.key { position } else { 0 });
        let (matched, sources) =
            (format!("({matched})::int8"), Vec::from_iter(rows.iter().map(|row| Value::Integer(row.matched.into()))));
        let mut facts = vec![
            (&matched, Some(Array::integers(sources.iter()))),
            (&time.column.read, Array::of(time.column.kind, rows.iter().map(|row| &row.time))),
        ];
        facts.extend(
            tenant
                .iter()
                .map(|tenant| (&tenant.column.read, Array::of(tenant.column.kind, rows.iter().map(|row| &row.tenant)))),
        );
        let same = facts
            .iter()
            .zip(2..)
            .map(|((fact, _), at)| format!("array_agg({fact}) = ${at}"))
            .collect::<Vec<_>>()
            .join(" AND ");
        // As a constant, the list would have its selectivity estimated key by key.
        let these = format!("FROM {} WHERE t.ctid = ANY ((SELECT $1)::tid[])", mapping.by_key());
        let sql = format!("DELETE {these} AND (SELECT {same} {these})");

        let mut query =
            sqlx::query(statement(&sql)).persistent(false).bind(Array::positions(rows.iter().map(|row| &row.key)));
        for (_, values) in facts {
            let Some(values) = values else { return Ok(None) };
            query = query.bind(values);
        }
        Ok(Some(query.execute(&mut *self.0).await.map_err(failure)?.rows_affected()))
    }

    async fn commit(self: Box<Self>) -> StoreResult<()> {
        self.0.commit().await.map_err(failure)
    }
}
