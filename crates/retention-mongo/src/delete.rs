//! Deletes a batch, on the condition that each document is as it was judged.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use mongodb::bson::{Bson, Document, RawBsonRef, doc};
use retention_core::ports::{Batch, Deletion, Fate, IAuditDeletePort, StoreError, StoreResult};

use crate::{
    collection::Collection,
    fields::Found,
    guard::{Target, statement},
    server::{count, fitting},
    values::spelling,
};

#[async_trait]
impl IAuditDeletePort for Collection {
    async fn check_rights(&self) -> StoreResult<()> {
        self.delete_many(doc! { "q": { "_id": { "$in": [] } } }).await.map(drop)
    }

    async fn delete(&self, batch: &Batch) -> StoreResult<Deletion> {
        let rows = batch.rows();
        let found = rows.iter().map(|expired| Found::of_row(&expired.row)).collect::<StoreResult<Vec<_>>>()?;
        let (archived, plain): (Vec<_>, Vec<_>) = (0..rows.len()).partition(|at| rows[*at].archived.is_some());
        let wholes = self.whole(&archived.iter().map(|at| found[*at]).collect::<Vec<_>>()).await?;

        let target =
            |at: usize, expected, bytes| Target { at, found: found[at], expected, bytes: 3 * found[at].bytes + bytes };
        let plain = plain.into_iter().map(|at| target(at, found[at].facts, 0)).collect();
        let archived = archived.into_iter().zip(&wholes).filter_map(|(at, whole)| {
            let (whole, _) = whole.as_ref().filter(|(_, content)| rows[at].archived == Some(content.fingerprint()))?;
            Some(target(at, RawBsonRef::Document(whole), whole.as_bytes().len()))
        });
        let guarded = [(&self.fields.facts, plain), (&Bson::from("$$ROOT"), archived.collect())];

        let mut deletion = Deletion { fates: vec![Fate::Changed; rows.len()], exact: true };
        for (guard, targets) in guarded {
            for round in self.with_distinct_ids(targets) {
                for targets in fitting(&round, |target| target.bytes) {
                    let removed = self.remove_despite_migration(guard, targets, &mut deletion).await;
                    // Any other kind would promise that nothing was deleted.
                    let began = !deletion.exact || deletion.fates.iter().any(|fate| *fate != Fate::Changed);
                    removed.map_err(|error| if began { StoreError::unavailable(error) } else { error })?;
                }
            }
        }
        Ok(deletion)
    }
}

impl Collection {
    /// The guard looks a document up by its id, so documents on several shards that share one go in turns.
    fn with_distinct_ids<'a>(&self, targets: Vec<Target<'a>>) -> Vec<Vec<Target<'a>>> {
        if !self.sharded {
            return vec![targets];
        }
        let (mut rounds, mut seen) = (Vec::new(), HashMap::new());
        for target in targets {
            let round = *seen.entry(spelling(target.found.id)).and_modify(|round| *round += 1).or_insert(0);
            rounds.resize_with(rounds.len().max(round + 1), Vec::new);
            rounds[round].push(target);
        }
        rounds
    }

    /// A delete that goes to several shards misses the documents whose chunk changes hands meanwhile: it reaches the new
    /// owner too early and the old one too late. By the time it returns the move is over, so a second one finds them.
    async fn remove_despite_migration(
        &self,
        guard: &Bson,
        targets: &[Target<'_>],
        deletion: &mut Deletion,
    ) -> StoreResult<()> {
        self.remove(guard, targets, deletion).await?;
        if !self.sharded {
            return Ok(());
        }
        let left: Vec<_> =
            targets.iter().filter(|target| deletion.fates[target.at] == Fate::Changed).copied().collect();
        if left.is_empty() { Ok(()) } else { self.remove(guard, &left, deletion).await }
    }

    async fn remove(&self, guard: &Bson, targets: &[Target<'_>], deletion: &mut Deletion) -> StoreResult<()> {
        let deleted = self.delete_many(statement(guard, targets, self.catalog.collated)?).await?;
        let mut gone: Vec<_> = targets.iter().collect();
        if (1..targets.len()).contains(&deleted) {
            let found: Vec<_> = targets.iter().map(|target| target.found).collect();
            let left = self.by_id(&found, doc! { "_id": 1 }).await.map_err(StoreError::unavailable)?;
            let left: HashSet<_> = left.iter().filter_map(|left| left.get("_id").ok()?).map(spelling).collect();
            gone.retain(|target| !left.contains(&spelling(target.found.id)));
        }
        // If someone else deleted some too, the total is known but not whose they were.
        deletion.exact &= deleted == 0 || deleted == gone.len();
        for target in gone.into_iter().take(deleted) {
            deletion.fates[target.at] = Fate::Removed(Vec::new());
        }
        Ok(())
    }

    async fn delete_many(&self, mut statement: Document) -> StoreResult<usize> {
        statement.insert("limit", 0);
        let mut command = doc! { "delete": &self.name };
        command.insert("deletes", vec![statement]);
        Ok(count(&self.server.write(command).await?, "n")? as usize)
    }
}
