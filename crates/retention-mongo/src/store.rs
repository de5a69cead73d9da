//! A database of audit collections.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use mongodb::{
    Database,
    bson::{Bson, Document, doc},
};
use retention_core::{
    ports::{IAuditStorePort, Part, StoreError, StoreResult, TableDescription},
    search::Forced,
    source::{STATE_TABLES, Table},
};
use tokio::sync::OnceCell;

use crate::{
    catalog::{self, Catalog},
    collection::{Collection, both_ends},
    describe,
    fields::Fields,
    server::{Server, count, malformed},
};

/// With two searches and the lease, this leaves the host four of the driver's default ten connections. More batches
/// would also spin on the same pages of each index.
const MAX_LANES: usize = 3;

/// The audit collections of one MongoDB database.
#[derive(Clone, Debug)]
pub struct MongoStore {
    server: Server,
    forced: Forced,
    sharded: OnceCell<bool>,
}

impl MongoStore {
    /// Uses the host's client. Nothing is sent until the engine needs it.
    pub fn new(database: Database) -> Self {
        Self { server: Server(database), forced: Forced::No, sharded: OnceCell::new() }
    }

    /// Overrides how documents are found, for tests.
    #[doc(hidden)]
    pub fn with_search(self, forced: Forced) -> Self {
        Self { forced, ..self }
    }

    async fn is_sharded(&self) -> StoreResult<bool> {
        let ask = || async { Ok(self.server.hello().await?.get_str("msg").is_ok_and(|role| role == "isdbgrid")) };
        self.sharded.get_or_try_init(ask).await.copied()
    }

    /// A field whose own name holds a dot would be read as missing, which some filters pass.
    async fn refuse_dotted_names(&self, name: &str, fields: &Fields) -> StoreResult<()> {
        let dotted: Vec<_> = fields.paths().filter(|path| path.contains('.')).collect();
        if dotted.is_empty() {
            return Ok(());
        }
        let names = doc! { "$map": { "input": { "$objectToArray": "$$ROOT" }, "in": "$$this.k" } };
        let sample = both_ends(&self.server, name, doc! { "_id": 0, "names": names }).await?;
        let mut names = sample.iter().flat_map(|document| document.get_array("names")).flatten();
        match names.find_map(|name| name.ok()?.as_str().filter(|name| dotted.contains(name))) {
            Some(path) => Err(StoreError::misconfigured(format!(
                "a field is itself named {path:?}, but in MongoDB a dot reaches into a nested document; map another field"
            ))),
            None => Ok(()),
        }
    }
}

fn refuse_schema(schema: Option<&str>) -> StoreResult<()> {
    let refusal = "MongoDB has no schemas; remove `schema`, and name the database in the store's URL";
    schema.map_or(Ok(()), |_| Err(StoreError::misconfigured(refusal)))
}

#[async_trait]
impl IAuditStorePort for MongoStore {
    async fn now(&self) -> StoreResult<DateTime<Utc>> {
        let millis = self.server.hello().await?.get_datetime("localTime").map_err(malformed)?.timestamp_millis();
        DateTime::from_timestamp_millis(millis).ok_or_else(|| malformed(()))
    }

    async fn table_names(&self, schema: Option<String>) -> StoreResult<Vec<String>> {
        refuse_schema(schema.as_deref())?;
        catalog::names(&self.server, Document::new()).await
    }

    async fn open(&self, table: &Arc<Table>, name: &str) -> StoreResult<Vec<Part>> {
        refuse_schema(table.schema())?;
        if table.sources().iter().any(|source| !source.children.is_empty()) {
            return Err(StoreError::misconfigured("MongoDB has no foreign keys; remove `children`"));
        }
        let (fields, catalog) = (Fields::of(table)?, Catalog::read(&self.server, name).await?);
        self.refuse_dotted_names(name, &fields).await?;
        let collection = Arc::new(Collection {
            server: self.server.clone(),
            name: name.to_owned(),
            index: catalog.index(&fields),
            fields,
            catalog,
            forced: self.forced,
            sharded: self.is_sharded().await?,
        });
        Ok(vec![Part {
            name: name.to_owned(),
            identity: collection.catalog.identity.clone(),
            referrers: Vec::new(),
            children: Vec::new(),
            period: None,
            max_lanes: MAX_LANES,
            query: collection.clone(),
            delete: collection,
        }])
    }

    async fn describe(&self) -> StoreResult<Vec<TableDescription>> {
        let mut names = catalog::names(&self.server, doc! { "type": "collection" }).await?;
        names.retain(|name| !name.starts_with("system.") && !STATE_TABLES.contains(&name.as_str()));
        names.sort();
        let mut tables = Vec::new();
        for name in names {
            let columns = describe::columns(&both_ends(&self.server, &name, Document::new()).await?);
            tables.push(TableDescription { schema: None, name, columns, referrers: Vec::new() });
        }
        Ok(tables)
    }

    async fn replica_lag(&self) -> StoreResult<Option<Duration>> {
        if self.is_sharded().await? {
            return Err(StoreError::misconfigured("mongos does not report its shards' lag; remove `max_replica_lag`"));
        }
        if !self.server.hello().await?.contains_key("setName") {
            return Ok(None);
        }
        let admin = self.server.admin();
        let config = admin.ask(doc! { "replSetGetConfig": 1 }).await?;
        lag(&admin.ask(doc! { "replSetGetStatus": 1 }).await?, config.get_document("config").map_err(malformed)?)
    }
}

/// How far the slowest member is behind the primary. Arbiters hold no data, and delayed members lag on purpose.
fn lag(status: &Document, config: &Document) -> StoreResult<Option<Duration>> {
    fn members(reply: &Document) -> impl Iterator<Item = &Document> {
        reply.get_array("members").into_iter().flatten().filter_map(Bson::as_document)
    }
    let is_delayed = |member: &Document| {
        let settings = members(config).filter(|settings| settings.get("_id") == member.get("_id"));
        let mut delays =
            settings.flat_map(|settings| ["secondaryDelaySecs", "slaveDelay"].map(|key| count(settings, key)));
        delays.any(|seconds| seconds.is_ok_and(|seconds| seconds > 0))
    };
    let (mut primary, mut slowest) = (None, None::<i64>);
    for member in members(status) {
        let applied = || member.get_datetime("optimeDate").map(|at| at.timestamp_millis()).map_err(malformed);
        match member.get_str("stateStr").map_err(malformed)? {
            "PRIMARY" => primary = Some(applied()?),
            "ARBITER" => {}
            _ if is_delayed(member) => {}
            "SECONDARY" => slowest = Some(applied()?.min(slowest.unwrap_or(i64::MAX))),
            state => {
                let name = member.get_str("name").unwrap_or_default();
                return Err(StoreError::unavailable(format!("the member {name} is in the state {state}")));
            }
        }
    }
    let primary = primary.ok_or_else(|| StoreError::unavailable("the replica set has no primary"))?;
    Ok(slowest.map(|slowest| Duration::from_millis((primary - slowest).max(0) as u64)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lag_is_that_of_the_slowest_member_that_should_keep_up() {
        let config = doc! { "members": [{ "_id": 2, "secondaryDelaySecs": 3600i64 }] };
        let lag_of = |members: &[(&str, i64)]| {
            let member = |(&(state, at), id): (&(&str, i64), i32)| {
                doc! { "_id": id, "stateStr": state, "optimeDate": mongodb::bson::DateTime::from_millis(at) }
            };
            lag(&doc! { "members": members.iter().zip(0..).map(member).collect::<Vec<_>>() }, &config)
        };
        let set = [("PRIMARY", 9000), ("SECONDARY", 8000), ("SECONDARY", 1), ("ARBITER", 0), ("SECONDARY", 6000)];
        assert_eq!(lag_of(&set), Ok(Some(Duration::from_secs(3))));
        assert_eq!(lag_of(&set[..1]), Ok(None));
        assert!(lag_of(&[set[0], ("(not reachable/healthy)", 0)]).is_err());
        assert!(lag_of(&set[1..2]).is_err());
    }
}
