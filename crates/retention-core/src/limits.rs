use std::time::Duration;

use crate::{Result, Violation, error::refuse_any};

/// How hard a run may press on the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Rows of a source in one transaction: 1 to 1,000.
    pub batch_size: usize,
    /// Batches' worth of rows that a run deletes from one table; at most ten million rows.
    pub max_batches: u64,
    /// Batches in flight at once. A store may allow fewer.
    pub lanes: usize,
    /// The highest rate of deletion.
    pub rows_per_second: Option<u64>,
    /// After this long a run starts no further batch, and reports that work remains.
    pub max_runtime: Option<Duration>,
    /// Deletion pauses while a replica is further behind than this.
    pub max_replica_lag: Option<Duration>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            batch_size: 1000,
            max_batches: 10_000,
            lanes: 4,
            rows_per_second: None,
            max_runtime: None,
            max_replica_lag: None,
        }
    }
}

impl Limits {
    pub(crate) fn rows_per_table(&self) -> u64 {
        self.max_batches.saturating_mul(self.batch_size as u64)
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let checks = [
            ("batch_size", (1..=1000).contains(&self.batch_size), "must be from 1 to 1,000"),
            (
                "max_batches",
                (1..=10_000_000).contains(&self.rows_per_table()),
                "times batch_size must be from 1 to ten million rows",
            ),
            ("lanes", (1..=16).contains(&self.lanes), "must be from 1 to 16"),
            ("rows_per_second", self.rows_per_second != Some(0), "must be positive; leave it out for no limit"),
        ];
        let failed = checks.into_iter().filter(|(_, holds, _)| !holds);
        refuse_any(failed.map(|(key, _, cure)| Violation::new(format!("limits.{key}"), cure)).collect())
    }
}
