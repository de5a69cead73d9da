use clap::Subcommand;
use retention_core::Error;
use serde_json::json;

use crate::{Result, installation::Installation, output::Output, problem::Exit};

#[derive(Subcommand)]
pub(crate) enum StateCommand {
    /// Create the state store and the signing key; harmless when repeated
    Init,
    /// Verify the ledger, and rebuild policies, holds, tickets and runs from it
    Repair,
}

impl StateCommand {
    pub(super) async fn perform(self, installation: &mut Installation, output: Output) -> Result<Exit> {
        match self {
            Self::Init => {
                let created = create(installation).await?;
                let public_key = installation.engine.public_key().await?;
                output.reply(&json!({ "created": created, "publicKey": public_key }), |text, _| {
                    text.line(if created { "Created the state." } else { "The state exists; nothing changed." });
                    text.line(format_args!("Public key: {public_key}"));
                    if created {
                        text.line("Back up the state and the signing key: the state will hold the legal holds.");
                        text.line("Next: `retention check`, then `retention activate`.");
                    }
                })
            }
            Self::Repair => {
                installation.engine.repair_state(&installation.root).await?;
                output.reply(&json!({ "repaired": true }), |text, _| text.line("Rebuilt the state from the ledger."))
            }
        }
    }
}

/// Returns whether the state is new. A key is made only for a new state, never in place of a lost one.
pub(crate) async fn create(installation: &mut Installation) -> Result<bool> {
    match installation.engine.public_key().await {
        Err(Error::StateMissing) => installation.sign_with(installation.parts.keys.provide()?)?,
        existing => _ = existing?,
    }
    Ok(installation.engine.init_state(&installation.root).await?)
}
