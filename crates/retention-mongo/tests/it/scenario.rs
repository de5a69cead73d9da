//! Runs over documents that the conformance suite cannot express. Each has a number `n`, and every period is 30 days.

use std::sync::Arc;

use async_trait::async_trait;
use mongodb::{
    Database,
    bson::{Bson, DateTime, Document, doc},
};
use retention_core::{
    Periods, Retention, RunReport, RunStatus, Scope, Source,
    ports::{Batch, Deletion, IAuditDeletePort, IAuditStorePort, Part, StoreResult},
    search::Forced,
    source::Table,
    testing::{Fixture, TestRow, builder, days_ago, now, root, save, start},
};

use crate::fixture::{Mongo, STANDALONE};

pub(crate) fn aged(days: i64) -> DateTime {
    DateTime::from_millis(days_ago(days).timestamp_millis())
}

/// An expired document of tenant `a`, with these fields added or replaced.
pub(crate) fn old(fields: Document) -> Document {
    doc! { "tenant": "a", "at": aged(40) }.into_iter().chain(fields).collect()
}

pub(crate) fn old_with(field: &str, values: impl IntoIterator<Item = Bson>) -> Vec<Document> {
    values.into_iter().map(|value| old(doc! { field: value })).collect()
}

pub(crate) fn source() -> Source {
    TestRow::source(Scope::Security, "log")
}

pub(crate) fn filtered(scope: Scope, filter: &str) -> Source {
    Source { scope, filter: serde_json::from_str(filter).unwrap(), ..source() }
}

impl Mongo {
    pub(crate) async fn standalone() -> Self {
        Self::at(STANDALONE).await
    }

    /// Adds documents to `log`, numbered from 1.
    pub(crate) async fn fill(&self, documents: &[Document]) {
        let number = |(document, n): (&Document, i64)| doc! { "n": n }.into_iter().chain(document.clone()).collect();
        self.collection("log")
            .insert_many(documents.iter().zip(1..).map(number).collect::<Vec<Document>>())
            .await
            .unwrap();
    }

    pub(crate) async fn left(&self) -> Vec<i64> {
        self.numbers("log", "n").await
    }

    pub(crate) async fn engine(&self, source: Source) -> Retention {
        start(builder(self.store(Forced::No)).source(source)).await
    }

    /// A store on which these commands run between finding a batch and deleting it.
    pub(crate) fn raced_by(&self, commands: Vec<Document>) -> impl IAuditStorePort + 'static {
        Raced { inner: self.store(Forced::No), database: self.database.clone(), commands }
    }
}

/// Runs, and checks that the run succeeds and deletes what its preview counted.
pub(crate) async fn run(engine: &Retention) -> RunReport {
    let preview = engine.preview_all(&root(), false).await.unwrap();
    let report = engine.run(&root()).await.unwrap();
    let summary = &report.summary;
    assert_eq!((summary.status, summary.exact), (RunStatus::Succeeded, true), "{:?}", report.details.failures);
    assert_eq!(summary.deleted, preview.expired, "{:?}", report.details.notes);
    report
}

/// The message of a run that must fail.
pub(crate) async fn failure(engine: &Retention) -> String {
    let summary = engine.run(&root()).await.unwrap().summary;
    assert_eq!((summary.status, summary.deleted), (RunStatus::Failed, 0));
    summary.error.unwrap().message
}

/// Checks the survivors after a sweep and after probing each kind of index.
pub(crate) async fn leaves(
    documents: &[Document],
    sources: &[Source],
    policies: &[(&str, Periods)],
    survivors: &[i64],
) {
    let (tenant, time) = (sources[0].tenant.column_name().unwrap(), &sources[0].time.column);
    for (search, index) in [
        (Forced::Sweep, None),
        (Forced::Probe, Some(doc! { tenant: 1, time: 1 })),
        (Forced::Probe, Some(doc! { time: -1 })),
    ] {
        let mongo = Mongo::standalone().await;
        mongo.fill(documents).await;
        if let Some(key) = &index {
            mongo.index("log", key.clone()).await;
        }
        let engine = start(builder(mongo.store(search)).sources(sources.to_vec())).await;
        for (id, periods) in policies {
            save(&engine, id, *periods).await;
        }
        run(&engine).await;
        assert_eq!(mongo.left().await, survivors, "with the index {index:?}");
    }
}

#[derive(Clone)]
struct Raced<T> {
    inner: T,
    database: Database,
    commands: Vec<Document>,
}

#[async_trait]
impl IAuditStorePort for Raced<Arc<dyn IAuditStorePort>> {
    async fn now(&self) -> StoreResult<chrono::DateTime<chrono::Utc>> {
        Ok(now())
    }

    async fn table_names(&self, schema: Option<String>) -> StoreResult<Vec<String>> {
        self.inner.table_names(schema).await
    }

    async fn open(&self, table: &Arc<Table>, name: &str) -> StoreResult<Vec<Part>> {
        let (mut parts, Self { database, commands, .. }) = (self.inner.open(table, name).await?, self.clone());
        parts[0].delete = Arc::new(Raced { inner: parts[0].delete.clone(), database, commands });
        Ok(parts)
    }
}

#[async_trait]
impl IAuditDeletePort for Raced<Arc<dyn IAuditDeletePort>> {
    async fn delete(&self, batch: &Batch) -> StoreResult<Deletion> {
        for command in &self.commands {
            self.database.run_command(command.clone()).await.unwrap();
        }
        self.inner.delete(batch).await
    }
}
