//! Each configuration under `examples/layouts`, run by the binary on its fixture and on a real server.
//!
//! Every row of a fixture has a label that starts with `stays:` or `goes:`. All must be in the database before, and
//! exactly those that stay afterwards.

use std::{env, fs, path::Path};

use chrono::{TimeDelta, Utc};
use futures::TryStreamExt;
use mongodb::bson::Document;
use serde_json::{Map, Value};
use sqlx::{AssertSqlSafe, Connection, Row};
use url::Url;

use crate::site::{Site, block_on, sql};

macro_rules! layouts {
    ($($(#[$needs:meta])? $test:ident: $folder:literal on $engine:literal,)+) => {
        $(#[test] $(#[$needs])? fn $test() { leaves_exactly_the_rows_that_stay($folder, $engine) })+
    };
}

layouts! {
    django_auditlog_on_sqlite: "django-auditlog" on "SQLITE",
    #[ignore = "needs PostgreSQL"] abp_on_postgres: "abp" on "POSTGRES",
    #[ignore = "needs PostgreSQL"] cap_on_postgres: "cap" on "POSTGRES",
    #[ignore = "needs PostgreSQL"] fullstackhero_on_postgres: "fullstackhero" on "POSTGRES",
    #[ignore = "needs PostgreSQL"] keycloak_on_postgres: "keycloak" on "POSTGRES",
    #[ignore = "needs MySQL"] cap_on_mysql: "cap-mysql" on "MYSQL",
    #[ignore = "needs MySQL"] keycloak_on_mysql: "keycloak-mysql" on "MYSQL",
    #[ignore = "needs MySQL"] sqlsugar_shards_on_mysql: "sqlsugar-shards" on "MYSQL",
    #[ignore = "needs MariaDB"] keycloak_on_mariadb: "keycloak-mysql" on "MARIADB",
    #[ignore = "needs MariaDB"] sqlsugar_shards_on_mariadb: "sqlsugar-shards" on "MARIADB",
    #[ignore = "needs MongoDB"] abp_on_mongodb: "abp-mongodb" on "MONGODB",
    #[ignore = "needs MongoDB"] audit_net_on_mongodb: "audit-net" on "MONGODB",
    #[ignore = "needs MongoDB"] categories_on_mongodb: "mongodb-categories" on "MONGODB",
}

fn leaves_exactly_the_rows_that_stay(folder: &str, engine: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/layouts").join(folder);
    let read = |name| fs::read_to_string(folder.join(name));
    let fixture = with_times(&read("fixture.sql").or_else(|_| read("fixture.json")).unwrap());
    let mut site = Site::empty();
    let database = Database::loaded(&site, engine, &fixture);
    let (staying, going) = (labels(&fixture, "stays: "), labels(&fixture, "goes: "));
    assert!(!staying.is_empty() && !going.is_empty());
    assert_eq!(database.labels(), [staying.clone(), going.clone()]);

    site.variables = vec![("DATABASE_URL", database.url.clone())];
    site.write("retention.toml", read("retention.toml").unwrap());
    site.activate();
    if let Ok(policies) = read("policies.jsonl") {
        site.write("policies.jsonl", policies);
        site.ok("policy import policies.jsonl");
    }
    site.ok("check");
    // A parent that one night's deletions set free goes in the next.
    let deleted: u64 = (0..2).map(|_| site.json(0, "run")["deleted"].as_u64().unwrap()).sum();

    assert_eq!(database.labels(), [staying, Vec::new()]);
    assert_eq!(deleted, going.len() as u64);
    database.remove();
}

/// Replaces each `{{DAYS FORMAT}}` by the time that many days ago, in UTC.
fn with_times(fixture: &str) -> String {
    let (now, mut pieces) = (Utc::now(), fixture.split("{{"));
    let start = pieces.next().unwrap().to_owned();
    pieces.fold(start, |text, piece| {
        let (placeholder, rest) = piece.split_once("}}").unwrap();
        let (days, format) = placeholder.split_once(' ').unwrap();
        let age = TimeDelta::seconds((days.parse::<f64>().unwrap() * 86_400.0) as i64);
        format!("{text}{}{rest}", (now - age).format(format))
    })
}

fn labels(text: &str, start: &str) -> Vec<String> {
    let label = |(at, _)| text[at..].split(['\'', '"']).next().unwrap().to_owned();
    let mut labels: Vec<_> = text.match_indices(start).map(label).collect();
    labels.sort();
    labels
}

struct Database {
    /// Empty for SQLite.
    server: String,
    name: String,
    url: String,
}

impl Database {
    fn loaded(site: &Site, engine: &str, fixture: &str) -> Self {
        let name = format!("layout_{}", Utc::now().timestamp_nanos_opt().unwrap());
        if engine == "SQLITE" {
            site.sql(&name, fixture);
            return Self { server: String::new(), url: format!("sqlite://{}", site.path(&name).display()), name };
        }
        let variable = format!("RETENTION_TEST_{engine}_URL");
        let server = env::var(&variable).unwrap_or_else(|_| panic!("set {variable}"));
        let mut url = Url::parse(&server).unwrap();
        url.set_path(&name);
        let this = Self { server, name, url: url.into() };
        if engine == "MONGODB" {
            this.on_mongodb(async |database| {
                for (collection, rows) in serde_json::from_str::<Map<_, _>>(fixture).unwrap() {
                    let rows: Vec<Document> = serde_json::from_value::<Vec<Map<_, Value>>>(rows)
                        .unwrap()
                        .into_iter()
                        .map(|row| row.try_into().unwrap())
                        .collect();
                    database.collection::<Document>(&collection).insert_many(rows).await.unwrap();
                }
            });
        } else {
            sql(&this.server, &format!("CREATE DATABASE {}", this.name));
            sql(&this.url, fixture);
        }
        this
    }

    fn on_mongodb<T>(&self, work: impl AsyncFnOnce(mongodb::Database) -> T) -> T {
        block_on(async { work(mongodb::Client::with_uri_str(&self.url).await.unwrap().database(&self.name)).await })
    }

    /// Those that start with `stays:`, and those that start with `goes:`, from every table.
    fn labels(&self) -> [Vec<String>; 2] {
        macro_rules! all_text {
            ($connection:ty, $tables:literal) => {
                block_on(async {
                    let (mut connection, mut text) = (<$connection>::connect(&self.url).await.unwrap(), Vec::new());
                    for table in sqlx::raw_sql($tables).fetch_all(&mut connection).await.unwrap() {
                        let select = format!("SELECT * FROM {}", table.get_unchecked::<String, _>(0));
                        for row in sqlx::raw_sql(AssertSqlSafe(select)).fetch_all(&mut connection).await.unwrap() {
                            text.extend((0..row.len()).filter_map(|column| row.try_get::<String, _>(column).ok()));
                        }
                    }
                    text.join("'")
                })
            };
        }
        let text = match self.url.split(':').next() {
            Some("sqlite") => all_text!(sqlx::SqliteConnection, "SELECT name FROM sqlite_schema WHERE type = 'table'"),
            Some("mysql") => all_text!(
                sqlx::MySqlConnection,
                "SELECT CONCAT('`', table_name, '`') FROM information_schema.tables WHERE table_schema = DATABASE()"
            ),
            Some("mongodb") => self.on_mongodb(async |database| {
                let mut text = String::new();
                for collection in database.list_collection_names().await.unwrap() {
                    let rows = database.collection::<Document>(&collection).find(Document::new()).await.unwrap();
                    text += &rows.map_ok(|row| row.to_string()).try_collect::<String>().await.unwrap();
                }
                text
            }),
            _ => all_text!(sqlx::PgConnection, "SELECT relid::regclass::text FROM pg_stat_user_tables"),
        };
        ["stays: ", "goes: "].map(|start| labels(&text, start))
    }

    fn remove(self) {
        match self.url.split(':').next() {
            Some("sqlite") => {}
            Some("mongodb") => self.on_mongodb(async |database| database.drop().await.unwrap()),
            Some("mysql") => _ = sql(&self.server, &format!("DROP DATABASE {}", self.name)),
            _ => _ = sql(&self.server, &format!("DROP DATABASE {} WITH (FORCE)", self.name)),
        }
    }
}
