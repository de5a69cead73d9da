//! Reads policies, floors and holds for a plan.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Retention;
use crate::{
    Error, Hold, Periods, Result, TenantId,
    error::list,
    plan::Facts,
    policy::SavedPolicy,
    state::{Key, View},
};

impl Retention {
    /// With `only`, reads just what binds that tenant. That cannot tell a lost record from one that never was, so nothing
    /// is deleted on it.
    pub(crate) async fn facts(&self, view: &View, only: Option<&TenantId>) -> Result<Facts> {
        let mut facts = Facts { entry: view.head().seq, ..Facts::default() };
        // The platform has namesakes under any id.
        let only = only.filter(|tenant| **tenant != TenantId::PLATFORM);
        let sound = |periods: Periods| match &periods.violations(Periods::ZERO)[..] {
            [] => Ok(periods),
            violations => Err(Error::StateDamaged(list(violations))),
        };
        for (tenant, policy) in of_tenants::<SavedPolicy>(view, Key::POLICIES, view.cursor.policies, only).await? {
            let policy = policy.and_then(|policy| sound(policy.periods).map(|_| policy));
            facts.policies.insert(tenant, policy.map_err(|error| error.to_string()));
        }
        for (tenant, floors) in of_tenants(view, Key::FLOORS, view.cursor.floors, only).await? {
            match floors.and_then(sound) {
                Ok(floors) => _ = facts.floors.insert(tenant, floors),
                Err(error) => _ = facts.policies.insert(tenant, Err(error.to_string())),
            }
        }
        facts.holds =
            self.all_holds(view).await?.into_iter().filter(|hold| hold.released.is_none()).map(Arc::new).collect();
        Ok(facts)
    }

    /// Newest first. One unreadable hold is an error, since it could be anyone's.
    pub(crate) async fn all_holds(&self, view: &View) -> Result<Vec<Hold>> {
        all(view, Key::HOLDS, view.cursor.holds).await?.into_iter().map(|(_, hold)| hold).collect()
    }
}

async fn all<T: DeserializeOwned>(view: &View, kind: &str, expected: usize) -> Result<Vec<(String, Result<T>)>> {
    let records = if expected == 0 { Vec::new() } else { view.list(kind, None, usize::MAX).await? };
    if records.len() < expected {
        return Err(Error::StateDamaged(format!("it has {} of its {expected} {kind}* records", records.len())));
    }
    Ok(records)
}

async fn of_tenants<T: DeserializeOwned>(
    view: &View,
    kind: &str,
    expected: usize,
    only: Option<&TenantId>,
) -> Result<Vec<(TenantId, Result<T>)>> {
    let records = match only {
        Some(tenant) if expected > 0 => view.list(&Key::of_namesakes(kind, tenant), None, usize::MAX).await?,
        _ => all(view, kind, expected).await?,
    };
    let owned = |(key, value): (String, _)| {
        Ok((Key::tenant(&key).ok_or_else(|| Error::StateDamaged(format!("{key:?} names no tenant")))?, value))
    };
    records.into_iter().map(owned).collect()
}
