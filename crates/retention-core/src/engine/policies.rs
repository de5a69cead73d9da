use std::collections::HashSet;

use serde::Serialize;

use super::{Page, PageRequest, Retention};
use crate::{
    Caller, Error, Party, Periods, Policy, PolicyChange, Recorded, Result, RootCrossTenantOperation, TenantId,
    Violation,
    error::refuse_any,
    ledger::{Event, PolicySave},
    plan::Facts,
    policy::SavedPolicy,
    state::{Key, View},
    words::counted,
};

const POLICIES_PER_ENTRY: usize = 500;
const MOST_IMPORTED: usize = 1_000_000;
const MOST_VIOLATIONS_LISTED: usize = 100;

/// The result of an import.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Imported {
    /// How many policies were saved.
    pub imported: usize,
}

impl Retention {
    /// A tenant's saved policy, or else the defaults.
    pub async fn policy(&self, caller: &Caller, tenant: &TenantId) -> Result<Policy> {
        let view = self.journal.view().await?;
        let (saved, floors) = self.stored_policy(&view, caller, tenant).await?;
        Ok(self.describe(tenant, saved, floors))
    }

    /// Saves a policy. Of two saves that expect one version, exactly one wins.
    ///
    /// It waits until a run in progress, in any process, has taken the change up.
    ///
    /// # Errors
    /// [`Error::Invalid`] with every violation, [`Error::VersionConflict`], or [`Error::PlatformTenant`].
    pub async fn save_policy(
        &self,
        caller: &Caller,
        tenant: &TenantId,
        change: &PolicyChange,
    ) -> Result<Recorded<Policy>> {
        let saved = self.journal.commit(&caller.actor, |view| async move {
            let (old, floors) = self.stored_policy(&view, caller, tenant).await?;
            let save = next_version(tenant, old, change, floors)?;
            let policy = self.describe(tenant, Some(save.new), floors);
            Ok((Event::PolicySaved(save), policy))
        });
        Ok(self.confirmed(saved.await?).await)
    }

    /// The saved policies, in the order of their tenants' ids as text.
    pub async fn policies(&self, _root: &RootCrossTenantOperation, page: &PageRequest) -> Result<Page<Policy>> {
        let view = self.journal.view().await?;
        let after =
            page.after.as_deref().map(str::parse).transpose()?.map(|tenant| Key::of_tenant(Key::POLICIES, &tenant));
        let mut items = Vec::new();
        for (key, saved) in view.list(Key::POLICIES, after.as_deref(), page.size()? + 1).await? {
            let tenant = Key::tenant(&key).ok_or_else(|| Error::StateDamaged(format!("{key:?} names no tenant")))?;
            items.push(self.describe(&tenant, Some(saved?), self.floors_of(&view, &tenant).await?));
        }
        Page::of(items, page, |policy| policy.tenant.to_string())
    }

    /// Saves many policies, all or none. Each names its tenant, and comes with the line number that errors cite.
    pub async fn import_policies(
        &self,
        root: &RootCrossTenantOperation,
        changes: &[(usize, PolicyChange)],
    ) -> Result<Recorded<Imported>> {
        if !(1..=MOST_IMPORTED).contains(&changes.len()) {
            return Err(Error::invalid("import", "must hold from one to a million policies"));
        }
        let saves = &self.validate_import(&self.facts(&self.journal.view().await?, None).await?, changes)?;
        let entries =
            saves.chunks(POLICIES_PER_ENTRY).map(|policies| Event::PoliciesStaged { policies: policies.to_vec() });
        let staged = &self.journal.record(&root.actor, entries.collect()).await?;
        let imported = self.journal.commit(&root.actor, |view| async move {
            self.validate_import(&self.facts(&view, None).await?, changes)?;
            Ok((Event::PoliciesImported { staged: staged.clone() }, Imported { imported: saves.len() }))
        });
        Ok(self.confirmed(imported.await?).await)
    }

    /// Gives a tenant contractual floors above the host's, replacing any it had, and returns the floors that now bind it.
    pub async fn set_floors(&self, caller: &Caller, tenant: &TenantId, floors: Periods) -> Result<Recorded<Periods>> {
        if caller.party != Party::Platform {
            return Err(Error::Forbidden("only the platform sets floors"));
        }
        caller.must_reach(tenant)?;
        refuse_any(floors.violations(Periods::ZERO))?;
        let set = self.journal.commit(&caller.actor, |view| async move {
            let old = view.get(&Key::of_tenant(Key::FLOORS, tenant)).await?;
            Ok((Event::FloorsSet { tenant: tenant.clone(), old, new: floors }, self.rules.floors.raised_by(floors)))
        });
        Ok(self.confirmed(set.await?).await)
    }

    /// The floors that bind a tenant: the host's, raised by its contractual ones.
    pub async fn floors(&self, caller: &Caller, tenant: &TenantId) -> Result<Periods> {
        caller.must_reach(tenant)?;
        self.floors_of(&self.journal.view().await?, tenant).await
    }

    async fn floors_of(&self, view: &View, tenant: &TenantId) -> Result<Periods> {
        let own = if view.cursor.floors == 0 { None } else { view.get(&Key::of_tenant(Key::FLOORS, tenant)).await? };
        Ok(self.rules.floors.raised_by(own.unwrap_or(Periods::ZERO)))
    }

    pub(super) async fn stored_policy(
        &self,
        view: &View,
        caller: &Caller,
        tenant: &TenantId,
    ) -> Result<(Option<SavedPolicy>, Periods)> {
        caller.must_reach(tenant)?;
        self.refuse_platform(tenant)?;
        Ok((view.get(&Key::of_tenant(Key::POLICIES, tenant)).await?, self.floors_of(view, tenant).await?))
    }

    fn refuse_platform(&self, tenant: &TenantId) -> Result<()> {
        let mut platform_ids =
            self.tables.iter().flat_map(|table| table.tenant().platform_ids()).chain([TenantId::PLATFORM]);
        if platform_ids.any(|id| id == *tenant) { Err(Error::PlatformTenant) } else { Ok(()) }
    }

    fn describe(&self, tenant: &TenantId, saved: Option<SavedPolicy>, floors: Periods) -> Policy {
        let SavedPolicy { version, periods } =
            saved.unwrap_or(SavedPolicy { version: 0, periods: self.rules.defaults.lifted_to(floors) });
        Policy {
            tenant: tenant.clone(),
            periods,
            version,
            expected_version: version,
            is_default: saved.is_none(),
            floors,
        }
    }

    fn validate_import(&self, facts: &Facts, changes: &[(usize, PolicyChange)]) -> Result<Vec<PolicySave>> {
        let (mut saves, mut violations, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for (line, change) in changes {
            let save =
                change.tenant.as_ref().ok_or_else(|| Error::invalid("tenant", "is required")).and_then(|tenant| {
                    if !seen.insert(tenant) {
                        return Err(Error::invalid("tenant", format!("{tenant} is on an earlier line too; keep one")));
                    }
                    self.refuse_platform(tenant)?;
                    let old = facts.policies.get(tenant).cloned().transpose().map_err(Error::WrongState)?;
                    next_version(
                        tenant,
                        old,
                        change,
                        self.rules.floors.raised_by(facts.floors.get(tenant).copied().unwrap_or(Periods::ZERO)),
                    )
                });
            match save {
                Ok(save) => saves.push(save),
                Err(error) => violations.push(Violation::new(format!("line {line}"), error.to_string())),
            }
        }
        if violations.len() > MOST_VIOLATIONS_LISTED {
            let more = violations.split_off(MOST_VIOLATIONS_LISTED).len();
            violations.push(Violation::new("import", format!("has {}", counted(more as u64, "more bad line"))));
        }
        refuse_any(violations).map(|()| saves)
    }
}

fn next_version(
    tenant: &TenantId,
    old: Option<SavedPolicy>,
    change: &PolicyChange,
    floors: Periods,
) -> Result<PolicySave> {
    let periods = change.validate(tenant, floors)?;
    let (expected, current) = (change.expected_version, old.map_or(0, |old| old.version));
    if expected != current {
        return Err(Error::VersionConflict { tenant: tenant.clone(), expected, current });
    }
    Ok(PolicySave { tenant: tenant.clone(), old, new: SavedPolicy { version: current + 1, periods } })
}
