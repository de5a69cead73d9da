use std::sync::Arc;

use super::{Purpose, Retention};
use crate::{
    Caller, Error, Failure, PruneRequest, Result, RunControl, RunReport, Scope, Survey, Verification,
    executor::{Order, execute},
    plan::{Facts, Override, Plan, Reach, Terms, days_before},
    scope::chosen,
    state::View,
    ticket::check_ticket_id,
};

impl Retention {
    /// Deletes one tenant's rows before a date, on a ticket that the approval port confirms.
    ///
    /// Once it has begun, await it to the end. To stop it, use [`RunControl::cancel`].
    ///
    /// # Errors
    /// A refusal, before anything was deleted: [`Error::DateTooEarly`], [`Error::DateInFuture`], [`Error::InsideFloor`],
    /// [`Error::MalformedTicket`], [`Error::Approval`], and those of [`run`](Self::run).
    pub async fn prune(
        &self,
        caller: &Caller,
        request: &PruneRequest,
        ticket: &str,
        control: &RunControl,
    ) -> Result<RunReport> {
        check_ticket_id(ticket)?;
        let (covers, _) = self.resolve_prune(&self.journal.view().await?, caller, request).await?;
        let (actor, reach) = (caller.actor.clone(), Reach::Tenant(request.tenant.clone()));
        let report =
            execute(self, Order { actor, reach, prune: Some((ticket.to_owned(), covers)), due: None }, control).await?;
        Ok(report.seen_by(caller))
    }

    /// Checks a prune against the calendar and the floors, and settles its scopes.
    pub(super) async fn resolve_prune(
        &self,
        view: &View,
        caller: &Caller,
        request: &PruneRequest,
    ) -> Result<(Override, Terms)> {
        let PruneRequest { tenant, before: cutoff, scopes } = request.clone();
        caller.must_reach(&tenant)?;
        if chrono::Datelike::year(&cutoff) < 1753 {
            return Err(Error::DateTooEarly);
        }
        let (now, _) = self.now().await;
        if cutoff > now {
            return Err(Error::DateInFuture);
        }
        let terms = self.terms_of(view, &tenant).await?;
        let finite = || Scope::ALL.into_iter().filter(|scope| terms.periods.days(*scope) > 0).collect();
        let scopes = chosen(scopes)?.unwrap_or_else(finite);
        let highest =
            scopes.iter().rev().map(|scope| (*scope, terms.floors.floor(*scope))).max_by_key(|(_, days)| *days);
        let (scope, days) = highest
            .ok_or_else(|| Error::invalid("scopes", "this tenant keeps every scope forever; name those to prune"))?;
        let latest = days_before(now, days);
        if cutoff > latest {
            return Err(Error::InsideFloor { scope, days, latest: chrono::SubsecRound::trunc_subsecs(latest, 0) });
        }
        Ok((Override { scopes, cutoff }, terms))
    }

    pub(super) async fn terms_of(&self, view: &View, tenant: &crate::TenantId) -> Result<Terms> {
        let reach = Reach::Tenant(tenant.clone());
        let plan = Plan::new(&self.rules, &self.facts(view, &reach).await?, self.journal.clock.now(), reach, None);
        let terms = plan.named[tenant].clone();
        match terms.unreadable {
            Some(_) => Err(Error::StateDamaged(format!("the policy of tenant {tenant} cannot be read"))),
            None => Ok(terms),
        }
    }

    /// Counts what a prune left, over all the tenant's rows, since the oldest remaining one may be of any age.
    pub(crate) async fn verify_prune(&self, plan: &Arc<Plan>, failed_batches: u64) -> Result<Verification, Failure> {
        let Reach::Tenant(tenant) = &plan.reach else { unreachable!("a prune has one tenant") };
        let census = Plan::census(&self.rules, &Facts::default(), tenant);
        let opened = self.open(&census, Purpose::Read, &Default::default()).await;
        let (mut left, mut lags) = (Survey::default(), Vec::new());
        for job in &opened.jobs {
            for part in &job.parts {
                let rows = part.query.clone().find(census.on(&job.table));
                left.merge(
                    &Survey::of(rows, &plan.on(&job.table), &*part.query)
                        .await
                        .map_err(|error| Failure::from(error).on(&job.label))?,
                );
            }
        }
        if let Some(failure) = opened.failures.into_iter().next() {
            return Err(Failure { code: "verification_failed".to_owned(), ..failure });
        }
        for store in self.stores.values() {
            lags.extend(store.replica_lag().await.ok().flatten());
        }
        let left = left.total();
        Ok(Verification {
            left_deletable: left.expired,
            left_held: left.held,
            left_held_by_platform: Some(left.held_by_platform),
            left_referenced: left.referenced,
            left_in_other_scopes: left.retained_by_other_scope,
            oldest_remaining: left.oldest_seen,
            failed_batches,
            replica_lag_seconds: lags.into_iter().max().map(|lag| lag.as_secs_f64()),
        })
    }
}
