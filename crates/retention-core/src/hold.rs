use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{Actor, Caller, Party, Scope, TenantId};

/// Who did something, when, and the ledger entry that shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Act {
    /// Who.
    pub actor: Actor,
    /// When.
    pub at: DateTime<Utc>,
    /// The number of the ledger entry.
    pub entry: u64,
    /// The reason or remark that they gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A legal hold. It never expires, and beats every policy and every ticket.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// Its id.
    pub id: String,
    /// The tenant; none for all tenants.
    pub tenant: Option<TenantId>,
    /// The scopes; none for all.
    pub scopes: Option<Vec<Scope>>,
    /// The earliest row time covered.
    pub from: Option<DateTime<Utc>>,
    /// The latest row time covered.
    pub until: Option<DateTime<Utc>>,
    /// The side that placed it.
    pub party: Party,
    /// Its placing, with the reason.
    pub placed: Act,
    /// Its release, if it is no longer in force.
    pub released: Option<Act>,
}

impl Hold {
    pub(crate) fn binds(&self, tenant: &TenantId) -> bool {
        self.tenant.as_ref().is_none_or(|held| held == tenant || held.by_value() == *tenant)
    }

    pub(crate) fn is_visible_to(&self, caller: &Caller) -> bool {
        let own_side = caller.party == Party::Platform || self.party == Party::Tenant;
        own_side && caller.tenant.as_ref().is_none_or(|tenant| self.tenant.as_ref().is_none_or(|held| held == tenant))
    }
}

/// A hold to place.
#[derive(Clone, Debug, PartialEq)]
pub struct HoldRequest {
    /// The tenant; none for all tenants, which needs a [`RootCrossTenantOperation`](crate::RootCrossTenantOperation).
    pub tenant: Option<TenantId>,
    /// The scopes; none for all.
    pub scopes: Option<Vec<Scope>>,
    /// The earliest row time covered.
    pub from: Option<DateTime<Utc>>,
    /// The latest row time covered.
    pub until: Option<DateTime<Utc>>,
    /// Why.
    pub reason: String,
    /// Places it even if no source, policy or directory knows the tenant.
    pub allow_unknown: bool,
}

impl HoldRequest {
    /// A hold on everything of one tenant.
    pub fn new(tenant: TenantId, reason: &str) -> Self {
        Self {
            tenant: Some(tenant),
            scopes: None,
            from: None,
            until: None,
            reason: reason.to_owned(),
            allow_unknown: false,
        }
    }
}

/// A change that protects rows. It is in the ledger, and binds every run that starts later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
#[must_use = "an unconfirmed change may not yet bind a run in progress"]
pub struct Recorded<T> {
    /// What was recorded.
    #[serde(flatten)]
    pub value: T,
    /// Whether no contradicting batch can commit any more. If not, the change is "recorded, not confirmed":
    /// a process that holds the lease did not answer.
    pub confirmed: bool,
}
