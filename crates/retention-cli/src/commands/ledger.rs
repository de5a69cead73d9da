use std::{
    fs::File,
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand};
use retention_core::{
    Error, RootCrossTenantOperation,
    ledger::{BrokenLedger, Checkpoint, PublicKey, Verified, Verifier},
};
use serde::Serialize;
use serde_json::json;

use crate::{
    Result, input,
    installation::Installation,
    keys::{self, KeyStore},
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

/// The new key is on disk before the ledger takes it, and each step can be repeated, so a kill loses nothing.
async fn rotate(installation: &Installation, new_key: Option<PathBuf>, output: Output) -> Result<Exit> {
    let Installation { engine, root, parts, key } = installation;
    let successor = match (parts.keys.successor(), new_key) {
        (Some(path), None) | (None, Some(path)) => path,
        (Some(_), Some(_)) => return Err(Problem::refused("usage", "--new-key is for `key_env`; leave it out")),
        (None, None) => {
            return Err(Problem::refused("usage", "with `key_env`, name a file for the new key with --new-key FILE"));
        }
    };
    let lock = File::open(&parts.config.document.path).ok().filter(|file| file.try_lock().is_ok());
    let _lock = lock.ok_or_else(|| Problem::refused("busy", "another rotation is in progress; wait for it"))?;

    let current = engine.public_key().await?;
    match key {
        _ if successor.exists() => {}
        Ok(key) if key.public_key() == current => {}
        Ok(_) => return Err(Error::KeyMismatch(current.to_string()).into()),
        Err(_) => return Err(Error::KeyMissing.into()),
    }
    let new = keys::read_or_create(&successor)?;
    if new.public_key() != current {
        engine.rotate_key(root, &new).await?;
    }
    let (file, retired) = match &parts.keys {
        KeyStore::File(path) => (path, keys::promote(&successor, path).map_err(|e| Problem::cannot_write(path, e))?),
        KeyStore::Variable(_) => (&successor, None),
    };
    let (file, retired) = (file.display().to_string(), retired.map(|path| path.display().to_string()));
    output.reply(&json!({ "publicKey": new.public_key(), "keyFile": file, "retiredKeyFile": retired }), |text, _| {
        text.line("Only the new key can sign from now on. Back it up, and give it to every replica.");
        if let KeyStore::Variable(name) = &parts.keys {
            text.line(format_args!("Set {name} to the content of {file}."));
        }
        text.facts([("Public key", Some(new.public_key().to_string())), ("New key", Some(file)), ("Old key", retired)]);
    })
}
