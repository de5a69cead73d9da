//! One collection under one mapping, and how it is read.

use std::{collections::HashMap, sync::Arc};

use async_trait::async_trait;
use mongodb::bson::{Document, RawBsonRef, RawDocumentBuf, doc};
use retention_core::{
    Finding, Predicate, Row,
    ports::{Content, IAuditQueryPort, RowStream, StoreResult},
    search::{self, Forced, Index},
};

use crate::{
    catalog::Catalog,
    extended_json,
    fields::{FACTS, Fields, Found},
    server::{Server, count, fitting, malformed},
    values::{owned, spelling},
};

/// Documents taken from each end for a sample.
const SAMPLED: usize = 100;
const WHOLE: &str = "whole";

pub(crate) struct Collection {
    pub(crate) server: Server,
    pub(crate) name: String,
    pub(crate) fields: Fields,
    pub(crate) catalog: Catalog,
    pub(crate) index: Option<(Index, String)>,
    pub(crate) forced: Forced,
    /// Whether it is reached through `mongos`, where an `_id` need not be unique.
    pub(crate) sharded: bool,
}

/// The first and last documents of a collection, or all of a small one.
pub(crate) async fn both_ends(server: &Server, name: &str, projection: Document) -> StoreResult<Vec<RawDocumentBuf>> {
    let end = |order: i32, limit: usize| {
        server.read(doc! { "find": name, "projection": &projection, "sort": { "_id": order }, "limit": limit as i64 })
    };
    let mut documents = end(1, 2 * SAMPLED).await?;
    if documents.len() == 2 * SAMPLED {
        documents.truncate(SAMPLED);
        documents.extend(end(-1, SAMPLED).await?);
    }
    Ok(documents)
}

impl Collection {
    /// The documents that now have these ids.
    pub(crate) async fn by_id(&self, found: &[Found<'_>], projection: Document) -> StoreResult<Vec<RawDocumentBuf>> {
        let mut documents = Vec::new();
        for found in fitting(found, |found| found.bytes) {
            let ids = found.iter().map(|found| owned(found.id)).collect::<StoreResult<Vec<_>>>()?;
            let filter = doc! { "_id": { "$in": ids } };
            let find = doc! { "find": &self.name, "filter": filter, "projection": &projection, "hint": { "_id": 1 } };
            documents.extend(self.server.read(find).await?);
        }
        Ok(documents)
    }

    /// For each, the whole document and its content, unless it is gone, has other facts now, or cannot be written out.
    pub(crate) async fn whole(&self, found: &[Found<'_>]) -> StoreResult<Vec<Option<(RawDocumentBuf, Content)>>> {
        let key = |found: Found<'_>| (spelling(found.id), spelling(found.facts));
        let documents = self.by_id(found, doc! { "_id": 1, FACTS: &self.fields.facts, WHOLE: "$$ROOT" }).await?;
        let mut present: HashMap<_, Vec<_>> = HashMap::new();
        for document in documents {
            if let Some((now, whole)) = Found::of(&document).zip(document.get_document(WHOLE).ok()) {
                present.entry(key(now)).or_default().push(whole.to_owned());
            }
        }
        let take = |found: &Found<'_>| {
            let whole = present.get_mut(&key(*found))?.pop()?;
            let row = extended_json::of(RawBsonRef::Document(&whole))?;
            Some((whole, Content { row, children: None, position: String::new() }))
        };
        Ok(found.iter().map(take).collect())
    }
}

#[async_trait]
impl IAuditQueryPort for Collection {
    fn find(self: Arc<Self>, predicate: Predicate) -> RowStream {
        let forced = self.forced;
        search::find(self, predicate, forced)
    }

    fn all(self: Arc<Self>) -> RowStream {
        self.in_id_order(Document::new())
    }

    async fn sample(&self) -> StoreResult<Vec<Row>> {
        Ok(self.rows(both_ends(&self.server, &self.name, self.fields.projection()).await?))
    }

    async fn contents(&self, rows: &[&Row]) -> StoreResult<Vec<Option<Content>>> {
        let found = rows.iter().map(|row| Found::of_row(row)).collect::<StoreResult<Vec<_>>>()?;
        Ok(self.whole(&found).await?.into_iter().map(|whole| Some(whole?.1)).collect())
    }

    async fn row_bytes(&self) -> StoreResult<u64> {
        let sizes = both_ends(&self.server, &self.name, doc! { "_id": 0, "bytes": { "$bsonSize": "$$ROOT" } }).await?;
        let documents = sizes.len().max(1) as u64;
        let bytes = |size: RawDocumentBuf| count(&size.try_into().map_err(malformed)?, "bytes");
        Ok(sizes.into_iter().map(bytes).sum::<StoreResult<u64>>()? / documents)
    }

    async fn diagnose(&self) -> StoreResult<Vec<Finding>> {
        Ok(self.catalog.findings(&self.name, &self.fields))
    }
}
