//! The product, driven only through its command line.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::dataset::{Dataset, KINDS, TABLE, instant};
use crate::results::Trial;
use crate::workload::{BATCH, Contender, Engine, Workload};

/// A directory with a configuration, a state store and a key.
pub(crate) struct Installation {
    binary: PathBuf,
    directory: TempDir,
}

pub(crate) fn configuration(engine: Engine, url: &str, data: &Dataset, contender: Contender) -> String {
    let mut text = format!("[stores.app]\nurl = {}\n\n[limits]\n", json!(url));
    if contender == Contender::OneLane {
        text += "lanes = 1\n";
    }
    if data.workload == Workload::Cap {
        text += &format!("max_batches = {}\n", data.size / BATCH);
    }
    if data.workload == Workload::Archive {
        text += "\n[archive]\nurl = \"file://archive\"\n";
    }
    let table = if data.is_sharded() { "_{year}{month}\"\nshard = \"month" } else { "" };
    let time = match engine {
        Engine::Mysql => r#", zone = "UTC""#,
        Engine::Sqlite => r#", unit = "s""#,
        _ => "",
    };
    let drop = if contender == Contender::DropShards { "drop_shards = true\n" } else { "" };
    for (scope, kind) in ["HttpRequest", "Exception"].into_iter().zip(KINDS) {
        text += &format!(
            r#"
[[sources]]
store = "app"
scope = "{scope}"
table = "{TABLE}{table}"
tenant = {{ column = "tenant_id" }}
time = {{ column = "created_at"{time} }}
where = {{ kind = "{kind}" }}
{drop}"#
        );
    }
    text
}

impl Installation {
    /// Makes the state and gives it the dataset's policies and holds, which suit every engine.
    pub(crate) async fn new(binary: &Path, configuration: &str, data: &Dataset) -> Result<Self> {
        let this = Self { binary: binary.to_owned(), directory: TempDir::new()? };
        let policy = |tenant: i64| {
            let policy = json!({
                "tenant": tenant.to_string(),
                "expectedVersion": 0,
                "requestRetentionDays": data.period(tenant, 0),
                "exceptionRetentionDays": data.period(tenant, 1),
                "activityRetentionDays": 0,
                "entityChangeRetentionDays": 0,
                "securityRetentionDays": 0,
                "externalRequestRetentionDays": 180,
                "capConsumerRetentionDays": 90,
                "backgroundJobRetentionDays": 90,
            });
            format!("{policy}\n")
        };
        fs::write(this.file("retention.toml"), configuration)?;
        fs::write(this.file("policies.jsonl"), (1..=data.tenants()).map(policy).collect::<String>())?;
        this.call("state init").await?;
        this.call("policy import policies.jsonl").await?;
        fs::remove_file(this.file("policies.jsonl"))?;
        for tenant in 1..=data.tenants() {
            let Some((from, until)) = data.hold(tenant) else { continue };
            let times = format!("--from {:?} --until {:?}", instant(from), instant(until));
            this.call(&format!("hold place --tenant {tenant} {times} --reason benchmark --allow-unknown")).await?;
        }
        Ok(this)
    }

    fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        self.directory.path().join(name)
    }

    fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.directory.path()).kill_on_drop(true);
        command
    }

    pub(crate) async fn call(&self, arguments: &str) -> Result<()> {
        let output = self.command(&self.binary).args(arguments.split(' ')).output().await;
        let output = output.with_context(|| format!("cannot run {:?}; see --binary", self.binary))?;
        ensure!(output.status.success(), "retention {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    /// A copy of the state as it is now, under the given configuration.
    pub(crate) fn fork(&self, configuration: &str) -> Result<Self> {
        let fork = Self { binary: self.binary.clone(), directory: TempDir::new()? };
        for entry in fs::read_dir(self.directory.path())? {
            let name = entry?.file_name();
            fs::copy(self.file(&name), fork.file(&name))?;
            fs::File::open(fork.file(&name))?.sync_all()?;
        }
        fs::write(fork.file("retention.toml"), configuration)?;
        Ok(fork)
    }

    /// Times the whole command, and checks that it exits with `status` and reports `rows`.
    pub(crate) async fn time(&self, contender: Contender, status: i32, rows: i64) -> Result<Trial> {
        let (verb, total) = if contender.deletes() { ("run", "deleted") } else { ("preview", "expired") };
        let mut command = self.command("time");
        command.args(["--quiet", "--format=%M", "--output=peak"]).arg(&self.binary).args([verb, "--json"]);
        let start = Instant::now();
        let output = command.output().await.context("cannot run GNU time, which measures memory")?;
        let seconds = start.elapsed().as_secs_f64();

        let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        ensure!(output.status.code() == Some(status), "retention {verb}: {}: {stderr} {stdout:.1000}", output.status);
        let reported = &serde_json::from_str::<Value>(&stdout)?[total];
        ensure!(*reported == rows, "retention {verb} reported {reported} rows {total}, not {rows}");
        let kibibytes: u64 = fs::read_to_string(self.file("peak"))?.trim().parse()?;
        Ok(Trial { seconds, peak_bytes: Some(kibibytes * 1024), ..Trial::default() })
    }
}
