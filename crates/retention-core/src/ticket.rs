use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{Act, Caller, Error, Party, Preview, Result, Scope, TenantId, Verification};

/// A manual prune: one tenant's rows before a date.
#[derive(Clone, Debug, PartialEq)]
pub struct PruneRequest {
    /// Whose rows.
    pub tenant: TenantId,
    /// Rows strictly before this go.
    pub before: DateTime<Utc>,
    /// With none, the scopes that the tenant does not keep forever.
    pub scopes: Option<Vec<Scope>>,
}

/// Why a prune is wanted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Justification {
    /// The purpose.
    pub purpose: String,
    /// The incident or case that it belongs to.
    pub incident: Option<String>,
    /// A note on the backup that was confirmed.
    pub backup: Option<String>,
}

/// How a ticket stands.
#[derive(Clone, Debug, Copy, Eq, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum TicketStatus {
    /// It waits for approval.
    Requested,
    /// A prune may run on it.
    Approved,
    /// It was turned down.
    Rejected,
    /// Its time window has passed.
    Expired,
    /// A prune has taken its allowance. If that prune crashed, the allowance is forfeit.
    Executing,
    /// Its prune is over, and cannot be replayed.
    Finished,
    /// Someone has signed off the result.
    Verified,
}

/// How one scope of a ticket stood against the tenant's policy when it was requested.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ScopeCheck {
    /// The scope.
    pub scope: Scope,
    /// Its period; 0 keeps forever.
    pub retention_days: u32,
    /// Whether the prune deletes rows that this period would keep.
    pub undercut: bool,
    /// Its floor, which the cutoff respects.
    pub floor_days: u32,
}

/// A request for a manual prune, frozen with what its approver needs to know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Ticket {
    /// Its id.
    pub ticket: String,
    /// How it stands.
    pub status: TicketStatus,
    /// Whose rows.
    pub tenant: TenantId,
    /// Which scopes.
    pub scopes: Vec<Scope>,
    /// Rows strictly before this go.
    pub cutoff: DateTime<Utc>,
    /// Why.
    #[serde(flatten)]
    pub justification: Justification,
    /// What would have gone at the time of the request.
    pub preview: Preview,
    /// The periods and floors of its scopes at that time.
    pub checks: Vec<ScopeCheck>,
    /// The ids of the tenant's own holds in force at that time.
    pub holds: Vec<String>,
    /// The ids of the platform's holds in force at that time. A tenant does not see them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub platform_holds: Vec<String>,
    /// The rows that it still allows.
    pub allowance: u64,
    /// Its request.
    pub requested: Act,
    /// Its approval.
    pub approved: Option<Act>,
    /// The end of the approval's time window.
    pub valid_until: Option<DateTime<Utc>>,
    /// Its rejection.
    pub rejected: Option<Act>,
    /// The ids of the prunes that ran on it.
    pub runs: Vec<String>,
    /// The rows that they removed.
    pub deleted: u64,
    /// What the engine found after the last of them.
    pub verification: Option<Verification>,
    /// The sign-off.
    pub verified: Option<Act>,
}

impl Ticket {
    /// Expiry is no event, so it is applied whenever a ticket is read.
    pub(crate) fn at(mut self, now: DateTime<Utc>) -> Self {
        if self.status == TicketStatus::Approved && self.valid_until.is_some_and(|until| now >= until) {
            self.status = TicketStatus::Expired;
        }
        self
    }

    pub(crate) fn seen_by(mut self, caller: &Caller) -> Self {
        self.preview = self.preview.seen_by(caller);
        if caller.party == Party::Tenant {
            self.platform_holds.clear();
            self.verification = self.verification.map(Verification::without_platform_holds);
        }
        self
    }
}

pub(crate) fn check_ticket_id(ticket: &str) -> Result<()> {
    let well_formed = ticket.len() <= 64
        && ticket.starts_with(|c: char| c.is_ascii_alphanumeric())
        && ticket.chars().all(|c| c.is_ascii_alphanumeric() || "._:/-".contains(c));
    if well_formed { Ok(()) } else { Err(Error::MalformedTicket) }
}
