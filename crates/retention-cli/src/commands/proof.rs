//! What `ledger verify` and `certificate verify` share: the key to trust, and what it means to have none.

use std::path::Path;

use clap::Args;
use retention_core::ledger::PublicKey;
use serde::Serialize;

use crate::{Result, input, problem::Problem, text::Text};

#[derive(Args)]
pub(crate) struct Trust {
    /// The key to trust, as `retention ledger key` prints it, or a file that holds it
    #[arg(long, value_name = "KEY")]
    public_key: Option<String>,
}

impl Trust {
    pub(super) fn key(&self) -> Result<Option<PublicKey>> {
        let Some(given) = &self.public_key else { return Ok(None) };
        match given.parse() {
            Ok(key) => Ok(Some(key)),
            Err(_) if Path::new(given).exists() => Ok(Some(input::read(given.as_ref(), 1)?.parse()?)),
            Err(error) => Err(Problem::refused("invalid", format!("{error}, or a file that holds them"))),
        }
    }
}

/// A proof that holds, and whether its signer is known.
#[derive(Serialize)]
pub(crate) struct Upheld<T> {
    ok: bool,
    pub(super) trusted: bool,
    #[serde(flatten)]
    pub(super) proof: T,
}

impl<T> Upheld<T> {
    pub(crate) fn new(proof: T, trusted: bool) -> Self {
        Self { ok: true, trusted, proof }
    }

    pub(super) fn describe_trust(&self, text: &mut Text) {
        if !self.trusted {
            text.paragraph("No trusted key was given, so only consistency was shown: anyone could have made this.");
            text.line("To show who signed it, give --public-key with a key that you obtained separately.");
        }
    }
}
