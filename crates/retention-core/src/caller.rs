//! Who is asking, and which tenants they may reach.

use std::{fmt, ops::Deref};

use serde::{Deserialize, Serialize};

use crate::{Error, Result, TenantId};

/// The person or service behind a change, as the ledger records them.
#[derive(Clone, Debug, Eq, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Actor {
    id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    os_user: Option<String>,
}

impl Actor {
    /// An actor with a stable id.
    ///
    /// # Errors
    /// [`Error::NoActor`] if the id is blank, longer than 256 bytes or holds control characters.
    pub fn new(id: &str) -> Result<Self> {
        let id = id.trim();
        if id.is_empty() || id.len() > 256 || id.chars().any(char::is_control) {
            return Err(Error::NoActor);
        }
        Ok(Self { id: id.to_owned(), os_user: None })
    }

    /// Records the operating system's user beside an id that was only claimed.
    pub fn with_os_user(self, os_user: impl Into<String>) -> Self {
        Self { os_user: Some(os_user.into()), ..self }
    }

    /// The stable id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Letter case does not make a second person.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.id.to_lowercase() == other.id.to_lowercase()
    }
}

impl fmt::Display for Actor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.os_user {
            Some(os_user) if *os_user != self.id => write!(f, "{} (as {os_user})", self.id),
            _ => f.write_str(&self.id),
        }
    }
}

/// The side that a caller acts for.
#[derive(Clone, Debug, Copy, Eq, PartialEq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum Party {
    /// The platform's operators and staff.
    Platform,
    /// A tenant's own people. They see nothing of the platform's holds.
    Tenant,
}

/// An actor and the tenants within their reach. Every use case confines and redacts its answer by it.
#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) actor: Actor,
    pub(crate) party: Party,
    /// `None` only inside a [`RootCrossTenantOperation`].
    pub(crate) tenant: Option<TenantId>,
}

impl Caller {
    /// One of a tenant's own people.
    pub fn tenant(actor: Actor, tenant: TenantId) -> Self {
        Self { actor, party: Party::Tenant, tenant: Some(tenant) }
    }

    /// The platform's staff, working on one named tenant.
    pub fn staff(actor: Actor, tenant: TenantId) -> Self {
        Self { actor, party: Party::Platform, tenant: Some(tenant) }
    }

    pub(crate) fn reaches(&self, tenant: &TenantId) -> bool {
        self.tenant.as_ref().is_none_or(|own| own == tenant)
    }

    pub(crate) fn must_reach(&self, tenant: &TenantId) -> Result<()> {
        if self.reaches(tenant) { Ok(()) } else { Err(Error::Forbidden("that is another tenant")) }
    }
}

/// The authority to work across tenants, for the host's own trusted code: a job, a scheduler, an operator's tool.
///
/// It cannot be deserialised or made from a [`Caller`], and without it no plan that spans tenants reaches a store.
#[derive(Clone, Debug)]
pub struct RootCrossTenantOperation(Caller);

impl RootCrossTenantOperation {
    /// Takes the authority. Never call this on behalf of a request.
    pub fn assume(actor: Actor) -> Self {
        Self(Caller { actor, party: Party::Platform, tenant: None })
    }
}

impl Deref for RootCrossTenantOperation {
    type Target = Caller;

    fn deref(&self) -> &Caller {
        &self.0
    }
}
