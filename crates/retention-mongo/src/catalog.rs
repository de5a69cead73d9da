//! What the server knows of a collection: its kind, collation and indexes.

use mongodb::bson::{Bson, Document, RawDocumentBuf, doc};
use retention_core::{
    Finding, Severity,
    ports::{StoreError, StoreResult},
    search::Index,
    source::Test,
};

use crate::{
    fields::{Fields, is_positional},
    server::{Server, count, malformed},
};

pub(crate) struct Catalog {
    pub(crate) identity: String,
    /// Whether it has a default collation, which its `_id` index then shares.
    pub(crate) collated: bool,
    options: Document,
    indexes: Vec<Document>,
}

/// The names of the collections that pass `filter`.
pub(crate) async fn names(server: &Server, filter: Document) -> StoreResult<Vec<String>> {
    let listed = server.read(doc! { "listCollections": 1, "filter": filter, "nameOnly": true }).await?;
    listed.iter().map(|entry| Ok(entry.get_str("name").map_err(malformed)?.to_owned())).collect()
}

fn parsed(entries: Vec<RawDocumentBuf>) -> StoreResult<Vec<Document>> {
    entries.into_iter().map(|entry| entry.try_into().map_err(malformed)).collect()
}

fn is_set(options: &Document, flag: &str) -> bool {
    options.get(flag).is_some_and(|value| *value != Bson::Boolean(false))
}

impl Catalog {
    pub(crate) async fn read(server: &Server, name: &str) -> StoreResult<Self> {
        let database = server.0.name();
        let listed = parsed(server.read(doc! { "listCollections": 1, "filter": { "name": name } }).await?)?;
        let Some(entry) = listed.first() else {
            return Err(StoreError::misconfigured(format!(
                "the database {database} has no such collection; check the name and its letter case"
            )));
        };
        let options = entry.get_document("options").cloned().unwrap_or_default();
        let refusal = match entry.get_str("type") {
            Ok("view") => Some("it is a view; name the collection behind it"),
            _ if options.contains_key("timeseries") => Some(
                "it is a time-series collection, which has no index on `_id` to delete by; \
                 keep audit records in an ordinary collection",
            ),
            _ if is_set(&options, "capped") => Some(
                "it is a capped collection, which overwrites old documents whatever a policy or hold says; \
                 keep audit records in an ordinary collection",
            ),
            _ => None,
        };
        if let Some(refusal) = refusal {
            return Err(StoreError::misconfigured(refusal));
        }
        let uuid = entry.get_document("info").ok().and_then(|info| info.get("uuid")).map(Bson::to_string);
        // With this option an index that is still being built comes without a `key`, and so is passed over.
        let indexes = parsed(server.read(doc! { "listIndexes": name, "includeBuildUUIDs": true }).await?)?;
        let identity = format!("mongodb/{}/{database}.{name}", uuid.unwrap_or_default());
        Ok(Self { identity, collated: options.contains_key("collation"), options, indexes })
    }

    /// The most useful index, and its name.
    pub(crate) fn index(&self, fields: &Fields) -> Option<(Index, String)> {
        let usable = self.indexes.iter().filter_map(|index| Some((usage(index, fields)?, index.get_str("name").ok()?)));
        let best = usable.min_by_key(|((kind, width), _)| (*kind != Index::Tenant, *width));
        best.map(|((kind, _), name)| (kind, name.to_owned()))
    }

    pub(crate) fn findings(&self, name: &str, fields: &Fields) -> Vec<Finding> {
        let collection = format!("db.getCollection({})", quoted(name));
        let ttl = |settings: &Document, what: String, fix: String| {
            let seconds = count(settings, "expireAfterSeconds").ok()?;
            let message = format!("{what} deletes documents after {seconds} seconds, whatever a policy or hold says");
            Some(Finding::new(Severity::Warning, message).fixed_by(fix))
        };
        let of_index = |index: &Document| {
            let name = quoted(index.get_str("name").ok().filter(|_| !is_set(index, "clustered"))?);
            ttl(index, format!("the TTL index {name}"), format!("{collection}.dropIndex({name})"))
        };
        let mut findings: Vec<_> = self.indexes.iter().filter_map(of_index).collect();
        let turn_off = format!("db.runCommand({{ collMod: {}, expireAfterSeconds: \"off\" }})", quoted(name));
        findings.extend(ttl(&self.options, "the collection's own TTL".to_owned(), turn_off));
        if self.index(fields).is_none() {
            let keys: Vec<_> = ideal_index(fields).iter().map(|path| format!("{}: 1", quoted(path))).collect();
            let options =
                if self.collated { ", { collation: { locale: \"simple\" }, name: \"retention\" }" } else { "" };
            let message = "no index leads to the expired documents, so every run reads the whole collection; \
                           partial, sparse, hidden, hashed and collated indexes do not count";
            let fix = format!("{collection}.createIndex({{ {} }}{options})", keys.join(", "));
            findings.push(Finding::new(Severity::Warning, message).fixed_by(fix));
        }
        findings
    }
}

/// What an index leads from, and how many fields stand before the time. `None` if it may lack documents, or merge tenants.
fn usage(index: &Document, fields: &Fields) -> Option<(Index, usize)> {
    if ["partialFilterExpression", "sparse", "hidden", "collation"].iter().any(|flag| is_set(index, flag)) {
        return None;
    }
    let keys = index.get_document("key").ok()?;
    if keys.iter().any(|(path, order)| order.as_str().is_some() || is_positional(path)) {
        return None;
    }
    let paths: Vec<_> = keys.keys().map(String::as_str).collect();
    let leading = &paths[..paths.iter().position(|path| *path == fields.time())?];
    let (kind, between) = match leading {
        [first, between @ ..] if Some(*first) == fields.tenant() => (Index::Tenant, between),
        _ => (Index::Time, leading),
    };
    between.iter().all(|path| fields.filtered().any(|known| known == *path)).then_some((kind, leading.len()))
}

/// The tenant, the fields that every source tests for equality, then the time.
fn ideal_index(fields: &Fields) -> Vec<&str> {
    let is_pinned = |path: &&str| {
        let pins = |(tested, test): (&str, &Test)| tested == *path && matches!(test, Test::In(_));
        let is_mapped = *path == fields.time() || Some(*path) == fields.tenant();
        !is_mapped
            && !is_positional(path)
            && fields.table.sources().iter().all(|source| source.filter.tests().any(pins))
    };
    fields.tenant().into_iter().chain(fields.filtered().filter(is_pinned)).chain([fields.time()]).collect()
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}
