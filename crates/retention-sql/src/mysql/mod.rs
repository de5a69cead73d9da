//! MySQL and MariaDB. Batches run at READ COMMITTED and by primary key, so they take no gap locks.

mod catalog;
mod guard;
mod session;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use retention_core::{
    Value,
    ports::{StoreError, StoreErrorKind, StoreResult},
};
use sqlx::{MySqlPool, Row};
use tokio::sync::OnceCell;

use crate::{
    Database,
    dialect::{Cells, Dialect, JsonElement, Mode, Session, Size, Words, half_of, is_in, json_path},
    shape::{Column, Relation, Shape},
};

struct MySql {
    pool: MySqlPool,
    is_mariadb: OnceCell<bool>,
}

impl From<MySqlPool> for Database {
    fn from(pool: MySqlPool) -> Self {
        Self(Arc::new(MySql { pool, is_mariadb: OnceCell::new() }))
    }
}

/// Compares byte for byte, whatever the character set, collation and padding.
fn exact(text: &str) -> String {
    format!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)")
}

impl MySql {
    async fn is_mariadb(&self, session: &mut dyn Session) -> StoreResult<bool> {
        let ask =
            move || async move { Ok(session.fetch("SELECT VERSION()").await?.concat().text(0).contains("MariaDB")) };
        self.is_mariadb.get_or_try_init(ask).await.copied()
    }

    /// A condition on `information_schema`. Its collation may ignore letter case where the server does not.
    fn is_table(&self, schema_column: &str, name_column: &str, table: &Relation) -> String {
        let (schema, name) = (self.text(&table.schema), self.text(&table.name));
        let (exact_schema, exact_name) = (exact(schema_column), exact(name_column));
        format!(
            "{schema_column} = {schema} AND {name_column} = {name}
             AND (@@lower_case_table_names > 0 OR ({exact_schema} = {schema} AND {exact_name} = {name}))"
        )
    }

    /// Whether the role has some right on every table of a schema. Only then is a missing table "missing" and not "denied".
    async fn sees_all_of(&self, session: &mut dyn Session, schema: &str) -> StoreResult<bool> {
        match session.fetch(&format!("SHOW CREATE TABLE {}.`retention probe`", self.name(schema))).await {
            Err(error) if error.kind != StoreErrorKind::Misconfigured => Err(error),
            answer => Ok(answer.err().is_none_or(|error| !error.message.ends_with(session::DENIED))),
        }
    }
}

#[async_trait]
impl Dialect for MySql {
    fn words(&self) -> &'static Words {
        &Words {
            position: "INSTR",
            number: "DECIMAL(65, 30)",
            lock: "FOR UPDATE",
            delete_names_its_target: true,
            now: "SELECT UTC_TIMESTAMP(6)",

            insert_if_absent: ["INSERT IGNORE INTO", ""],
            keep_higher_version: "ON DUPLICATE KEY UPDATE value = IF(version < VALUES(version), VALUES(value), value), \
                                  version = GREATEST(version, VALUES(version))",
            state_types: ["VARBINARY(1024)", "LONGTEXT", "ENGINE = InnoDB CHARACTER SET utf8mb4"],
            migration_lock: None,
        }
    }

    fn name(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }

    /// Hexadecimal means the same whatever `sql_mode` and the connection's character set are.
    fn text(&self, text: &str) -> String {
        format!("_utf8mb4 X'{}'", hex::encode(text))
    }

    /// In a list of tuples MariaDB does not convert text to the column's character set, and so finds no row.
    fn one_of_tuples(&self, columns: &[String], tuples: &[Value]) -> String {
        let has_text = |tuple: &Value| tuple.parts().iter().any(|part| matches!(part, Value::Text(_)));
        if self.is_mariadb.get() == Some(&false) || !tuples.iter().any(has_text) {
            return is_in(self, &format!("({})", columns.join(", ")), tuples);
        }
        let equal = |(column, part): (&String, &Value)| format!("{column} = {}", self.literal(part));
        let is_it = |tuple: &Value| columns.iter().zip(tuple.parts()).map(equal).collect::<Vec<_>>().join(" AND ");
        format!("({})", tuples.iter().map(is_it).collect::<Vec<_>>().join(" OR "))
    }

    fn json(&self, column: &Column, path: &[&str]) -> JsonElement {
        let element = format!("JSON_EXTRACT({}, {})", column.sql, self.text(&json_path(path)));
        JsonElement {
            json: format!("CONVERT({element} USING utf8mb4)"),
            unquoted: exact(&format!("JSON_UNQUOTE({element})")),
            well_formed: Some(format!("JSON_VALID({})", column.sql)),
        }
    }

    fn distinct(&self, column: &str, from: &str, [first, last]: [&str; 2]) -> String {
        format!("(SELECT {column} AS value FROM {from} WHERE {column} {first} AND {column} {last} GROUP BY {column})")
    }

    fn create_index(&self, table: &Relation, columns: &str) -> String {
        format!("ALTER TABLE {} ADD INDEX ({columns});", table.sql)
    }

    fn lock_table(&self, table: &Relation) -> Option<String> {
        Some(format!("LOCK TABLES {0} WRITE, {0} AS t READ", table.sql))
    }

    fn capacity(&self) -> (usize, usize) {
        (half_of(&self.pool), half_of(&self.pool))
    }

    async fn begin(&self, mode: Mode) -> StoreResult<Box<dyn Session>> {
        session::begin(&self.pool, mode).await
    }

    async fn tables(
        &self,
        session: &mut dyn Session,
        schema: Option<&str>,
        _: bool,
    ) -> StoreResult<Vec<(Option<String>, String)>> {
        let schema = schema.map_or("DATABASE()".to_owned(), |schema| self.text(schema));
        let sql = format!(
            "SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = {schema} AND TABLE_TYPE <> 'VIEW' ORDER BY 1"
        );
        Ok(session.fetch(&sql).await?.iter().map(|row| (None, row.text(0))).collect())
    }

    async fn find_table(
        &self,
        session: &mut dyn Session,
        schema: Option<&str>,
        name: &str,
    ) -> StoreResult<Option<Relation>> {
        self.find(session, schema, name).await
    }

    async fn shape(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Shape> {
        self.read_shape(session, table).await
    }

    /// The catalog shows a foreign key only to a role with some right on the table that holds it, and InnoDB cascades all the same.
    async fn audit_visibility(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Option<String>> {
        if self.sees_all_of(session, "retention probe").await? {
            return Ok(None);
        }
        if self.sees_all_of(session, &table.schema).await? {
            return Ok(Some("a foreign key from another database would be hidden from this role, and could cascade; GRANT REFERENCES ON *.* shows it".to_owned()));
        }
        Err(StoreError::misconfigured(format!(
            "this role cannot see every table, so a hidden foreign key could cascade a delete; GRANT REFERENCES ON {}.* shows them all",
            self.name(&table.schema)
        )))
    }

    async fn delete_triggers(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Vec<String>> {
        let on_table = self.is_table("EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE", table);
        let sql = format!(
            "SELECT TRIGGER_NAME FROM information_schema.TRIGGERS WHERE EVENT_MANIPULATION = 'DELETE' AND {on_table}"
        );
        Ok(session.fetch(&sql).await?.iter().map(|row| row.text(0)).collect())
    }

    async fn drop_obstacle(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Option<&'static str>> {
        let places = ["*.*".to_owned(), format!("{}.*", self.name(&table.schema)), table.sql.clone()];
        let shows_triggers = |grant: &str| {
            let (rights, place) = grant.split_once(" ON ").unwrap_or_default();
            (rights.contains("TRIGGER") || rights.contains("ALL PRIVILEGES"))
                && places.iter().any(|own| place.replace('\\', "").starts_with(own))
        };
        let is_blind = !session.fetch("SHOW GRANTS").await?.iter().any(|row| shows_triggers(&row.text(0)));
        Ok(is_blind
            .then_some("without the TRIGGER privilege this role cannot see whether a drop would bypass a trigger"))
    }

    async fn other_cleaners(&self, session: &mut dyn Session, table: &Relation) -> StoreResult<Vec<String>> {
        let sql = format!(
            "SELECT EVENT_NAME FROM information_schema.EVENTS WHERE STATUS = 'ENABLED'
             AND INSTR(LOWER(EVENT_DEFINITION), 'delete') AND INSTR({}, {})",
            exact("EVENT_DEFINITION"),
            self.text(&table.name)
        );
        let event = |row: &Vec<_>| {
            format!("the event {} seems to delete from it, whatever the floors and holds; disable it", row.text(0))
        };
        Ok(session.fetch(&sql).await?.iter().map(event).collect())
    }

    /// `TABLE_ROWS` may be a day old, and the optimiser's estimate is not.
    async fn size(&self, session: &mut dyn Session, shape: &Shape) -> StoreResult<Size> {
        let plan =
            session.fetch(&format!("EXPLAIN FORMAT=TRADITIONAL SELECT * FROM {}", shape.relation.sql)).await?.concat();
        let at = if self.is_mariadb(session).await? { 8 } else { 9 };
        Ok(Size { rows: plan.text(at).parse().unwrap_or(plan.number(at) as u64), pages: 0 })
    }

    async fn row_bytes(&self, session: &mut dyn Session, shape: &Shape) -> StoreResult<u64> {
        let is_table = self.is_table("TABLE_SCHEMA", "TABLE_NAME", &shape.relation);
        let sql =
            format!("SELECT DATA_LENGTH + INDEX_LENGTH, TABLE_ROWS FROM information_schema.TABLES WHERE {is_table}");
        let stored = session.fetch(&sql).await?.concat();
        let rows = if stored.flag(1) { stored.number(1) as u64 } else { self.size(session, shape).await?.rows };
        Ok(stored.number(0) as u64 / rows.max(1))
    }

    async fn replica_lag(&self, replicas: &[Database]) -> StoreResult<Option<Duration>> {
        let mut worst = None;
        for Database(replica) in replicas {
            worst = worst.max(Some(replica.own_lag().await?));
        }
        if worst.is_none() {
            let mut session = self.begin(Mode::Read).await?;
            let sql = if self.is_mariadb(&mut *session).await? { "SHOW REPLICA HOSTS" } else { "SHOW REPLICAS" };
            if !session.fetch(sql).await?.is_empty() {
                return Err(StoreError::misconfigured(
                    "only a replica knows its lag; list each under `replicas` of this store",
                ));
            }
        }
        Ok(worst)
    }

    async fn own_lag(&self) -> StoreResult<Duration> {
        let channels = sqlx::raw_sql("SHOW REPLICA STATUS").fetch_all(&self.pool).await.map_err(session::failure)?;
        let seconds = |row: &sqlx::mysql::MySqlRow| {
            ["Seconds_Behind_Source", "Seconds_Behind_Master"]
                .into_iter()
                .find_map(|name| row.try_get_unchecked::<u64, _>(name).ok())
        };
        let worst = channels.iter().map(seconds).collect::<Option<Vec<_>>>().and_then(|lags| lags.into_iter().max());
        worst.map(Duration::from_secs).ok_or_else(|| StoreError::unavailable("a listed replica is not replicating"))
    }
}
