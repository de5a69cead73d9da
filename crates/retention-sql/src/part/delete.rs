//! One batch, in one transaction.

use std::collections::HashMap;

use async_trait::async_trait;
use retention_core::{
    Row,
    ports::{Batch, Deletion, Demolition, Fate, IAuditDeletePort, StoreError, StoreErrorKind, StoreResult},
};

use super::{KeyId, SqlPart, in_order};
use crate::dialect::{Mode, Session};

#[async_trait]
impl IAuditDeletePort for SqlPart {
    async fn check_rights(&self) -> StoreResult<()> {
        let session = &mut *self.store.begin(Mode::Read).await?;
        for table in self.family.children().map(|link| link.table()).chain([&self.mapping.shape.relation]) {
            session.fetch(&format!("EXPLAIN DELETE FROM {} WHERE FALSE", table.from)).await.map_err(
                |error| match error.kind {
                    StoreErrorKind::Misconfigured | StoreErrorKind::Rejected => StoreError::misconfigured(format!(
                        "this role cannot delete from {}: {error}; it needs SELECT and DELETE",
                        table.name
                    )),
                    _ => error,
                },
            )?;
        }
        Ok(())
    }

    async fn delete(&self, batch: &Batch) -> StoreResult<Deletion> {
        let rows: Vec<_> = batch.rows().iter().map(|expired| &expired.row).collect();
        let is_archived = batch.rows().iter().any(|expired| expired.archived.is_some());
        let mut session = self.store.begin(Mode::Delete).await?;
        if !is_archived && self.family.is_empty() {
            match session.delete_unchanged(&self.mapping, &rows).await? {
                Some(deleted) if deleted == rows.len() as u64 => {
                    return session
                        .commit()
                        .await
                        .map(|()| Deletion { fates: vec![Fate::Removed(Vec::new()); rows.len()], exact: true });
                }
                // Some row has changed. Rolling back and going the long way shows which.
                Some(_) => {
                    drop(session);
                    session = self.store.begin(Mode::Delete).await?;
                }
                None => {}
            }
        }
        let fates = self.verify_and_delete(&mut *session, batch, &rows, is_archived).await?;
        session.commit().await.map(|()| Deletion { fates, exact: true })
    }

    async fn drop_whole(&self, demolition: Demolition) -> StoreResult<Option<Demolition>> {
        self.demolish(demolition).await
    }
}

impl SqlPart {
    async fn verify_and_delete(
        &self,
        session: &mut dyn Session,
        batch: &Batch,
        rows: &[&Row],
        is_archived: bool,
    ) -> StoreResult<Vec<Fate>> {
        let mapping = &self.mapping;
        let lock = mapping.dialect.words().lock;
        let unchanged: Vec<_> = if is_archived {
            let contents = self.read_contents(session, rows, lock).await?.into_iter().zip(batch.rows());
            contents
                .map(|(now, was)| {
                    now.is_some_and(|now| was.archived.is_none_or(|archived| archived == now.fingerprint()))
                })
                .collect()
        } else {
            let now = mapping
                .rows(session, &format!("FROM {} WHERE {} {lock}", mapping.by_key(), mapping.is_one_of("t", rows)))
                .await?;
            let now = in_order(rows, now.into_iter().map(|row| (KeyId::from(&row.key), row)).collect());
            now.zip(rows).map(|(now, was)| now.as_ref() == Some(was)).collect()
        };
        // With the rows and their children locked, no reference can appear after the test below.
        for locked in self.family.to_lock(mapping, rows).filter(|_| !lock.is_empty()) {
            session.fetch(&format!("SELECT COUNT(*) {locked} {lock}")).await?;
        }
        let referenced = self.is_referenced(session, rows).await?;
        let fate = |(unchanged, referenced): (bool, bool)| match (unchanged, referenced) {
            (false, _) => Fate::Changed,
            (_, true) => Fate::Referenced,
            _ => Fate::Removed(Vec::new()),
        };
        let mut fates: Vec<_> = unchanged.into_iter().zip(referenced).map(fate).collect();
        let going: Vec<_> =
            rows.iter().zip(&fates).filter(|(_, fate)| matches!(fate, Fate::Removed(_))).map(|(row, _)| *row).collect();
        let Some(cutoff) = batch.predicate().latest_cutoff().filter(|_| !going.is_empty()) else { return Ok(fates) };

        self.note_freed(session, &going).await?;
        for link in self.family.children().rev() {
            let counts: HashMap<_, _> = link.count(session, mapping, &going).await?;
            delete_exactly(session, &link.delete(mapping, &going), counts.values().sum()).await?;
            for (fate, count) in fates.iter_mut().zip(in_order(rows, counts)) {
                if let (Fate::Removed(children), Some(count)) = (fate, count) {
                    children.push((link.label.clone(), count));
                }
            }
        }
        let target = if mapping.dialect.words().delete_names_its_target { "t " } else { "" };
        let sql = format!(
            "DELETE {target}FROM {} WHERE {} AND {}",
            mapping.by_key(),
            mapping.is_one_of("t", &going),
            mapping.may_expire(cutoff)
        );
        delete_exactly(session, &sql, going.len() as u64).await?;
        Ok(fates)
    }
}

/// The rows cannot have changed, so a lower count means that something refused in silence.
async fn delete_exactly(session: &mut dyn Session, sql: &str, expected: u64) -> StoreResult<()> {
    match session.execute(sql).await? {
        deleted if deleted == expected => Ok(()),
        deleted => Err(StoreError::new(
            StoreErrorKind::Rejected,
            format!(
                "a delete removed {deleted} of its {expected}, and was rolled back; a trigger or rule is skipping rows"
            ),
        )),
    }
}
