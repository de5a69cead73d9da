//! An audit store of one's own: a folder of small JSON Lines files, whose lines are all different.
//!
//! An adapter knows nothing of policy. It shows the engine each row's tenant, time and matching sources, and deletes
//! the rows that it is handed, if they have not changed since. To stay short, this one reads whole files and blocks.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::Arc,
};

use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::{StreamExt, stream};
use retention_core::{
    Predicate, Row, Value,
    ports::{
        Batch, Content, Deletion, Fate, IAuditDeletePort, IAuditQueryPort, IAuditStorePort, Part, RowStream,
        StoreError, StoreResult,
    },
    source::Table,
};

/// Each `NAME.jsonl` in the folder is a table.
#[derive(Clone)]
pub struct JsonLinesStore(pub PathBuf);

impl JsonLinesStore {
    /// A table's lines; none if it does not exist.
    pub fn read(&self, name: &str) -> io::Result<Vec<String>> {
        match fs::read_to_string(self.path(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            text => Ok(text?.lines().map(Into::into).collect()),
        }
    }

    /// Changes a table whole or not at all. The application writes through this too, so it is the store's transaction.
    pub fn change<T>(&self, name: &str, change: impl FnOnce(&mut Vec<String>) -> T) -> io::Result<T> {
        let lock = File::create(self.0.join("lock"))?;
        lock.lock()?;
        let mut lines = self.read(name)?;
        let outcome = change(&mut lines);
        let mut file = tempfile::NamedTempFile::new_in(&self.0)?;
        file.write_all(lines.join("\n").as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(self.path(name))?;
        Ok(outcome)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.jsonl"))
    }
}

#[async_trait]
impl IAuditStorePort for JsonLinesStore {
    async fn now(&self) -> StoreResult<DateTime<Utc>> {
        Ok(Utc::now())
    }

    async fn table_names(&self, _schema: Option<String>) -> StoreResult<Vec<String>> {
        let files = fs::read_dir(&self.0).and_then(Iterator::collect::<io::Result<Vec<_>>>);
        let name = |file: &fs::DirEntry| Some(file.file_name().to_str()?.strip_suffix(".jsonl")?.to_owned());
        Ok(files.map_err(StoreError::unavailable)?.iter().filter_map(name).collect())
    }

    async fn open(&self, table: &Arc<Table>, name: &str) -> StoreResult<Vec<Part>> {
        let path = self.path(name).canonicalize().map_err(StoreError::misconfigured)?;
        let file = Arc::new(JsonLinesFile { store: self.clone(), table: table.clone(), name: name.to_owned() });
        Ok(vec![Part {
            name: name.to_owned(),
            identity: path.display().to_string(),
            referrers: Vec::new(),
            children: Vec::new(),
            period: None,
            max_lanes: 1,
            query: file.clone(),
            delete: file,
        }])
    }
}

struct JsonLinesFile {
    store: JsonLinesStore,
    table: Arc<Table>,
    name: String,
}

impl JsonLinesFile {
    fn lines(&self) -> StoreResult<Vec<String>> {
        self.store.read(&self.name).map_err(StoreError::unavailable)
    }

    /// The key is the line itself, so a row that changes in any way is no longer the row that was found or archived.
    /// A line that is not JSON has no time, and the engine keeps it.
    fn row(&self, line: String) -> Row {
        let json: serde_json::Value = serde_json::from_str(&line).unwrap_or_default();
        let value = |column: &str| {
            let field = json.get(column).unwrap_or_else(|| column.split('.').fold(&json, |json, key| &json[key]));
            Value::from_json(&field.to_string())
        };
        Row {
            tenant: self.table.tenant().column_name().map_or(Value::Null, value),
            time: value(&self.table.time().column),
            matched: self.table.matched(value),
            key: Value::Text(line),
        }
    }
}

fn line_of(row: &Row) -> &str {
    if let Value::Text(line) = &row.key { line } else { unreachable!("this store made the row") }
}

#[async_trait]
impl IAuditQueryPort for JsonLinesFile {
    /// It may bring too many: the engine judges each row.
    fn find(self: Arc<Self>, _predicate: Predicate) -> RowStream {
        self.all()
    }

    fn all(self: Arc<Self>) -> RowStream {
        stream::once(async move { Ok(self.lines()?.into_iter().map(|line| self.row(line)).collect()) }).boxed()
    }

    async fn sample(&self) -> StoreResult<Vec<Row>> {
        Ok(self.lines()?.into_iter().take(200).map(|line| self.row(line)).collect())
    }

    async fn contents(&self, rows: &[&Row]) -> StoreResult<Vec<Option<Content>>> {
        let mut present = HashSet::<String>::from_iter(self.lines()?);
        let content = |row| Content { row, children: None, position: String::new() };
        Ok(rows.iter().map(|row| present.take(line_of(row)).map(content)).collect())
    }

    async fn row_bytes(&self) -> StoreResult<u64> {
        Ok(self.lines()?.first().map_or(0, String::len) as u64)
    }
}

#[async_trait]
impl IAuditDeletePort for JsonLinesFile {
    async fn delete(&self, batch: &Batch) -> StoreResult<Deletion> {
        let fates = self.store.change(&self.name, |lines| {
            let mut remove = |row| lines.iter().position(|line| line == line_of(row)).map(|at| lines.remove(at));
            let fates = batch.rows().iter().map(|expired| remove(&expired.row));
            fates.map(|removed| removed.map_or(Fate::Changed, |_| Fate::Removed(Vec::new()))).collect()
        });
        Ok(Deletion { fates: fates.map_err(StoreError::unavailable)?, exact: true })
    }
}
