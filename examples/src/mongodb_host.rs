//! A job on MongoDB alone, started by the host's own scheduler. One collection holds two scopes.

use retention_core::{
    Periods, Retention, RootCrossTenantOperation, Scope, Source, TenantMapping, TimeMapping, ledger::SigningKey,
    source::Test,
};
use retention_mongo::{MongoState, MongoStore};
use retention_runtime::SystemClock;

use crate::Result;

/// The engine, with its state in the same database as the events.
pub async fn engine(url: &str, key: SigningKey) -> Result<Retention> {
    let database = mongodb::Client::with_uri_str(url).await?.default_database().ok_or("the URL names no database")?;
    let events = |scope, kind: &str| {
        Source::new("app", scope, "events", TenantMapping::column("tenant.id"), TimeMapping::column("occurred_at"))
            .only("kind", Test::In(vec![kind.into()]))
    };
    Ok(Retention::builder(MongoState::new(database.clone()), SystemClock)
        .signing_key(key)
        .store("app", MongoStore::new(database))
        .sources([events(Scope::HttpRequest, "request"), events(Scope::Security, "login")])
        .defaults(Periods { security: 400, ..Periods::DEFAULTS })
        .build()?)
}

/// One night's work. `run` returns `Ok` for a run that began, however it ended, so its report must be asked.
pub async fn purge(engine: &Retention, root: &RootCrossTenantOperation) -> Result<()> {
    let report = engine.run(root).await?;
    for result in &report.details.results {
        println!("tenant {}, {}: deleted {}", result.tenant, result.scope, result.deleted);
    }
    Ok(report.ensure_ok()?)
}
