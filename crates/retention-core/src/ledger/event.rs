use serde::{Deserialize, Serialize};

use super::{Checkpoint, PublicKey, SigningKey, keys::Purpose};
use crate::{
    Hold, Periods, RunDetails, RunSummary, TenantId, Ticket, policy::SavedPolicy, ports::ArchivedObject,
    rules::ActiveRules,
};

/// What an entry records. A change carries the whole new value, so that state follows from each entry alone.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(crate) enum Event {
    StateCreated {
        public_key: PublicKey,
    },
    /// Signed by the new key, and endorsed by the old.
    KeyRotated {
        public_key: PublicKey,
        endorsement: String,
    },
    StateRepaired,
    LossAcknowledged {
        lost: Checkpoint,
        reason: String,
    },
    RulesActivated(ActiveRules),
    PolicySaved(PolicySave),
    /// Counts only once `PoliciesImported` cites it, which makes an import of any size all or nothing.
    PoliciesStaged {
        policies: Vec<PolicySave>,
    },
    PoliciesImported {
        staged: Vec<u64>,
    },
    FloorsSet {
        tenant: TenantId,
        old: Option<Periods>,
        new: Periods,
    },
    HoldPlaced(Hold),
    HoldReleased(Hold),
    TicketChanged(Box<Ticket>),
    Intent {
        action: String,
        run: Box<RunSummary>,
    },
    Details {
        run: String,
        #[serde(flatten)]
        details: RunDetails,
    },
    Archived {
        run: String,
        objects: Vec<ArchivedObject>,
    },
    Outcome {
        action: String,
        run: Box<RunSummary>,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PolicySave {
    pub(crate) tenant: TenantId,
    pub(crate) old: Option<SavedPolicy>,
    pub(crate) new: SavedPolicy,
}

impl Event {
    pub(crate) fn rotation(old: &SigningKey, new: PublicKey, head: &Checkpoint) -> Self {
        Self::KeyRotated { public_key: new, endorsement: old.sign(Purpose::Rotation, &format!("{}:{new}", head.hash)) }
    }
}
