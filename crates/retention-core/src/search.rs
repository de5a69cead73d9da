//! Chooses how to find rows: by probing an index when few have expired, by one sweep in storage order when many have.
//!
//! The choice changes the cost and never the result, because the predicate judges whatever is found.

use std::sync::Arc;

use async_stream::try_stream;
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::{StreamExt, future::try_join_all};

use crate::{
    Predicate, Row, Survey, Value,
    ports::{IAuditQueryPort, RowStream, StoreErrorKind, StoreResult},
};

/// Rows that one statement brings at most.
pub const PAGE: usize = 10_000;
/// Tenants in one statement.
const PROBES: usize = 2_500;
/// A row reached through an index costs about as much as this many rows swept.
const ROWS_SWEPT_PER_ROW_PROBED: u64 = 16;
/// Listing and probing a tenant costs about as much as this many rows swept.
const ROWS_SWEPT_PER_TENANT: u64 = 16;
/// Each different cutoff may need a statement, which costs about as much as this many rows swept.
const ROWS_SWEPT_PER_BOUND: u64 = 1_000;

/// The most useful index of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Index {
    /// It leads from a tenant, and perhaps a source's filter, to that tenant's rows.
    Tenant,
    /// It leads from a time, and perhaps a source's filter, to rows of all tenants.
    Time,
}

/// Overrides the choice, so that tests can reach each path with few rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub enum Forced {
    #[default]
    No,
    Sweep,
    /// Probes wherever there is an index, in pages of a few rows.
    Probe,
}

/// A range of an index.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    /// The stored tenant, which may be NULL; `None` for all tenants, on an [`Index::Time`].
    pub tenant: Option<Value>,
    /// Rows at or after this need not be found.
    pub before: DateTime<Utc>,
}

/// The ways in which an adapter can reach the rows of one part. A row lies in the range of one stored tenant only.
#[async_trait]
pub trait IRowSearchPort: Send + Sync + 'static {
    /// The index to probe, if there is one.
    fn index(&self) -> Option<Index>;

    /// Roughly how many rows there are. It must be cheap.
    async fn estimate_rows(&self) -> StoreResult<u64>;

    /// The distinct stored tenants that the predicate may cover, NULL included; or any more than `limit` of them.
    async fn tenants(&self, predicate: &Predicate, limit: usize) -> StoreResult<Vec<Value>>;

    /// Up to `limit` rows that pass the filter of `source` and lie in one of the ranges.
    async fn probe(
        &self,
        predicate: &Predicate,
        source: usize,
        probes: &[Probe],
        limit: usize,
    ) -> StoreResult<Vec<Row>>;

    /// How many rows `probe` would return.
    async fn count(&self, predicate: &Predicate, source: usize, probes: &[Probe], limit: u64) -> StoreResult<u64>;

    /// All rows of one range that pass the filter of `source`, in pages of up to `page`.
    fn range(self: Arc<Self>, predicate: Predicate, source: usize, probe: Probe, page: usize) -> RowStream;

    /// In storage order, all rows that match a source and may be older than `before`. It may leave out those that the
    /// predicate would judge neither expired nor held.
    fn sweep(self: Arc<Self>, predicate: &Predicate, before: DateTime<Utc>) -> RowStream;

    /// The rows that a sweep would bring, summed up by the store; `None` if it cannot, or if a foreign key could keep one.
    async fn groups(&self, _predicate: &Predicate) -> StoreResult<Option<Vec<Group>>> {
        Ok(None)
    }
}

/// Rows with the same tenant and sources, whose times the store orders as the engine does.
#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// The oldest of them. Its key does not matter.
    pub oldest: Row,
    /// The time of the newest.
    pub newest: Value,
    /// How many they are.
    pub rows: u64,
}

/// Implements [`IAuditQueryPort::summarize`], letting the store count where it would have to read the whole table anyway.
pub async fn summarize(
    part: Arc<impl IRowSearchPort>,
    query: &dyn IAuditQueryPort,
    predicate: Predicate,
    forced: Forced,
) -> StoreResult<Survey> {
    let chunks = choose(&*part, &predicate, forced).await?;
    // A hold usually splits a group.
    if chunks.is_none() && predicate.plan.holds.is_empty() && predicate.latest_cutoff().is_some() {
        match part.groups(&predicate).await.map(|groups| Survey::of_groups(groups?, &predicate)) {
            Ok(Some(survey)) => return Ok(survey),
            Err(error) if error.kind != StoreErrorKind::Timeout => return Err(error),
            _ => {}
        }
    }
    Survey::of(read(part, predicate.clone(), chunks, forced), &predicate, query).await
}

/// Implements [`IAuditQueryPort::find`].
pub fn find(part: Arc<impl IRowSearchPort>, predicate: Predicate, forced: Forced) -> RowStream {
    Box::pin(try_stream! {
        let chunks = choose(&*part, &predicate, forced).await?;
        for await rows in read(part, predicate, chunks, forced) {
            yield rows?;
        }
    })
}

/// Makes the probes, or with none sweeps.
fn read(part: Arc<impl IRowSearchPort>, predicate: Predicate, chunks: Option<Vec<Chunk>>, forced: Forced) -> RowStream {
    let page = if forced == Forced::Probe { 3 } else { PAGE };
    Box::pin(try_stream! {
        let Some(latest) = predicate.latest_cutoff() else { return };
        let Some(mut chunks) = chunks else {
            for await rows in part.sweep(&predicate, latest) {
                yield rows?;
            }
            return;
        };
        while !chunks.is_empty() {
            let mut pair = chunks.split_off(chunks.len().saturating_sub(2));
            try_join_all(pair.iter_mut().map(|chunk| chunk.fetch(&*part, &predicate, page))).await?;
            let mut found = Vec::new();
            for Chunk { source, probes, rows } in pair {
                let own = |rows: Vec<Row>| rows.into_iter().filter(|row| predicate.answering_source(row) == Some(source));
                match (rows.filter(|rows| rows.len() < page), &probes[..]) {
                    (Some(rows), _) => found.extend(own(rows)),
                    (None, [probe]) => {
                        let mut pages = part.clone().range(predicate.clone(), source, probe.clone(), page);
                        while let Some(rows) = pages.next().await {
                            yield in_storage_order(own(rows?).collect());
                        }
                    }
                    (None, _) => chunks.extend(Chunk::split(source, &probes, probes.len().div_ceil(4))),
                }
            }
            yield in_storage_order(found);
        }
    })
}

struct Chunk {
    source: usize,
    probes: Vec<Probe>,
    /// Once fetched. A full page means that there may be more.
    rows: Option<Vec<Row>>,
}

impl Chunk {
    fn split(source: usize, probes: &[Probe], size: usize) -> impl Iterator<Item = Self> {
        probes.chunks(size).map(move |probes| Self { source, probes: probes.to_vec(), rows: None })
    }

    async fn fetch(&mut self, part: &impl IRowSearchPort, predicate: &Predicate, page: usize) -> StoreResult<usize> {
        if self.rows.is_none() {
            self.rows = Some(part.probe(predicate, self.source, &self.probes, page).await?);
        }
        Ok(self.rows.as_ref().map_or(0, Vec::len))
    }
}

/// The probes to make, or `None` if a sweep is cheaper. Rows fetched while deciding are kept.
async fn choose(part: &impl IRowSearchPort, predicate: &Predicate, forced: Forced) -> StoreResult<Option<Vec<Chunk>>> {
    let Some(index) = part.index().filter(|_| forced != Forced::Sweep && predicate.latest_cutoff().is_some()) else {
        return Ok(None);
    };
    let rows = if forced == Forced::Probe { u64::from(u32::MAX) } else { part.estimate_rows().await? };
    let most_tenants = (rows / ROWS_SWEPT_PER_TENANT).min(1_000_000) as usize;
    if rows < PAGE as u64 || (index == Index::Tenant && predicate.plan.named.len() > most_tenants) {
        return Ok(None);
    }
    let tenants = match index {
        Index::Tenant => part.tenants(predicate, most_tenants).await?.into_iter().map(Some).collect(),
        Index::Time => vec![None],
    };
    if tenants.len() > most_tenants {
        return Ok(None);
    }
    let (mut chunks, mut bounds) = (Vec::new(), 0);
    for source in 0..predicate.table().sources().len() {
        let probe = |tenant: &Option<Value>| {
            let before = tenant
                .as_ref()
                .map_or(predicate.latest_cutoff_of(source), |tenant| predicate.cutoff_of(source, tenant))?;
            Some(Probe { tenant: tenant.clone(), before })
        };
        let mut probes: Vec<_> = tenants.iter().filter_map(probe).collect();
        probes.sort_by_key(|probe| probe.before);
        bounds += probes.chunk_by(|a, b| a.before == b.before).count() as u64;
        chunks.extend(Chunk::split(source, &probes, PROBES));
    }
    if forced == Forced::Probe {
        return Ok(Some(chunks));
    }
    if bounds * ROWS_SWEPT_PER_BOUND > rows {
        return Ok(None);
    }

    let most_rows = rows / ROWS_SWEPT_PER_ROW_PROBED;
    let mut expected = 0;
    for (number, pair) in chunks.chunks_mut(2).enumerate() {
        // A backlog shows in the first count, which costs a fraction of a fetch unless the tenants are very many.
        let only_count = (number == 0 && tenants.len() < PROBES) || expected >= 4 * PAGE as u64;
        let sizes = try_join_all(pair.iter_mut().map(|chunk| async move {
            if only_count || chunk.fetch(part, predicate, PAGE).await? == PAGE {
                return part.count(predicate, chunk.source, &chunk.probes, most_rows - expected + 1).await;
            }
            Ok(chunk.rows.as_ref().map_or(0, Vec::len) as u64)
        }));
        let found = sizes.await?.iter().sum::<u64>();
        expected += found;
        if expected > most_rows {
            return Ok(None);
        }
    }
    Ok(Some(chunks))
}

/// Neighbours share pages, so a batch of them dirties fewer.
fn in_storage_order(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_key(|row| if let Value::Integer(key) = row.key { key } else { 0 });
    rows
}
