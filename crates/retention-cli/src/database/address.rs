//! Database URLs. No fault quotes one, since it may hold a password.

use std::path::Path;

use mongodb::options::ConnectionString;
use sqlx::{mysql::MySqlConnectOptions, postgres::PgConnectOptions, sqlite::SqliteConnectOptions};

const APPLICATION: &str = "retention";

pub(crate) enum Address {
    Postgres(Box<PgConnectOptions>),
    /// With the replicas whose lag is watched.
    MySql(Box<MySqlConnectOptions>, Vec<MySqlConnectOptions>),
    Sqlite(Box<SqliteConnectOptions>),
    Mongo(Box<ConnectionString>),
}

impl Address {
    /// A relative SQLite path is taken from `folder`.
    pub(crate) fn parse(url: &str, folder: &Path) -> Result<Self, String> {
        let (scheme, rest) = url.trim().split_once(':').unwrap_or_default();
        let scheme = scheme.to_ascii_lowercase();
        let url = format!("{scheme}:{rest}");
        match scheme.as_str() {
            "sqlite" => sqlite(&url, folder),
            "postgres" | "postgresql" => postgres(unambiguous(&url)?),
            "mysql" | "mariadb" => {
                Ok(Self::MySql(Box::new(unambiguous(&url)?.parse().map_err(malformed)?), Vec::new()))
            }
            "mongodb" | "mongodb+srv" => mongo(unambiguous(&url)?),
            _ => Err("the URL must start with postgres://, mysql://, mongodb:// or sqlite://".to_owned()),
        }
    }

    /// The database's place, for messages.
    pub(crate) fn place(&self) -> String {
        match self {
            Self::Postgres(options) => format!("PostgreSQL at {}:{}", options.get_host(), options.get_port()),
            Self::MySql(options, _) => format!("MySQL at {}:{}", options.get_host(), options.get_port()),
            Self::Sqlite(options) => format!("the SQLite file {}", options.get_filename().display()),
            Self::Mongo(_) => "MongoDB".to_owned(),
        }
    }
}

/// A raw `/`, `?` or `#` in a password ends the host early, and parts of the password would pass for other parts.
fn unambiguous(url: &str) -> Result<&str, String> {
    let (_, rest) = url.split_once("://").ok_or("the URL needs :// after its scheme")?;
    match rest.split_once(['/', '?', '#']) {
        Some((_, after_host)) if after_host.contains('@') => {
            Err("the URL has an @ after its host; in a password or parameter write / ? # @ as %2F %3F %23 %40".into())
        }
        _ => Ok(url),
    }
}

fn malformed(error: sqlx::Error) -> String {
    let cause = std::error::Error::source(&error).map_or_else(|| error.to_string(), ToString::to_string);
    format!("the URL is not valid: {cause}")
}

fn postgres(url: &str) -> Result<Address, String> {
    // PgBouncer refuses start-up parameters that it does not know.
    let options = url.parse::<PgConnectOptions>().map_err(malformed)?.extra_float_digits(None);
    let name = options.get_application_name().unwrap_or(APPLICATION).to_owned();
    Ok(Address::Postgres(Box::new(options.application_name(&name))))
}

fn sqlite(url: &str, folder: &Path) -> Result<Address, String> {
    let options: SqliteConnectOptions = url.parse().map_err(malformed)?;
    if url.contains(":memory:") || url.contains("mode=memory") || options.get_filename().as_os_str().is_empty() {
        return Err("the URL must name a file, as in sqlite://audit.db".to_owned());
    }
    let path = std::path::absolute(folder.join(options.get_filename())).map_err(|error| error.to_string())?;
    // A new, empty file would pass for a database with nothing to delete, or for a state with no holds.
    Ok(Address::Sqlite(Box::new(options.filename(path).create_if_missing(false))))
}

fn mongo(url: &str) -> Result<Address, String> {
    // The driver's errors quote parts of the URL, so they are taken from a copy with no credentials.
    let anonymous = url.split_once("://").and_then(|(scheme, rest)| Some((scheme, rest.rsplit_once('@')?.1)));
    let anonymous = anonymous.map_or_else(|| url.to_owned(), |(scheme, rest)| format!("{scheme}://user:secret@{rest}"));
    let mut parsed = ConnectionString::parse(url).map_err(|_| match ConnectionString::parse(anonymous) {
        Err(error) => format!("the URL is not valid: {}", error.kind),
        Ok(_) => "the URL's user or password is not valid; write : / ? # @ % as %3A %2F %3F %23 %40 %25".to_owned(),
    })?;
    if parsed.default_database.is_none() {
        return Err("the URL names no database; add it, as in mongodb://localhost/app".to_owned());
    }
    parsed.app_name.get_or_insert_with(|| APPLICATION.to_owned());
    Ok(Address::Mongo(Box::new(parsed)))
}
