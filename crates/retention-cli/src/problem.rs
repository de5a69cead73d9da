//! Why a command did not do its job, and the exit status that says so.

use std::{fmt::Display, path::Path};

use retention_core::{Error, ErrorKind, Violation};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    Done = 0,
    /// Failed or incomplete.
    Failed = 1,
    /// Refused before anything changed.
    Refused = 2,
}

impl Exit {
    pub(crate) fn done_if(done: bool) -> Self {
        if done { Self::Done } else { Self::Failed }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Problem {
    #[serde(skip)]
    pub(crate) exit: Exit,
    pub(crate) error_code: &'static str,
    pub(crate) message: String,
    pub(crate) violations: Vec<Violation>,
    /// The first bad entry of a broken ledger.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) entry: Option<u64>,
}

impl Problem {
    pub(crate) fn refused(error_code: &'static str, message: impl Display) -> Self {
        Self { exit: Exit::Refused, error_code, message: message.to_string(), violations: Vec::new(), entry: None }
    }

    pub(crate) fn failed(error_code: &'static str, message: impl Display) -> Self {
        Self { exit: Exit::Failed, ..Self::refused(error_code, message) }
    }

    pub(crate) fn cannot_write(path: &Path, cause: impl Display) -> Self {
        Self::failed("write_failed", format!("cannot write {}: {cause}", path.display()))
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let exit = if error.kind() == ErrorKind::Unavailable { Exit::Failed } else { Exit::Refused };
        let problem = Self { exit, ..Self::refused(error.code(), &error) };
        match error {
            Error::Invalid(violations) => Self { violations, ..problem },
            Error::Ledger(broken) => Self { entry: Some(broken.entry), ..problem },
            _ => problem,
        }
    }
}
