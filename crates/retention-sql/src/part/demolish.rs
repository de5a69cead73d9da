//! Drops a shard or partition whose every row may go.

use retention_core::{
    Row,
    ports::{Demolition, StoreError, StoreResult},
};

use super::SqlPart;
use crate::{
    dialect::{Mode, Session},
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
        if let Some(groups) = self.groups(session, "TRUE").await? {
            return Ok(groups.iter().all(|group| demolition.admit(&group.oldest, &group.newest, group.rows)));
        }
        let mapping = &self.mapping;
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
}
