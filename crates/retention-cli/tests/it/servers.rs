//! The binary on real servers.

use std::{
    env,
    time::{SystemTime, UNIX_EPOCH},
};

use futures::TryStreamExt;
use mongodb::bson::{DateTime, Document, doc};
use url::Url;

use crate::site::{CONFIG, Site, block_on, mentions, sql};

/// A database of its own, whose table `events` has an expired row 1 and a young row 2.
struct Scratch {
    server: String,
    name: String,
    url: String,
}

impl Scratch {
    fn on(variable: &str) -> Self {
        let server = env::var(variable).unwrap_or_else(|_| panic!("set {variable}"));
        let name = format!("cli_{}", SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_nanos());
        let mut url = Url::parse(&server).unwrap();
        url.set_path(&name);
        let this = Self { server, name, url: url.into() };
        let (old, young) = (1_500_000_000, DateTime::now().timestamp_millis() / 1000);
        if this.is_mongodb() {
            let rows = [(1_i64, old), (2, young)].map(|(id, at)| doc! { "_id": id, "tenant": "acme", "at": at });
            block_on(async { this.mongodb().await.collection("events").insert_many(rows).await.unwrap() });
        } else {
            sql(&this.server, &format!("CREATE DATABASE {}", this.name));
            sql(&this.url, "CREATE TABLE events (id BIGINT PRIMARY KEY, tenant VARCHAR(20), at BIGINT)");
            sql(&this.url, &format!("INSERT INTO events VALUES (1, 'acme', {old}), (2, 'acme', {young})"));
        }
        this
    }

    fn is_mongodb(&self) -> bool {
        self.url.starts_with("mongodb")
    }

    async fn mongodb(&self) -> mongodb::Database {
        mongodb::Client::with_uri_str(&self.url).await.unwrap().database(&self.name)
    }

    fn survivors(&self) -> Vec<i64> {
        if !self.is_mongodb() {
            return sql(&self.url, "SELECT id FROM events ORDER BY id");
        }
        block_on(async {
            let rows = self.mongodb().await.collection::<Document>("events").find(doc! {}).await.unwrap();
            rows.map_ok(|row| row.get_i64("_id").unwrap()).try_collect().await.unwrap()
        })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.is_mongodb() {
            block_on(async { self.mongodb().await.drop().await.unwrap() });
        } else {
            let force = if self.url.starts_with("postgres") { " WITH (FORCE)" } else { "" };
            sql(&self.server, &format!("DROP DATABASE {}{force}", self.name));
        }
    }
}

/// From `init` to a verified ledger, with the state in the audit database.
fn whole_life_on(variable: &str) {
    let (database, mut site) = (Scratch::on(variable), Site::empty());
    site.variables = vec![("RETENTION_DATABASE_URL", database.url.clone())];
    assert_eq!(site.json(0, &format!("init '{}'", database.url))["tables"][0], "events");
    if let Some(password) = Url::parse(&database.url).unwrap().password() {
        assert!(!site.read("retention.toml").contains(&format!(":{password}@")));
        mentions(&site.read("retention.toml"), &["url_env"]);
    }
    site.edit("retention.toml", "scope = \"<decide>\"", "scope = \"HttpRequest\"");
    site.edit("retention.toml", "unit = \"<decide>\"", "unit = \"s\"");
    site.edit("retention.toml", "url = \"sqlite://retention-state.db\"", "url_env = \"RETENTION_DATABASE_URL\"");
    site.refusal("state_missing", "run");
    site.activate();
    site.ok("check");
    assert_eq!(site.json(0, "run")["deleted"], 1);
    assert_eq!(database.survivors(), [2]);
    site.ok("ledger verify");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_holds_audit_rows_and_state() {
    whole_life_on("RETENTION_TEST_POSTGRES_URL");
}

#[test]
#[ignore = "needs MySQL"]
fn mysql_holds_audit_rows_and_state() {
    whole_life_on("RETENTION_TEST_MYSQL_URL");
}

#[test]
#[ignore = "needs MongoDB"]
fn mongodb_holds_audit_rows_and_state() {
    whole_life_on("RETENTION_TEST_MONGODB_URL");
}

#[test]
#[ignore = "needs PostgreSQL, MySQL and MongoDB"]
fn one_run_spans_sqlite_postgres_mysql_and_mongodb() {
    let databases = ["POSTGRES", "MYSQL", "MONGODB"].map(|server| Scratch::on(&format!("RETENTION_TEST_{server}_URL")));
    let store = |(database, number): (&Scratch, u8)| {
        CONFIG.replace("app", &format!("store{number}")).replace("sqlite://audit.db", &database.url)
    };
    let site = Site::active(&databases.iter().zip(1..).map(store).collect::<String>());
    assert_eq!(site.json(0, "preview")["expired"], 5);
    assert_eq!(site.json(0, "run")["deleted"], 5);
    assert_eq!(site.survivors(), [1, 2, 4, 5]);
    assert_eq!(databases.each_ref().map(Scratch::survivors), [[2]; 3]);
}
