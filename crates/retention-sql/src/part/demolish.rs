//! Drops a shard or partition whose every row may go.

use retention_core::{
    Row, Value,
    ports::{ColumnKind, Demolition, StoreError, StoreResult},
};

use super::SqlPart;
use crate::{
    dialect::{Cells, Mode, Session},
    shape::Key,
};

impl SqlPart {
    pub(super) async fn demolish(&self, mut demolition: Demolition) -> StoreResult<Option<Demolition>> {
        let (dialect, shape) = (&self.mapping.dialect, &self.mapping.shape);
        // A shard with a row that stays is met every night, and usually shows that without a lock.
        if !self.family.is_empty() || !self.both_ends().await?.iter().all(|row| demolition.would_admit(row)) {
            return Ok(None);
        }
        let mut session = self.store.begin(Mode::Drop).await?;
        if let Some(lock) = dialect.lock_table(&shape.relation) {
            session.execute(&lock).await?;
        }
        let Some(relation) =
            dialect.find_table(&mut *session, Some(&shape.relation.schema), &shape.relation.name).await?
        else {
            return Ok(None);
        };
        if dialect.shape(&mut *session, &relation).await? != *shape {
            return Ok(None);
        }
        if !dialect.delete_triggers(&mut *session, &relation).await?.is_empty() {
            return Err(StoreError::misconfigured("a drop would bypass its delete trigger"));
        }
        if let Some(obstacle) = dialect.drop_obstacle(&mut *session, &relation).await? {
            return Err(StoreError::misconfigured(obstacle));
        }
        if !self.admit_all(&mut *session, &mut demolition).await? {
            return Ok(None);
        }
        session.execute(&format!("DROP TABLE {}", relation.sql)).await?;
        session.commit().await.map(|()| Some(demolition))
    }

    async fn admit_all(&self, session: &mut dyn Session, demolition: &mut Demolition) -> StoreResult<bool> {
        let (mapping, time) = (&self.mapping, &self.mapping.time.column);
        if !time.untyped && !matches!(time.kind, ColumnKind::Text | ColumnKind::Number) {
            return self.admit_groups(session, demolition).await;
        }
        let mut admit = |rows: Vec<Row>| rows.iter().all(|row| demolition.admit(row, &row.time, 1));
        if mapping.key == Key::Position {
            let pages = mapping.dialect.size(session, &mapping.shape).await?.pages;
            for window in self.page_windows(pages, "TRUE") {
                if !admit(mapping.rows(session, &window).await?) {
                    return Ok(false);
                }
            }
            return Ok(true);
        }
        let mut after = None;
        loop {
            let rows;
            (rows, after) = self.key_window(session, after, "TRUE").await?;
            match (admit(rows), &after) {
                (true, Some(_)) => {}
                (admitted, _) => return Ok(admitted),
            }
        }
    }

    /// Where the server orders times as the engine does, it can sum up each tenant's rows.
    async fn admit_groups(&self, session: &mut dyn Session, demolition: &mut Demolition) -> StoreResult<bool> {
        let (mapping, time) = (&self.mapping, &self.mapping.time.column.read);
        let exact =
            |column: &crate::shape::Column| column.text.clone().filter(|_| column.loose).unwrap_or(column.read.clone());
        let tenant = mapping.tenant.as_ref().map_or("0 + 0".to_owned(), |tenant| exact(&tenant.column));
        let (matched, table) = (&mapping.matched, &mapping.shape.relation.from);
        let sql = format!(
            "SELECT {tenant}, {matched}, COUNT(*), COUNT({time}), MIN({time}), MAX({time}) FROM {table} AS t GROUP BY 1, 2"
        );
        Ok(session.fetch(&sql).await?.iter().all(|group| {
            let tenant = mapping.tenant.as_ref().map_or(Value::Null, |tenant| tenant.decode(group[0].clone()));
            let oldest = Row { key: Value::Null, tenant, time: group[4].clone(), matched: group.number(1) as u64 };
            group[2] == group[3] && demolition.admit(&oldest, &group[5], group.number(2) as u64)
        }))
    }
}
