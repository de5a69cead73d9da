use std::fmt;

use serde::{Deserialize, Serialize};

/// How much a [`Finding`] matters.
#[derive(Clone, Debug, Copy, Eq, PartialOrd, Ord, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Severity {
    /// A run would fail, or would not do what its sources say.
    Error,
    /// A run would work, but slowly or not alone.
    Warning,
    /// Worth knowing.
    Note,
}

/// One thing that `check` found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// The table, if it is about one.
    pub table: Option<String>,
    /// The cause and the cure.
    pub message: String,
    /// A statement that mends it.
    pub fix: Option<String>,
}

impl Finding {
    /// A finding with no table and no statement. The engine fills in the table of an adapter's findings.
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, table: None, message: message.into(), fix: None }
    }

    /// Adds the statement that mends it.
    pub fn fixed_by(self, statement: impl Into<String>) -> Self {
        Self { fix: Some(statement.into()), ..self }
    }

    pub(crate) fn on(self, table: &str) -> Self {
        Self { table: Some(table.to_owned()), ..self }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table.iter().try_for_each(|table| write!(f, "{table}: "))?;
        f.write_str(&self.message)?;
        self.fix.iter().try_for_each(|fix| write!(f, ": {fix}"))
    }
}

/// The rows of one table, by whether a rule reaches them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct TableCheck {
    /// The store's name.
    pub store: String,
    /// The table, or the template of its shards.
    pub table: String,
    /// Its shards or partitions.
    pub parts: usize,
    /// Rows that a run would delete now.
    pub expired: u64,
    /// Rows that no source matches.
    pub unmatched: u64,
    /// Rows whose tenant cannot be read.
    pub unknown_tenant: u64,
    /// Rows whose time cannot be read.
    pub unknown_time: u64,
}

/// What would go wrong tonight.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[must_use = "the check may have found errors; call `ensure_ok`, or read its findings"]
pub struct CheckReport {
    /// Whether no finding is an error.
    pub ok: bool,
    /// The tables that could be read.
    pub tables: Vec<TableCheck>,
    /// The gravest first.
    pub findings: Vec<Finding>,
}
