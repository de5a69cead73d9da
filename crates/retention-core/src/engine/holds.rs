use super::{Page, PageRequest, Retention};
use crate::{
    Caller, Error, Hold, HoldRequest, Party, Recorded, Result, TenantId, TenantMapping, error::statement,
    ledger::Event, policy::SavedPolicy, scope::chosen, state::Key,
};

impl Retention {
    /// Places a legal hold, and waits until a run in progress, in any process, has taken it up.
    ///
    /// # Errors
    /// [`Error::UnknownTenant`] if no source, policy or directory knows the tenant, unless the request allows that.
    pub async fn place_hold(&self, caller: &Caller, request: HoldRequest) -> Result<Recorded<Hold>> {
        let HoldRequest { tenant, scopes, from, until, reason, allow_unknown } = request;
        let (scopes, reason) = (chosen(scopes)?, statement("reason", &reason)?);
        if from.zip(until).is_some_and(|(from, until)| from > until) {
            return Err(Error::invalid("until", "is before `from`, so the hold would cover nothing; swap them"));
        }
        match &tenant {
            None if caller.tenant.is_some() => return Err(Error::Forbidden("only an operator holds all tenants")),
            None => {}
            Some(tenant) => {
                caller.must_reach(tenant)?;
                // A tenant that has signed in exists.
                let vouched_for = allow_unknown || caller.party == Party::Tenant || *tenant == TenantId::PLATFORM;
                if !vouched_for && !self.knows(caller, tenant).await? {
                    return Err(Error::UnknownTenant(tenant.clone()));
                }
            }
        }
        let placed = self.journal.commit(&caller.actor, |view| {
            let placed = self.act(&view, caller, Some(reason.clone()));
            let (id, party) = (Key::id(Key::HOLDS, placed.entry), caller.party);
            let hold =
                Hold { id, tenant: tenant.clone(), scopes: scopes.clone(), from, until, party, placed, released: None };
            async { Ok((Event::HoldPlaced(hold.clone()), hold)) }
        });
        Ok(self.confirmed(placed.await?).await)
    }

    /// Releases a hold. A tenant cannot release, or learn of, one that the platform placed.
    pub async fn release_hold(&self, caller: &Caller, id: &str, reason: &str) -> Result<Hold> {
        let reason = &statement("reason", reason)?;
        let released = self.journal.commit(&caller.actor, |view| async move {
            let hold = view.find::<Hold>(Key::HOLDS, id).await?.filter(|hold| hold.is_visible_to(caller));
            let mut hold =
                hold.ok_or_else(|| Error::NotFound { kind: "hold", id: id.to_owned(), listed_by: "hold list" })?;
            if hold.tenant.is_none() && caller.tenant.is_some() {
                return Err(Error::Forbidden("only an operator releases a hold on all tenants"));
            }
            if hold.released.replace(self.act(&view, caller, Some(reason.clone()))).is_some() {
                return Err(Error::WrongState(format!("{} is already released", hold.id)));
            }
            Ok((Event::HoldReleased(hold.clone()), hold))
        });
        Ok(released.await?.0)
    }

    /// The holds that the caller may see, released or not, newest first.
    pub async fn holds(&self, caller: &Caller, page: &PageRequest) -> Result<Page<Hold>> {
        let view = self.journal.view().await?;
        Page::newest(&view, Key::HOLDS, page, |hold: &Hold| hold.is_visible_to(caller), |hold| hold.id.clone()).await
    }

    async fn knows(&self, caller: &Caller, tenant: &TenantId) -> Result<bool> {
        let policy = self.journal.view().await?.get::<SavedPolicy>(&Key::of_tenant(Key::POLICIES, tenant)).await;
        let is_fixed = self.rules.sources.iter().any(|source| source.tenant == TenantMapping::Fixed(tenant.clone()));
        if is_fixed || matches!(policy, Ok(Some(_)) | Err(Error::StateDamaged(_))) {
            return Ok(true);
        }
        if let Some(directory) = &self.directory
            && directory.tenants().await.is_ok_and(|tenants| tenants.contains(tenant))
        {
            return Ok(true);
        }
        // A hold may be urgent. If the sources cannot say, the caller is told how to force it.
        Ok(self.has_rows(caller, tenant).await.inspect_err(|error| tracing::warn!(%error)).unwrap_or(false))
    }
}
