use async_trait::async_trait;
use chrono::NaiveDateTime;
use futures::TryStreamExt;
use retention_core::{
    Row, Value,
    ports::{StoreError, StoreErrorKind, StoreResult},
};
use sqlx::{
    Column, MySqlConnection, Row as _, Transaction, TypeInfo,
    mysql::{MySqlDatabaseError, MySqlRow},
    pool::PoolConnection,
};

use super::guard;
use crate::{
    dialect::{Mode, Session, statement, store_error},
    mapping::Mapping,
};

/// Ends the message of an error about rights.
pub(super) const DENIED: &str = "; grant the right to this role";

/// UTC, and seconds to wait for a lock in place of up to a year.
const BORROW: &str = "SET @retention_zone = @@time_zone, @retention_rows = @@innodb_lock_wait_timeout, @retention_tables = @@lock_wait_timeout, \
                      time_zone = '+00:00', innodb_lock_wait_timeout = 5, lock_wait_timeout";
const RESTORE: &str = "SET time_zone = @retention_zone, innodb_lock_wait_timeout = @retention_rows, lock_wait_timeout = @retention_tables";

enum MySqlSession {
    Transaction(Transaction<'static, sqlx::MySql>),
    /// Table locks and session settings outlive a transaction, so this connection never returns to the pool.
    Disposable(PoolConnection<sqlx::MySql>),
}

pub(super) async fn begin(pool: &sqlx::MySqlPool, mode: Mode) -> StoreResult<Box<dyn Session>> {
    let session = if mode == Mode::Drop {
        let mut connection = pool.acquire().await.map_err(failure)?;
        connection.close_on_drop();
        let settings = "SET SESSION autocommit = 0, foreign_key_checks = 1";
        sqlx::raw_sql(settings).execute(&mut *connection).await.map_err(failure)?;
        MySqlSession::Disposable(connection)
    } else {
        // Dropped half-way, the driver's `begin` would return a connection to the host's pool inside a transaction.
        let pool = pool.clone();
        let begun = tokio::spawn(async move {
            pool.begin_with("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; START TRANSACTION").await
        });
        MySqlSession::Transaction(begun.await.map_err(StoreError::unavailable)?.map_err(failure)?)
    };
    Ok(Box::new(session))
}

pub(super) fn failure(error: sqlx::Error) -> StoreError {
    let number =
        |error: &dyn sqlx::error::DatabaseError| error.try_downcast_ref().map_or(0, MySqlDatabaseError::number);
    let is_denied = matches!(error.as_database_error().map(number), Some(1044 | 1142 | 1143 | 1227));
    let mut failure = store_error(error, |error| match number(error) {
        1213 => StoreErrorKind::Conflict,
        1205 | 1969 | 3024 => StoreErrorKind::Timeout,
        // Shut down, killed, or failed during commit.
        1053 | 1180 | 1317 | 1927 | 3100 | 3101 | 4031 => StoreErrorKind::Unavailable,
        1040 | 1045 | 1109 | 1267 | 1271 | 1290 | 1665 | 1836 => StoreErrorKind::Misconfigured,
        _ if error.code().is_some_and(|state| state.starts_with("42")) => StoreErrorKind::Misconfigured,
        _ if error.code().is_some_and(|state| state.starts_with("08")) => StoreErrorKind::Unavailable,
        _ => StoreErrorKind::Rejected,
    });
    failure.message += if is_denied { DENIED } else { "" };
    failure
}

impl MySqlSession {
    fn connection(&mut self) -> &mut MySqlConnection {
        match self {
            Self::Transaction(transaction) => transaction,
            Self::Disposable(connection) => connection,
        }
    }

    /// Runs a statement under [`BORROW`], and leaves the session as it was. MySQL has no `SET LOCAL`.
    async fn run(&mut self, sql: &str) -> StoreResult<(Vec<MySqlRow>, u64)> {
        let sql = format!("{BORROW} = {}; {sql}; {RESTORE}", if matches!(self, Self::Disposable(_)) { 1 } else { 5 });
        let answers = sqlx::raw_sql(statement(&sql)).fetch_many(self.connection());
        let gathered = answers.try_fold((Vec::new(), 0), |(mut rows, mut affected), answer| async move {
            answer.either(|done| affected += done.rows_affected(), |row| rows.push(row));
            Ok((rows, affected))
        });
        let gathered = gathered.await;
        if gathered.is_err() {
            // An error ends the whole text. If this fails too, the connection is dead and the pool drops it.
            _ = sqlx::raw_sql(RESTORE).execute(self.connection()).await;
        }
        gathered.map_err(failure)
    }

    async fn rows(&mut self, sql: &str) -> StoreResult<(Vec<MySqlRow>, Vec<Option<Decoder>>)> {
        let (rows, _) = self.run(sql).await?;
        let decoders =
            rows.iter().take(1).flat_map(MySqlRow::columns).map(|column| decoder(column.type_info().name())).collect();
        Ok((rows, decoders))
    }
}

/// Reads the text protocol's form of one type. What it cannot read, such as a zero date, stays text.
type Decoder = fn(&str) -> Option<Value>;

fn decoder(type_name: &str) -> Option<Decoder> {
    Some(match type_name.trim_end_matches(" UNSIGNED") {
        "BOOLEAN" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" => {
            |text| text.parse().ok().map(Value::Integer)
        }
        "FLOAT" | "DOUBLE" => |text| text.parse().ok().map(Value::Float),
        "TIMESTAMP" => |text| local(text).map(|utc| Value::Instant(utc.and_utc())),
        "DATETIME" => |text| local(text).map(Value::Local),
        "DATE" => |text| text.parse().ok().map(Value::Date),
        "BINARY" | "VARBINARY" | "TINYBLOB" | "BLOB" | "MEDIUMBLOB" | "LONGBLOB" | "GEOMETRY" | "VECTOR" => {
            return None;
        }
        _ => |_| None,
    })
}

/// `YYYY-MM-DD HH:MM:SS[.ffffff]`, read by position because a format string costs ten times as much.
fn local(text: &str) -> Option<NaiveDateTime> {
    let number = |from: usize, to: usize| text.get(from..to)?.parse::<u32>().ok();
    let micros =
        number(20, text.len()).map_or(0, |fraction| fraction * 10u32.pow(26usize.saturating_sub(text.len()) as u32));
    let date = chrono::NaiveDate::from_ymd_opt(number(0, 4)? as i32, number(5, 7)?, number(8, 10)?)?;
    date.and_hms_micro_opt(number(11, 13)?, number(14, 16)?, number(17, 19)?, micros)
}

fn cell(row: &MySqlRow, at: usize, decoder: Option<Decoder>) -> StoreResult<Value> {
    let Some(bytes) = row.try_get_unchecked::<Option<&[u8]>, _>(at).map_err(failure)? else { return Ok(Value::Null) };
    Ok(match (decoder, str::from_utf8(bytes)) {
        (Some(decode), Ok(text)) => decode(text).unwrap_or_else(|| text.into()),
        _ => Value::Bytes(bytes.to_vec()),
    })
}

#[async_trait]
impl Session for MySqlSession {
    async fn execute(&mut self, sql: &str) -> StoreResult<u64> {
        Ok(self.run(sql).await?.1)
    }

    async fn fetch(&mut self, sql: &str) -> StoreResult<Vec<Vec<Value>>> {
        let (rows, decoders) = self.rows(sql).await?;
        rows.iter()
            .map(|row| decoders.iter().enumerate().map(|(at, decoder)| cell(row, at, *decoder)).collect())
            .collect()
    }

    async fn fetch_columns(&mut self, columns: &[&str], rest: &str) -> StoreResult<Vec<Vec<Value>>> {
        let (rows, decoders) = self.rows(&format!("SELECT {} {rest}", columns.join(", "))).await?;
        (0..columns.len()).map(|at| rows.iter().map(|row| cell(row, at, decoders[at])).collect()).collect()
    }

    async fn delete_unchanged(&mut self, mapping: &Mapping, rows: &[&Row]) -> StoreResult<Option<u64>> {
        let Some(sql) = guard::delete_unchanged(mapping, rows) else { return Ok(None) };
        self.execute(&sql).await.map(Some)
    }

    async fn commit(self: Box<Self>) -> StoreResult<()> {
        match *self {
            Self::Transaction(transaction) => transaction.commit().await.map_err(failure),
            // DDL has committed already.
            Self::Disposable(_) => Ok(()),
        }
    }
}
