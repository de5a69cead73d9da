//! Who may do what.

use axum::http::StatusCode;
use retention_core::{Actor, Caller, Party, TenantId};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

use crate::Problem;

const OWNER: &str = "owner";
const ADMIN: &str = "admin";

const VIEW: &str = "auditing.audit.view";
const MANAGE: &str = "auditing.audit.manage";
const HOLD: &str = "auditing.audit.hold";
const DELETE: &str = "operations.audit.delete";
const APPROVE: &str = "operations.audit.approve";
const CROSS_TENANT: &str = "operations.audit.cross_tenant";

/// Someone whom the host has authenticated. It has the shape of a token's claims, and deserialises from them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Principal {
    /// A stable id, which the ledger records. Two ids are two people, who can approve each other's prunes.
    #[serde(rename = "sub", default)]
    pub subject: String,
    /// The tenant that they belong to; `0` for the platform's own staff.
    pub tenant: TenantId,
    /// `owner`, `admin` or both. Others are ignored.
    #[serde(default, deserialize_with = "names")]
    pub roles: Vec<String>,
    /// Any of [`PERMISSIONS`](Self::PERMISSIONS). Others are ignored.
    #[serde(default, deserialize_with = "names")]
    pub permissions: Vec<String>,
    /// The tenant that they impersonate elsewhere in the host. No route here follows it, and the console says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operate_as: Option<TenantId>,
}

impl Principal {
    /// The roles that routes ask for.
    pub const ROLES: [&str; 2] = [OWNER, ADMIN];
    /// The permissions that routes ask for.
    pub const PERMISSIONS: [&str; 6] = [VIEW, MANAGE, HOLD, DELETE, APPROVE, CROSS_TENANT];

    /// Someone of this tenant, as yet with no role or permission.
    pub fn new(subject: impl Into<String>, tenant: TenantId) -> Self {
        Self { subject: subject.into(), tenant, roles: Vec::new(), permissions: Vec::new(), operate_as: None }
    }

    /// Adds roles.
    #[must_use]
    pub fn with_roles(mut self, roles: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.roles.extend(roles.into_iter().map(Into::into));
        self
    }

    /// Adds permissions.
    #[must_use]
    pub fn with_permissions(mut self, permissions: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.permissions.extend(permissions.into_iter().map(Into::into));
        self
    }

    /// The permission alone is not enough: a host may let tenants grant permissions to their own people.
    pub(crate) fn is_staff(&self) -> bool {
        self.tenant == TenantId::PLATFORM && has_any(&self.permissions, &[CROSS_TENANT])
    }

    pub(crate) fn has(&self, right: Right) -> bool {
        let (roles, permissions) = right.needs();
        has_any(&self.roles, roles) && has_any(&self.permissions, permissions)
    }
}

/// Some issuers write a list of one as plain text.
fn names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a name or a list of names")]
    enum Names {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::Many(names) => names,
    })
}

fn has_any(granted: &[String], wanted: &[&str]) -> bool {
    granted.iter().any(|name| wanted.contains(&name.as_str()))
}

/// What a route asks of its caller.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Right {
    ViewPolicy,
    SavePolicy,
    ViewFloors,
    SetFloors,
    ViewHolds,
    Hold,
    /// Tickets, runs and certificates. Whoever prunes or approves must be able to follow the result.
    ViewRuns,
    Prune,
    Approve,
}

impl Right {
    pub(crate) const ALL: [Self; 9] = [
        Self::ViewPolicy,
        Self::SavePolicy,
        Self::ViewFloors,
        Self::SetFloors,
        Self::ViewHolds,
        Self::Hold,
        Self::ViewRuns,
        Self::Prune,
        Self::Approve,
    ];

    /// One of these roles, and one of these permissions.
    fn needs(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Self::ViewPolicy => (&[OWNER], &[VIEW]),
            Self::SavePolicy => (&[OWNER], &[MANAGE]),
            Self::ViewFloors => (&[OWNER, ADMIN], &[VIEW]),
            Self::SetFloors => (&[OWNER, ADMIN], &[MANAGE]),
            Self::ViewHolds => (&[OWNER, ADMIN], &[VIEW, HOLD]),
            Self::Hold => (&[OWNER, ADMIN], &[HOLD]),
            Self::ViewRuns => (&[OWNER, ADMIN], &[VIEW, DELETE, APPROVE]),
            Self::Prune => (&[ADMIN], &[DELETE]),
            Self::Approve => (&[OWNER, ADMIN], &[APPROVE]),
        }
    }

    /// What it takes, in words.
    pub(crate) fn describe(self, party: Party) -> String {
        let (roles, permissions) = self.needs();
        let needs = format!("the role {} and the permission {}", roles.join(" or "), permissions.join(" or "));
        match party {
            Party::Tenant => needs,
            Party::Platform => format!("{needs}, and {CROSS_TENANT} in the platform's tenant 0"),
        }
    }
}

/// A caller who has the route's right, and the one tenant that the request is about.
#[derive(Clone)]
pub(crate) struct Access {
    pub(crate) caller: Caller,
    pub(crate) tenant: TenantId,
    pub(crate) party: Party,
}

impl Access {
    /// `named` is the tenant in the path of an operator route, and on no other route is there one.
    pub(crate) fn grant(principal: &Principal, right: Right, named: Option<&str>) -> Result<Self, Problem> {
        let party = if named.is_some() { Party::Platform } else { Party::Tenant };
        if !principal.has(right) || (party == Party::Platform && !principal.is_staff()) {
            let detail = format!("this needs {}", right.describe(party));
            return Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", detail));
        }
        let actor = Actor::new(&principal.subject)?;
        let tenant = named.map_or_else(|| Ok(principal.tenant.clone()), str::parse)?;
        let caller = match party {
            Party::Tenant => Caller::tenant(actor, tenant.clone()),
            Party::Platform => Caller::staff(actor, tenant.clone()),
        };
        Ok(Self { caller, tenant, party })
    }
}
