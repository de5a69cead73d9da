//! The ways to reach a collection's documents. Every page is a query of its own, so no cursor has to stay alive.

use std::{collections::HashSet, sync::Arc};

use async_stream::try_stream;
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::FutureExt;
use mongodb::bson::{Bson, Document, RawBsonRef, RawDocument, RawDocumentBuf, doc};
use retention_core::{
    Predicate, Row, Value,
    ports::{RowStream, StoreError, StoreResult},
    search::{Forced, IRowSearchPort, Index, PAGE, Probe},
};

use crate::{
    collection::Collection,
    fields::{Found, reference},
    filters,
    server::{count, detached, malformed},
    values::{owned, read_by_value, spelling},
};

impl Collection {
    pub(crate) fn rows(&self, projected: Vec<RawDocumentBuf>) -> Vec<Row> {
        projected.into_iter().map(|document| self.fields.row(document)).collect()
    }

    /// Pages through the `_id` index. Unlike `$gt`, `min` passes from one type to the next, and past NaN.
    pub(crate) fn in_id_order(self: Arc<Self>, filter: Document) -> RowStream {
        let page = if self.forced == Forced::No { PAGE } else { 7 };
        let mut find = doc! {
            "find": &self.name, "filter": &filter, "projection": self.fields.projection(),
            "hint": { "_id": 1 }, "sort": { "_id": 1 }, "limit": page as i64,
        };
        Box::pin(try_stream! {
            let mut next = self.read_ahead(find.clone());
            loop {
                let mut documents = next.await?;
                let last_id = documents.last().and_then(|last| last.get("_id").ok()?);
                let at_max_key = last_id == Some(RawBsonRef::MaxKey);
                if documents.len() < page || at_max_key {
                    // A scan that starts at `min` stops short of the highest possible id.
                    if !at_max_key && find.remove("min").is_some() {
                        find.insert("filter", filters::all(vec![filter, doc! { "_id": Bson::MaxKey }]));
                        documents.extend(self.server.read(find).await?);
                    }
                    yield self.rows(documents);
                    return;
                }
                // The last id opens the next page, since another shard may hold it too.
                let last = hold_back(&mut documents, |document| document.get("_id").ok()?)?;
                if documents.is_empty() {
                    Err(StoreError::misconfigured("a whole page of documents shares one `_id`"))?;
                }
                find.insert("min", doc! { "_id": last });
                next = self.read_ahead(find.clone());
                yield self.rows(documents);
            }
        })
    }

    /// Starts a query at once, so that the server reads one page while the engine judges the last.
    fn read_ahead(&self, find: Document) -> impl Future<Output = StoreResult<Vec<RawDocumentBuf>>> + use<> {
        let server = self.server.clone();
        detached(async move { server.read(find).await }).map(Result::flatten)
    }

    /// Makes a command use the chosen index.
    fn indexed(&self, mut command: Document) -> Document {
        command.insert("collation", doc! { "locale": "simple" });
        command.extend(self.index.iter().map(|(_, name)| ("hint".to_owned(), name.into())));
        command
    }

    async fn find_indexed(&self, filter: Document, options: Document) -> StoreResult<Vec<RawDocumentBuf>> {
        let mut find = doc! { "find": &self.name, "filter": filter, "projection": self.fields.projection() };
        find.extend(options);
        self.server.read(self.indexed(find)).await
    }
}

/// Removes from a sorted page the documents that share its last sort key, and returns that key.
fn hold_back(
    documents: &mut Vec<RawDocumentBuf>,
    key: impl for<'a> Fn(&'a RawDocument) -> Option<RawBsonRef<'a>>,
) -> StoreResult<Bson> {
    let comparable = |key| match read_by_value(key) {
        Value::Integer(integer) => integer.to_string(),
        Value::Float(number) => number.to_string(),
        _ => spelling(key),
    };
    let last = documents.last().and_then(|last| key(last)).ok_or_else(|| malformed(()))?;
    let tie = Some(comparable(last));
    let before = documents.iter().rposition(|document| key(document).map(comparable) != tie);
    let last = owned(last)?;
    documents.truncate(before.map_or(0, |at| at + 1));
    Ok(last)
}

#[async_trait]
impl IRowSearchPort for Collection {
    fn index(&self) -> Option<Index> {
        self.index.as_ref().map(|(kind, _)| *kind)
    }

    async fn estimate_rows(&self) -> StoreResult<u64> {
        count(&self.server.ask(doc! { "count": &self.name }).await?, "n")
    }

    /// A `$group` skips through the index as `distinct` does, and its reply is not bound to 16 MB.
    async fn tenants(&self, predicate: &Predicate, limit: usize) -> StoreResult<Vec<Value>> {
        let Some(path) = self.fields.tenant() else { return Ok(vec![Value::Null]) };
        let mut pipeline = vec![doc! { "$group": { "_id": reference(path) } }];
        // Only the engine knows every spelling of a listed tenant, so it picks them from all.
        pipeline.extend(predicate.tenants().is_none().then(|| doc! { "$limit": limit as i64 + 1 }));
        let cursor = doc! { "batchSize": i32::MAX };
        let aggregate = doc! { "aggregate": &self.name, "pipeline": pipeline, "cursor": cursor, "allowDiskUse": true };
        let groups = self.server.read(self.indexed(aggregate)).await?;
        let tenants = groups.iter().map(|group| group.get("_id").ok().flatten().map_or(Value::Other, read_by_value));
        if predicate.tenants().is_none() && groups.len() > limit {
            return Ok(tenants.collect());
        }
        let sources = 0..self.fields.table.sources().len();
        let is_due = |tenant: &Value| sources.clone().any(|source| predicate.cutoff_of(source, tenant).is_some());
        // An ObjectId and its hex text are two groups and one value, as are the subtypes of raw bytes.
        let mut seen = HashSet::new();
        let is_new = |tenant: &Value| match tenant {
            Value::Text(text) if text.len() == 24 => seen.insert(text.clone().into_bytes()),
            Value::Bytes(bytes) => seen.insert(bytes.clone()),
            _ => true,
        };
        Ok(tenants.filter(is_due).filter(is_new).collect())
    }

    async fn probe(&self, _: &Predicate, source: usize, probes: &[Probe], limit: usize) -> StoreResult<Vec<Row>> {
        let filter = filters::probes(&self.fields, source, probes);
        Ok(self.rows(self.find_indexed(filter, doc! { "limit": limit as i64 }).await?))
    }

    async fn count(&self, _: &Predicate, source: usize, probes: &[Probe], limit: u64) -> StoreResult<u64> {
        let query = filters::probes(&self.fields, source, probes);
        let command = doc! { "count": &self.name, "query": query, "limit": limit as i64 };
        count(&self.server.ask(self.indexed(command)).await?, "n")
    }

    /// Pages by time, one type after another. The index cannot resume among equal times, so those are read at once.
    fn range(self: Arc<Self>, _: Predicate, source: usize, probe: Probe, page: usize) -> RowStream {
        Box::pin(try_stream! {
            let time = self.fields.time();
            let mut conditions = filters::of_source(&self.fields, source, &Vec::from_iter(&probe.tenant));
            conditions.push(doc! { "$expr": { "$not": [{ "$isArray": [reference(time)] }] } });
            let at = |times: &Document| filters::all([&conditions[..], &[doc! { time: times }]].concat());
            for (_, bound) in filters::bounds(self.fields.table.time(), probe.before) {
                let mut times = doc! { "$lt": bound };
                loop {
                    let options = doc! { "sort": { time: 1 }, "limit": page as i64, "allowDiskUse": true };
                    let mut documents = self.find_indexed(at(&times), options).await?;
                    if documents.len() < page {
                        yield self.rows(documents);
                        break;
                    }
                    let last = hold_back(&mut documents, |document| Found::of(document)?.time())?;
                    documents.extend(self.find_indexed(at(&doc! { "$eq": &last }), Document::new()).await?);
                    times.insert("$gt", last);
                    let mut documents = documents.into_iter();
                    while documents.len() > 0 {
                        yield self.rows(documents.by_ref().take(page).collect());
                    }
                }
            }
        })
    }

    fn sweep(self: Arc<Self>, _: &Predicate, before: DateTime<Utc>) -> RowStream {
        let filter = filters::sweep(&self.fields, before, self.catalog.collated);
        self.in_id_order(filter)
    }
}
