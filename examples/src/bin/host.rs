//! Starts the PostgreSQL or the MongoDB host, whichever `DATABASE_URL` names.
//!
//! Creating the state and activating the rules are commands of their own. As part of every start-up, they would turn a
//! lost disk into "no legal holds", and a mistyped period into a deletion.

use std::{env, process::ExitCode};

use retention_core::{Actor, RootCrossTenantOperation};
use retention_examples::{Result, mongodb_host, postgres_host};
use retention_runtime::key_file;
use tokio::net::TcpListener;

const USAGE: &str = "usage: DATABASE_URL=... host init|review|activate|start";
const KEY_FILE: &str = "retention.key";

#[tokio::main]
async fn main() -> ExitCode {
    perform().await.inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

async fn perform() -> Result<()> {
    let (command, url) = env::args().nth(1).zip(env::var("DATABASE_URL").ok()).ok_or(USAGE)?;
    let key = if command == "init" { key_file::read_or_create(KEY_FILE) } else { key_file::read(KEY_FILE) };
    let key = key.map_err(|error| format!("{KEY_FILE}: {error}; restore it, or run `host init`"))?;
    let (engine, pool) = if url.starts_with("mongodb") {
        (mongodb_host::engine(&url, key).await?, None)
    } else {
        let pool = postgres_host::connect(&url).await?;
        (postgres_host::engine(&pool, key)?, Some(pool))
    };

    let root = RootCrossTenantOperation::assume(Actor::new("host")?);
    match (command.as_str(), pool) {
        ("init", _) => println!("state created: {}", engine.init_state(&root).await?),
        ("review", _) => println!("{}", serde_json::to_string_pretty(&engine.pending_rules(&root).await?)?),
        ("activate", _) => println!("version {} of the rules is active", engine.activate(&root).await?),
        ("start", None) => mongodb_host::purge(&engine, &root).await?,
        ("start", Some(pool)) => {
            let listener = TcpListener::bind("127.0.0.1:3000").await?;
            println!("listening on http://{}", listener.local_addr()?);
            postgres_host::serve(listener, pool, engine, async { _ = tokio::signal::ctrl_c().await }).await?;
        }
        _ => return Err(USAGE.into()),
    }
    Ok(())
}
