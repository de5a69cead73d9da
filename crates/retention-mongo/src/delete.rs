//! Deletes a batch, on the condition that each document is as it was judged.

use std::collections::{HashMap, HashSet};

use async_trait::async_trait;
use mongodb::bson::{Bson, Document, RawBsonRef, bson, doc};
use retention_core::ports::{Batch, Deletion, Fate, IAuditDeletePort, StoreError, StoreResult};

use crate::{
    collection::{Collection, owned, spelling},
    fields::Found,
    server::{count, fitting},
};

/// A document to delete, and what the guarding expression must still give for it.
struct Target<'a> {
    /// Its place in the batch.
    at: usize,
    found: Found<'a>,
    expected: RawBsonRef<'a>,
    bytes: usize,
}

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

        let target = |at: usize, expected, bytes| Target { at, found: found[at], expected, bytes };
        let plain = plain.into_iter().map(|at| target(at, found[at].facts, 0)).collect();
        let archived = archived.into_iter().zip(&wholes).filter_map(|(at, whole)| {
            let (whole, _) = whole.as_ref().filter(|(_, content)| rows[at].archived == Some(content.fingerprint()))?;
            Some(target(at, RawBsonRef::Document(whole), whole.as_bytes().len()))
        });
        let guarded = [(&self.fields.facts, plain), (&Bson::from("$$ROOT"), archived.collect())];

        let mut deletion = Deletion { fates: vec![Fate::Changed; rows.len()], exact: true };
        for (guard, targets) in guarded {
            for round in self.with_distinct_ids(targets) {
                for targets in fitting(&round, |target| 2 * target.found.bytes + target.bytes) {
                    let removed = self.remove(guard, targets, &mut deletion).await;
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

    async fn remove(&self, guard: &Bson, targets: &[Target<'_>], deletion: &mut Deletion) -> StoreResult<()> {
        let found: Vec<_> = targets.iter().map(|target| target.found).collect();
        let deleted = self.delete_many(statement(guard, targets, self.id_collation(&found))?).await?;
        let mut gone: Vec<_> = targets.iter().collect();
        if (1..targets.len()).contains(&deleted) {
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

/// The server turns `$indexOfArray` over constants into a hash table, so checking each document against its own
/// expected value costs the same in a batch of any size. An `$or` with a branch for each would not.
fn statement(guard: &Bson, targets: &[Target<'_>], collation: Option<Document>) -> StoreResult<Document> {
    let ids = targets.iter().map(|target| owned(target.found.id)).collect::<StoreResult<Vec<_>>>()?;
    let expected = targets.iter().map(|target| owned(target.expected)).collect::<StoreResult<Vec<_>>>()?;
    let place = bson!({ "$indexOfArray": [{ "$literal": &ids }, "$_id"] });
    let expected = bson!({ "$arrayElemAt": [{ "$literal": expected }, place] });
    let unchanged = if collation.is_some() {
        bson!({ "$eq": [guard, expected] })
    } else {
        // Under the collection's collation `acme` may equal `ACME`. Their hashes differ.
        let hashes = bson!([{ "$toHashedIndexKey": "$$now" }, { "$toHashedIndexKey": "$$then" }]);
        let same = bson!({ "$and": [{ "$eq": ["$$now", "$$then"] }, { "$eq": hashes }] });
        bson!({ "$let": { "vars": { "now": guard, "then": expected }, "in": same } })
    };
    let mut statement = doc! { "q": { "_id": { "$in": ids }, "$expr": unchanged }, "hint": { "_id": 1 } };
    statement.extend(collation.map(|collation| ("collation".to_owned(), collation.into())));
    Ok(statement)
}
