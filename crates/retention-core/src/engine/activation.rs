use serde::Serialize;

use super::Retention;
use crate::{
    Error, Preview, Result, RootCrossTenantOperation,
    ledger::Event,
    rules::ActiveRules,
    state::{Key, View, lease},
};

/// What activating this process's rules would mean.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PendingRules {
    /// The version now active; 0 if none is.
    pub active_version: u64,
    /// What differs from it, in words. With nothing, these rules are the active ones.
    pub changes: Vec<String>,
    /// What a run would delete under these rules.
    pub preview: Preview,
}

impl Retention {
    /// Shows what [`activate`](Self::activate) would change, and what would then go. It changes nothing.
    pub async fn pending_rules(&self, root: &RootCrossTenantOperation) -> Result<PendingRules> {
        let active = self.journal.view().await?.get::<ActiveRules>(Key::RULES).await?;
        Ok(PendingRules {
            active_version: active.as_ref().map_or(0, |active| active.version),
            changes: self.rules.changes_from(active.as_ref().map(|active| &active.rules)),
            preview: self.preview_all(root, false).await?,
        })
    }

    /// Records this process's defaults, floors and sources as the active rules, and returns their version.
    /// Until then nothing is deleted. Harmless when they are already active.
    ///
    /// Make this a decision, not a part of every start-up: it is what stands between a mistyped default and the data.
    pub async fn activate(&self, root: &RootCrossTenantOperation) -> Result<u64> {
        match self.active_rules(&self.journal.view().await?).await {
            Err(Error::NotActivated | Error::RulesDiffer(_)) => {}
            active => return active.map(|active| active.version),
        }
        let activated = self.journal.commit(&root.actor, |view| async move {
            let version = view.get::<ActiveRules>(Key::RULES).await?.map_or(0, |active| active.version) + 1;
            Ok((
                Event::RulesActivated(ActiveRules { version, at: self.journal.clock.now(), rules: self.rules.clone() }),
                version,
            ))
        });
        let (version, appended) = activated.await?;
        if !lease::confirm(&self.journal, appended.0).await {
            tracing::warn!("the rules are recorded, not confirmed: a run in progress did not answer");
        }
        Ok(version)
    }

    /// The active rules, if they are this process's.
    pub(crate) async fn active_rules(&self, view: &View) -> Result<ActiveRules> {
        let active: ActiveRules = view.get(Key::RULES).await?.ok_or(Error::NotActivated)?;
        let changes = self.rules.changes_from(Some(&active.rules));
        if changes.is_empty() { Ok(active) } else { Err(Error::RulesDiffer(changes)) }
    }
}
