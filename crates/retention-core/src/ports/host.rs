use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::StoreResult;
use crate::{Actor, RunSummary, Scope, TenantId};

/// Time and sleep.
#[async_trait]
pub trait IClockPort: Send + Sync {
    /// The present instant.
    fn now(&self) -> DateTime<Utc>;

    /// Returns after `duration`. The future may be dropped at any time.
    async fn sleep(&self, duration: Duration);
}

/// The host's list of tenants.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait ITenantDirectoryPort: Send + Sync {
    /// Every tenant that the host knows.
    async fn tenants(&self) -> StoreResult<Vec<TenantId>>;
}

/// A manual prune, as the host's activity log records it.
#[derive(Clone, Debug, PartialEq)]
pub struct Activity {
    /// `PruneAudit:<cutoff>:started`, then `…:deleted:<total>` or `…:failed:<kind>`.
    pub action: String,
    /// The prune.
    pub operation: SensitiveOperation,
}

/// The host's own activity log.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait IActivityLogPort: Send + Sync {
    /// Records the activity durably. If the start of a prune cannot be recorded, nothing is deleted.
    async fn record(&self, activity: &Activity) -> StoreResult<()>;
}

/// A manual prune that asks for approval.
#[derive(Clone, Debug, PartialEq)]
pub struct SensitiveOperation {
    /// The ticket that the caller presents.
    pub ticket: String,
    /// Whose rows.
    pub tenant: TenantId,
    /// Which scopes, in the order of [`Scope::ALL`].
    pub scopes: Vec<Scope>,
    /// Rows strictly before this go.
    pub cutoff: DateTime<Utc>,
    /// Who runs it.
    pub actor: Actor,
    /// The rows that it would delete now. It deletes no more.
    pub rows: u64,
}

/// Who stands behind a ticket, for the ledger and the certificate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Approval {
    /// Who asked for it.
    pub requester: Option<Actor>,
    /// Who approved it.
    pub approver: Option<Actor>,
}

/// Why a ticket is not confirmed. Nothing is deleted.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "each message documents its variant")]
pub enum ApprovalError {
    #[error("the ticket is unknown; request one with `retention ticket request`")]
    Unknown,
    #[error("the ticket is not approved; someone other than its requester approves it with `retention ticket approve`")]
    NotApproved,
    #[error("the ticket has expired; request a new one with `retention ticket request`")]
    Expired,
    #[error("the ticket is used up; request a new one with `retention ticket request`")]
    UsedUp,
    #[error("the ticket does not cover this prune: {0}. Prune as approved, or use `retention ticket request`")]
    Mismatch(String),
    #[error("the approval service is unavailable: {0}")]
    Unavailable(String),
}

/// Confirms tickets for manual prunes. The engine has one built in.
#[cfg_attr(feature = "testing", mockall::automock)]
#[async_trait]
pub trait ISensitiveOperationApprovalPort: Send + Sync {
    /// Confirms that the ticket is valid now, for exactly this tenant, these scopes and this cutoff.
    async fn confirm(&self, operation: &SensitiveOperation) -> Result<Approval, ApprovalError>;

    /// Learns how a confirmed prune ended: `None` if it never began. After a crash it is not called.
    async fn settle(&self, _operation: &SensitiveOperation, _outcome: Option<RunSummary>) -> StoreResult<()> {
        Ok(())
    }
}
