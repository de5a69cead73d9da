//! Deletes requests older than 180 days from `app.db`. Run it once with `set-up`, and then every night.

use retention_core::{
    Actor, Retention, RootCrossTenantOperation, Scope, Source, TenantMapping, TimeMapping, time::Zone,
};
use retention_runtime::{SystemClock, key_file};
use retention_sql::{SqlState, SqlStore};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let set_up = std::env::args().any(|argument| argument == "set-up");
    let pool = sqlx::SqlitePool::connect("sqlite://app.db").await?;
    let key = if set_up { key_file::read_or_create("retention.key")? } else { key_file::read("retention.key")? };
    let (tenant, time) = (TenantMapping::column("tenant_id"), TimeMapping::column("created_at").in_zone(Zone::utc()));
    let engine = Retention::builder(SqlState::new(pool.clone()), SystemClock)
        .signing_key(key)
        .store("app", SqlStore::new(pool))
        .source(Source::new("app", Scope::HttpRequest, "requests", tenant, time))
        .build()?;
    let root = RootCrossTenantOperation::assume(Actor::new("nightly-job")?);
    if set_up {
        engine.init_state(&root).await?;
        engine.check(&root).await?.ensure_ok()?;
        engine.activate(&root).await?;
        println!("rows that the next run deletes: {}", engine.preview_all(&root, false).await?.expired);
    } else {
        engine.run(&root).await?.ensure_ok()?;
    }
    Ok(())
}
