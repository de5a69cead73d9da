use std::path::{Path, PathBuf};

use clap::Subcommand;
use retention_core::{
    Error, RootCrossTenantOperation,
    ledger::{BrokenLedger, Checkpoint, Verified, Verifier},
};
use serde_json::json;

use super::{
    proof::{Trust, Upheld},
    rotation::rotate,
};
use crate::{
    Result, input,
    installation::Installation,
    output::{Output, print, print_lines},
    problem::{Exit, Problem},
    text::{Text, count},
};

#[derive(Subcommand)]
pub(crate) enum LedgerCommand {
    /// Print every entry, as JSON Lines
    Export,
    /// Print the public key
    Key,
    /// Print the last entry; kept elsewhere, it shows whether the ledger has lost its tail
    Checkpoint,
    /// Verify the stored ledger, or an export offline
    Verify {
        /// An export; with it, no configuration is needed
        file: Option<PathBuf>,
        #[command(flatten)]
        trust: Trust,
        /// A file that ends with an entry which the ledger must hold
        #[arg(long, value_name = "FILE")]
        checkpoint: Option<PathBuf>,
    },
    /// Hand the ledger over to a new signing key
    Rotate {
        /// With key_env: the file to store the new key in, from which you then set the variable
        #[arg(long, value_name = "FILE")]
        new_key: Option<PathBuf>,
    },
    /// Let runs go on over a ledger that was cut short or restored from a backup
    Acknowledge {
        /// What happened; kept in the ledger
        #[arg(long, value_name = "R")]
        reason: String,
    },
}

impl LedgerCommand {
    pub(super) async fn perform(self, config: &Path, root: RootCrossTenantOperation, output: Output) -> Result<Exit> {
        if let Self::Verify { file: Some(file), trust, checkpoint } = &self {
            let trusted = trust.key()?;
            let mut verifier = Verifier::new(trusted, read_checkpoint(checkpoint.as_deref())?);
            input::for_each_line(file, |line| verifier.push(line).map_err(broken))?;
            return output.reply(&Upheld::new(verifier.finish().map_err(broken)?, trusted.is_some()), describe);
        }
        Installation::with(config, root, async |installation| self.on_stored(installation, output).await).await
    }

    async fn on_stored(self, installation: &Installation, output: Output) -> Result<Exit> {
        let Installation { engine, root, key, .. } = installation;
        match self {
            Self::Export => print_lines(engine.export_ledger(root).await?).await,
            Self::Key => {
                let key = engine.public_key().await?;
                output.reply(&json!({ "publicKey": key }), |text, _| text.line(key))
            }
            Self::Checkpoint => print(&(engine.ledger_checkpoint(root).await? + "\n")),
            Self::Verify { trust, checkpoint, .. } => {
                let trusted = trust.key()?;
                match engine.verify_ledger(root, trusted, read_checkpoint(checkpoint.as_deref())?).await {
                    Err(Error::Ledger(fault)) => Err(broken(fault)),
                    verified => output.reply(&Upheld::new(verified?, trusted.is_some() || key.is_ok()), describe),
                }
            }
            Self::Rotate { new_key } => rotate(installation, new_key, output).await,
            Self::Acknowledge { reason } => {
                engine.acknowledge_loss(root, &reason).await?;
                output.reply(&json!({ "acknowledged": true }), |text, _| text.line("Recorded the loss. Runs go on."))
            }
        }
    }
}

fn broken(fault: BrokenLedger) -> Problem {
    Problem { entry: Some(fault.entry), ..Problem::failed("ledger_broken", fault) }
}

fn read_checkpoint(file: Option<&Path>) -> Result<Option<Checkpoint>> {
    let Some(file) = file else { return Ok(None) };
    let mut last = String::new();
    input::for_each_line(file, |line| {
        if !line.is_empty() {
            line.clone_into(&mut last);
        }
        Ok(())
    })?;
    Ok(Some(last.parse()?))
}

pub(crate) fn describe(text: &mut Text, upheld: &Upheld<Verified>) {
    let Verified { entries, head, public_key, checkpoint } = &upheld.proof;
    text.paragraph(if upheld.trusted { "The ledger is verified." } else { "The ledger is consistent." });
    let checkpoint = checkpoint.map(|entry| format!("entry {entry} is there"));
    text.facts([
        ("Entries", Some(count(*entries))),
        ("Last hash", Some(head.clone())),
        ("Public key", Some(public_key.to_string())),
        ("Checkpoint", checkpoint.or_else(|| Some("none, so a cut-off tail could go unnoticed".to_owned()))),
    ]);
    upheld.describe_trust(text);
}
