//! What the use cases that change the state have in common.

use super::Retention;
use crate::{
    Act, Caller, Recorded,
    ledger::Appended,
    state::{View, lease},
};

impl Retention {
    /// The caller's signature on the entry that follows `view`.
    pub(super) fn act(&self, view: &View, caller: &Caller, reason: Option<String>) -> Act {
        Act { actor: caller.actor.clone(), at: self.journal.clock.now(), entry: view.next_number(), reason }
    }

    /// Follows a change that protects rows. It waits for a run in progress to take the change up, and then copies the
    /// ledger: without that, a backup from just before the change could be restored unnoticed, and the rows would go.
    pub(super) async fn confirmed<T>(&self, (value, Appended(entry)): (T, Appended)) -> Recorded<T> {
        let confirmed = lease::confirm(&self.journal, entry).await;
        if let Err(error) = self.publish_checkpoint().await {
            tracing::warn!(%error, "the change is in force, but not yet in a checkpoint");
        }
        Recorded { value, confirmed }
    }
}
