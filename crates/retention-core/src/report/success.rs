//! Turns a report of work that was not done into an error, so that a host can pass it on with `?`.

use crate::{CheckReport, Preview, RunReport, RunStatus, RunSummary, Severity, error::list, words::counted};

const MOST_CAUSES_TOLD: usize = 3;

/// A run, prune, preview or check did not do its job. The message has the first causes, and the report has them all.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unsuccessful(String);

impl Unsuccessful {
    fn new(what: &str, causes: &[impl ToString]) -> Self {
        Self(match causes.split_at(causes.len().min(MOST_CAUSES_TOLD)) {
            ([], _) => what.to_owned(),
            (told, []) => format!("{what}: {}", list(told)),
            (told, rest) => format!("{what}: {}; and {} more", list(told), rest.len()),
        })
    }
}

impl RunReport {
    /// Passes a run that succeeded, or that the host has disabled, as the binary's exit status does.
    ///
    /// # Errors
    /// For every other status.
    pub fn ensure_ok(&self) -> Result<(), Unsuccessful> {
        let RunSummary { id, status, deleted, .. } = &self.summary;
        let what = match status {
            RunStatus::Succeeded | RunStatus::Disabled => return Ok(()),
            RunStatus::Busy => "another run or prune is in progress, so this one did nothing".to_owned(),
            _ => format!("{id} has the status {status}, with {} deleted", counted(*deleted, "row")),
        };
        Err(Unsuccessful::new(&what, &self.details.failures))
    }
}

impl Preview {
    /// Passes a preview that is complete.
    ///
    /// # Errors
    /// If a table or a policy could not be read, so that more rows may go than it shows.
    pub fn ensure_ok(&self) -> Result<(), Unsuccessful> {
        if self.failures.is_empty() { Ok(()) } else { Err(Unsuccessful::new("not all was counted", &self.failures)) }
    }
}

impl CheckReport {
    /// Passes a check whose findings are at most warnings.
    ///
    /// # Errors
    /// If a run would fail.
    pub fn ensure_ok(&self) -> Result<(), Unsuccessful> {
        let errors: Vec<_> = self.findings.iter().filter(|finding| finding.severity == Severity::Error).collect();
        if errors.is_empty() { Ok(()) } else { Err(Unsuccessful::new("a run would fail", &errors)) }
    }
}
