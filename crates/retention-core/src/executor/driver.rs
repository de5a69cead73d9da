//! Performs the machine's actions.

use std::{
    pin::pin,
    sync::{OnceLock, atomic::Ordering},
};

use chrono::{DateTime, Utc};
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{Either, select},
    stream::FuturesUnordered,
};
use tracing::Instrument;

use super::{Action, Agenda, Done, Event, Renewal, RunControl, Work, archive::archive, machine::Machine};
use crate::{
    Actor, PruneAuthority, Result, Retention, RunReport, RunStatus, RunSummary, Survey,
    engine::{Opened, Prune, Purpose, Standpoint},
    plan::{Override, Plan, Reach},
    ports::{SensitiveOperation, StoreError},
    state::{
        lease::{Lease, Notice, TICK, TRUSTED_FOR},
        unavailable,
    },
    telemetry,
};

/// What to execute, and for whom.
pub(crate) struct Order {
    pub(crate) actor: Actor,
    pub(crate) reach: Reach,
    pub(crate) prune: Option<Prune>,
    /// For a scheduled run, its time. If a replica has run since, there is nothing to do.
    pub(crate) due: Option<DateTime<Utc>>,
}

pub(super) struct Driver<'a> {
    pub(super) engine: &'a Retention,
    pub(super) order: Order,
    control: &'a RunControl,
    lease: Lease,
    pub(super) last_holder: Notice,
    /// For a prune, once it is approved.
    pub(super) operation: OnceLock<SensitiveOperation>,
}

pub(crate) async fn execute(engine: &Retention, order: Order, control: &RunControl) -> Result<RunReport> {
    let (journal, clock) = (&engine.journal, &engine.journal.clock);
    // A refusal changes nothing, not even the lease.
    let view = journal.view().await?;
    view.signing_key()?;
    engine.active_rules(&view).await?;

    let busy = RunSummary::unstarted(RunStatus::Busy, order.actor.clone(), clock.now());
    let Some((lease, last_holder)) = Lease::take(journal).await? else { return Ok(busy.into()) };
    let driver = Driver { engine, order, control, lease, last_holder, operation: OnceLock::new() };
    if let Some(due) = driver.order.due
        && engine.has_run_since(due).await != Some(false)
    {
        driver.lease.release(driver.last_holder).await;
        return Ok(busy.into());
    }

    let mut machine = Machine::new(engine.limits, driver.lease.asked_at);
    driver
        .drive(&mut machine)
        .instrument(tracing::info_span!("retention.run", prune = driver.order.prune.is_some()))
        .await;
    let notice = machine.notice().clone();
    let outcome = machine.outcome().expect("the machine was driven to its end");
    if outcome.is_err() {
        // The refusal is what the caller needs; an allowance that cannot be returned is forfeit, which is safe.
        _ = driver.settle(None).await;
    }
    driver.lease.release(notice).await;
    telemetry::ended(&outcome);
    outcome
}

impl Driver<'_> {
    /// Every action is polled to its end, because dropping a driver's future half-way can corrupt its connection.
    async fn drive(&self, machine: &mut Machine) {
        let clock = &self.engine.journal.clock;
        let mut in_flight = FuturesUnordered::new();
        let mut tick = clock.sleep(TICK);
        loop {
            if self.control.is_cancelled() {
                machine.handle(Event::Cancelled);
            }
            while let Some(action) = machine.poll(clock.now()) {
                in_flight.push(self.perform(action).boxed());
            }
            if machine.is_over() {
                return;
            }
            let answer = async {
                match in_flight.next().await {
                    Some(event) => event,
                    None => std::future::pending().await,
                }
            };
            // The tick comes first, so that a stream of answers cannot starve the lease.
            let event = match select(&mut tick, pin!(answer)).await {
                Either::Left(_) => Event::Tick,
                Either::Right((event, _)) => event,
            };
            if matches!(event, Event::Tick) {
                tick = clock.sleep(TICK);
            }
            machine.handle(event);
            self.control.0.deleted.store(machine.notice().deleted, Ordering::Relaxed);
        }
    }

    async fn perform(&self, action: Action) -> Event {
        match action {
            Action::Prepare => Event::Prepared(self.prepare().await.map(Box::new)),
            Action::RecordIntent(summary) => {
                Event::IntentRecorded(self.record_intent(*summary).await.inspect(|(summary, _)| {
                    self.control.0.id.get_or_init(|| summary.id.clone());
                }))
            }
            Action::Renew(notice) => Event::Renewed(self.renew(notice).await),
            Action::Replan(old) => Event::Replanned(self.replan(&old).await),
            Action::ProbeLag(store) => Event::LagProbed(self.engine.stores[&store].replica_lag().await),
            Action::RecordDetails(run, details) => Event::DetailsRecorded(self.record_details(&run, &details).await),
            Action::Work(pass, work) => Event::Worked(pass, self.work(work).await),
            Action::Conclude(report, unrecorded, conclusion) => {
                Event::Concluded(self.conclude(report, unrecorded, conclusion).await)
            }
        }
    }

    async fn prepare(&self) -> Result<Agenda> {
        let Self { engine, order, .. } = self;
        let started_at = engine.journal.clock.now();
        engine.compare_with_checkpoint().await?;
        self.close_orphans().await?;
        let view = engine.journal.view().await?;
        let rules_version = engine.active_rules(&view).await?.version;
        let ticket = order.prune.as_ref().map(|prune| prune.covers.clone());
        let Standpoint { plan, opened } =
            engine.stand(&view, order.reach.clone(), ticket, Purpose::Delete, |_| ()).await?;

        let only_tenants = order.reach.listed().map(<[_]>::to_vec);
        let unstarted = RunSummary::unstarted(RunStatus::Running, order.actor.clone(), started_at);
        let summary = RunSummary { now: plan.now, rules_version, only_tenants, ..unstarted };
        let mut agenda = Agenda { summary, plan, opened, allowance: None };
        if let (Some(prune), Some(tenant)) = (&order.prune, order.reach.only()) {
            prune.must_stand_under(&agenda.plan)?;
            let (rows, children) = count(&agenda.plan, &mut agenda.opened).await;
            let (ticket, Override { scopes, cutoff }) = (prune.ticket.clone(), prune.covers.clone());
            let operation = SensitiveOperation {
                ticket,
                tenant: tenant.clone(),
                scopes,
                cutoff,
                actor: order.actor.clone(),
                rows: rows + children,
            };
            let approval = match engine.approval() {
                Some(port) => Some(port.confirm(&operation).await?),
                None => None,
            };
            let SensitiveOperation { ticket, scopes, cutoff, .. } = self.operation.get_or_init(|| operation).clone();
            let (confirmed, approval) = (approval.is_some(), approval.unwrap_or_default());
            agenda.summary.prune = Some(PruneAuthority {
                ticket,
                scopes,
                cutoff,
                confirmed,
                requester: approval.requester,
                approver: approval.approver,
            });
            agenda.allowance = Some(rows);
        }
        Ok(agenda)
    }

    async fn renew(&self, notice: Notice) -> Result<Option<Renewal>> {
        let asked_at = self.engine.journal.clock.now();
        if !self.lease.renew(notice).await? {
            return Ok(None);
        }
        let view = self.engine.journal.view().await?;
        // After a rotation this process could no longer record what it deletes.
        view.signing_key()?;
        // Renewals that always come too late to be trusted would keep the run waiting for ever.
        if self.engine.journal.clock.now() >= asked_at + TRUSTED_FOR {
            return Err(unavailable(StoreError::unavailable(format!("renewing the lease took over {TRUSTED_FOR:?}"))));
        }
        Ok(Some(Renewal { asked_at, last_change: view.cursor.last_change }))
    }

    async fn replan(&self, old: &Plan) -> Result<std::sync::Arc<Plan>> {
        let view = self.engine.journal.view().await?;
        self.engine.active_rules(&view).await?;
        let mut facts = self.engine.facts(&view, None).await?;
        facts.directory = old.named.keys().cloned().collect();
        let new = Plan::new(&self.engine.rules, &facts, old.now, old.reach.clone(), old.ticket.clone());
        self.order.prune.iter().try_for_each(|prune| prune.must_stand_under(&new)).map(|()| new)
    }

    async fn work(&self, work: Work) -> Done {
        match work {
            Work::Find(part, predicate, rows) => {
                let mut rows = rows.unwrap_or_else(|| part.query.clone().find(predicate.clone()));
                let found = async {
                    let Some(page) = rows.try_next().await? else { return Ok(None) };
                    let mut survey = Survey::default();
                    Ok(Some((survey.sift(page, &predicate, &*part.query).await?, survey, rows)))
                };
                Done::Found(found.await)
            }
            Work::Count(parts, predicate) => {
                let counts = parts.into_iter().map(|part| part.query.summarize(predicate.clone())).collect::<Vec<_>>();
                Done::Counted(futures::stream::iter(counts).buffered(1).try_collect().await)
            }
            Work::Archive(job, part, predicate, rows) => {
                let run = self.control.id().unwrap_or_default();
                Done::Archived(
                    rows.len(),
                    archive(self.engine, &self.order.actor, run, (&job, part), &predicate, rows).await,
                )
            }
            Work::Delete(part, batch, attempt) => {
                let (clock, span) = (
                    &self.engine.journal.clock,
                    tracing::debug_span!("retention.batch", table = part.name, rows = batch.rows.len()),
                );
                let began = clock.now();
                let deletion = part.delete.delete(&batch).instrument(span).await;
                telemetry::batch(batch.predicate.table().store(), clock.now() - began);
                Done::Deleted(batch, attempt, deletion)
            }
            Work::Drop(part, demolition) => Done::Dropped(part.delete.drop_whole(demolition).await),
        }
    }
}

/// The rows and children that a prune would delete. A table that cannot be counted is left alone.
async fn count(plan: &std::sync::Arc<Plan>, opened: &mut Opened) -> (u64, u64) {
    let mut total = Survey::default();
    for job in std::mem::take(&mut opened.jobs) {
        match job.survey(plan, false).await {
            Ok(surveys) => {
                surveys.iter().for_each(|survey| total.merge(survey));
                opened.jobs.push(job);
            }
            Err(failure) => opened.failures.push(failure),
        }
    }
    (total.total().expired, total.total().children)
}
