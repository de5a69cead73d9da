//! `init URL`: a starting configuration from a database's catalog, with its state.

mod draft;

use std::{
    fs,
    io::Write,
    path::{self, Path},
    sync::Arc,
};

use draft::{Location, draft};
use retention_core::{
    Error, Retention, RootCrossTenantOperation, Scope, Source, TenantId, TenantMapping, TimeMapping,
    discovery::discover, ports::IAuditStorePort,
};
use retention_runtime::SystemClock;
use serde_json::json;

use crate::{
    Result,
    config::{DEFAULT_KEY, DEFAULT_STATE, UNDECIDED},
    database::{Address, Database},
    keys,
    output::Output,
    problem::{Exit, Problem},
    text::counted,
};

const URL_VARIABLE: &str = "RETENTION_DATABASE_URL";

pub(crate) async fn init(url: &str, config: &Path, root: &RootCrossTenantOperation, output: Output) -> Result<Exit> {
    let folder = config.parent().unwrap_or(Path::new(""));
    let own_files = [config.to_owned(), folder.join(DEFAULT_KEY), folder.join(DEFAULT_STATE.replace("sqlite://", ""))];
    if let Some(path) = own_files.iter().find(|path| path.symlink_metadata().is_ok()) {
        let cure = "nothing is overwritten, so name a file in another folder with --config";
        return Err(Problem::refused("file_exists", format!("{} exists; {cure}", path.display())));
    }
    let parse = |url, folder| Address::parse(url, folder).map_err(|fault| Error::invalid("url", fault));
    let address = parse(url, Path::new(""))?;
    let location = locate(url.trim(), &address, folder);
    let store = Database::at(address);
    let tables = store.describe().await;
    store.close().await;
    let candidates = discover(&tables.map_err(|error| Error::Dependency { dependency: "reading the catalog", error })?);

    write_new(config, &draft(&location, &candidates))?;
    create_state(Database::at(parse(DEFAULT_STATE, folder)?), store, &folder.join(DEFAULT_KEY), root).await?;

    let likely: Vec<_> = candidates.iter().filter(|table| table.is_likely).map(|table| table.label()).collect();
    let variable = matches!(location, Location::Variable(_)).then_some(URL_VARIABLE);
    output.reply(&json!({ "config": config.to_string_lossy(), "tables": likely, "urlEnv": variable }), |text, _| {
        let found = counted(likely.len() as u64, "likely audit table");
        text.line(format_args!("Found {found}. Wrote {}, with its state and signing key.", config.display()));
        text.list("Tables", &likely);
        text.paragraph("Next:");
        if let Some(name) = variable {
            text.line(format_args!("  - Set {name} to the URL. It holds a password, so it is not in the file."));
        }
        text.line(format_args!("  - Replace each {UNDECIDED:?} in the file, and remove the sources that must stay."));
        text.line("  - Run `retention check`, `retention preview` and `retention activate`.");
    })
}

/// How the configuration names the database: without a password, and relative to itself.
fn locate(url: &str, address: &Address, folder: &Path) -> Location {
    match address {
        Address::Sqlite(options) => {
            let (file, folder) = (options.get_filename(), path::absolute(folder.join(".")).unwrap_or_default());
            let file = file.strip_prefix(folder).unwrap_or(file).to_string_lossy();
            Location::Url(format!("sqlite://{}", file.replace('%', "%25").replace('?', "%3F")))
        }
        _ if holds_secret(url) => Location::Variable(URL_VARIABLE),
        _ => Location::Url(url.to_owned()),
    }
}

fn holds_secret(url: &str) -> bool {
    let user = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')).map(|(user, _)| user);
    let parameters = url.split_once('?').unwrap_or_default().1.to_lowercase();
    user.is_some_and(|user| user.contains(':'))
        || ["pass", "pwd", "token", "secret"].iter().any(|word| parameters.contains(word))
}

async fn create_state(
    state: Arc<Database>,
    store: Arc<Database>,
    key_file: &Path,
    root: &RootCrossTenantOperation,
) -> Result<()> {
    // An engine needs a source, and none is decided yet. Creating the state neither reads nor records this one.
    let (tenant, time) = (TenantMapping::Fixed(TenantId::PLATFORM), TimeMapping::column(UNDECIDED));
    let engine = Retention::builder(state.clone(), SystemClock)
        .signing_key(keys::read_or_create(key_file)?)
        .store("app", store)
        .source(Source::new("app", Scope::Activity, UNDECIDED, tenant, time))
        .build()?;
    let created = engine.init_state(root).await;
    state.close().await;
    Ok(created.map(drop)?)
}

/// Writes a file that must not exist yet, and the folders that lead to it.
pub(crate) fn write_new(path: &Path, text: &str) -> Result<()> {
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::File::create_new(path)?.write_all(text.as_bytes())
    };
    write().map_err(|error| Problem::cannot_write(path, error))
}
