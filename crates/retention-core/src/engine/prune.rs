use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::{Purpose, Retention};
use crate::{
    Caller, Error, Failure, Periods, PruneRequest, Result, RunControl, RunReport, Scope, Survey, Verification,
    executor::{Order, execute},
    plan::{Facts, Override, Plan, Reach, Terms, days_before},
    policy::is_lengthened,
    ports::ApprovalError,
    scope::chosen,
    state::View,
    ticket::check_ticket_id,
};

/// A prune that has passed the checks on its request.
pub(crate) struct Prune {
    pub(crate) ticket: String,
    pub(crate) covers: Override,
    /// The tenant's periods at that time.
    periods: Periods,
}

impl Prune {
    /// Refuses a plan under which the tenant has gained protection since the request was checked.
    pub(crate) fn must_stand_under(&self, plan: &Plan) -> Result<()> {
        let terms = readable_terms(plan)?;
        respect_floors(&self.covers, terms.floors, plan.now)?;
        let lengthened = |scope: &&Scope| is_lengthened(self.periods.days(**scope), terms.periods.days(**scope));
        match self.covers.scopes.iter().find(lengthened) {
            Some(scope) => {
                Err(ApprovalError::Mismatch(format!("the period of {scope} was lengthened meanwhile")).into())
            }
            None => Ok(()),
        }
    }
}

fn readable_terms(plan: &Plan) -> Result<&Terms> {
    let tenant = plan.reach.only().expect("a prune has one tenant");
    let terms = plan.terms(tenant).filter(|terms| terms.unreadable.is_none());
    terms.ok_or_else(|| Error::StateDamaged(format!("the policy of tenant {tenant} cannot be read")))
}

fn respect_floors(covers: &Override, floors: Periods, now: DateTime<Utc>) -> Result<()> {
    let highest = covers.scopes.iter().rev().map(|scope| (*scope, floors.floor(*scope))).max_by_key(|(_, days)| *days);
    match highest.map(|(scope, days)| (scope, days, days_before(now, days))) {
        Some((scope, days, latest)) if covers.cutoff > latest => {
            Err(Error::InsideFloor { scope, days, latest: chrono::SubsecRound::trunc_subsecs(latest, 0) })
        }
        _ => Ok(()),
    }
}

impl Retention {
    /// Deletes one tenant's rows before a date, on a ticket that the approval port confirms.
    ///
    /// Once it has begun, await it to the end. To stop it, use [`RunControl::cancel`]. `Ok` is only a report:
    /// [`RunReport::ensure_ok`] tells whether the job is done.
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
        let pruned = async {
            let view = self.journal.view().await?;
            let (covers, terms) = self.resolve_prune(&view, caller, request).await?;
            if let Err(refusal) = self.screen_ticket(&view, caller, ticket).await {
                // No other ticket would help while the rules are not active, so that is said first.
                return self.active_rules(&view).await.and(Err(refusal));
            }
            let prune = Some(Prune { ticket: ticket.to_owned(), covers, periods: terms.periods });
            let (actor, reach) = (caller.actor.clone(), Reach::Tenant(request.tenant.clone()));
            execute(self, Order { actor, reach, prune, due: None }, control).await
        };
        pruned.await.map(|report| report.seen_by(caller)).map_err(|error| error.seen_by(caller))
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
        let covers = Override { scopes: chosen(scopes)?.unwrap_or_else(finite), cutoff };
        if covers.scopes.is_empty() {
            return Err(Error::invalid("scopes", "this tenant keeps every scope forever; name those to prune"));
        }
        respect_floors(&covers, terms.floors, now).map(|()| (covers, terms))
    }

    pub(super) async fn terms_of(&self, view: &View, tenant: &crate::TenantId) -> Result<Terms> {
        let (facts, reach) = (self.facts(view, Some(tenant)).await?, Reach::Tenant(tenant.clone()));
        readable_terms(&Plan::new(&self.rules, &facts, self.journal.clock.now(), reach, None)).cloned()
    }

    /// Counts what a prune left, over all the tenant's rows, since the oldest remaining one may be of any age.
    pub(crate) async fn verify_prune(&self, plan: &Arc<Plan>, failed_batches: u64) -> Result<Verification, Failure> {
        let tenant = plan.reach.only().expect("a prune has one tenant");
        let census = Plan::census(&self.rules, &Facts::default(), tenant);
        let opened = self.open(&census, Purpose::Read, &Default::default()).await;
        let (mut left, mut lags) = (Survey::default(), Vec::new());
        for job in &opened.jobs {
            for part in &job.parts {
                let rows = part.query.clone().find(census.on(&job.table));
                left.merge(
                    &Survey::of(rows, &plan.on(&job.table), &*part.query).await.map_err(|error| job.failure(error))?,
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
