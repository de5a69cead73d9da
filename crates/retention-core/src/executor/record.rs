//! What a run writes to the ledger and tells the host, from intent to outcome.

use super::{Conclusion, driver::Driver};
use crate::{
    Error, Failure, Result, RunDetails, RunReport, RunStatus, RunSummary,
    ledger::Event,
    ports::{Activity, Permit},
    state::Key,
    time::rfc3339,
};

/// Each run closes the one before it, so an orphan is among the newest.
const RUNS_CHECKED_FOR_ORPHANS: usize = 8;

fn action(run: &RunSummary) -> String {
    let subject = run.prune.as_ref().map_or("Run".to_owned(), |prune| format!("PruneAudit:{}", rfc3339(prune.cutoff)));
    match (run.status, &run.error) {
        (RunStatus::Running, _) => format!("{subject}:started"),
        (RunStatus::Succeeded, _) => format!("{subject}:deleted:{}", run.deleted),
        (RunStatus::Failed, Some(error)) => format!("{subject}:failed:{}", error.code),
        (status, _) => format!("{subject}:failed:{status}"),
    }
}

fn outcome(run: RunSummary) -> Event {
    Event::Outcome { action: action(&run), run: Box::new(run) }
}

/// The first failure stays the run's error, so a failure to record never hides a failure to delete.
fn fail(report: &mut RunReport, unrecorded: &mut RunDetails, failure: Failure) {
    report.summary.status = RunStatus::Failed;
    report.summary.error.get_or_insert_with(|| failure.clone());
    report.details.failures.push(failure.clone());
    unrecorded.failures.push(failure);
}

impl Driver<'_> {
    pub(super) async fn close_orphans(&self) -> Result<()> {
        let journal = &self.engine.journal;
        let newest = journal.view().await?.list::<RunSummary>(Key::RUNS, None, RUNS_CHECKED_FOR_ORPHANS).await?;
        for orphan in newest.into_iter().filter_map(|(_, run)| run.ok()).filter(|run| run.status == RunStatus::Running)
        {
            let last_notice = if self.last_holder.run == orphan.id { self.last_holder.deleted } else { 0 };
            let deleted = self.engine.details(&orphan, None).await?.0.deleted().max(last_notice);
            match self
                .record_outcome(&RunSummary { status: RunStatus::Interrupted, deleted, exact: false, ..orphan })
                .await
            {
                Ok(_) | Err(Error::WrongState(_)) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(super) async fn record_intent(
        &self,
        summary: RunSummary,
    ) -> Result<(Box<RunSummary>, Result<Permit, Failure>)> {
        let (run, intent) = (self.engine.journal)
            .commit(&self.order.actor, |view| {
                let intent_entry = view.next_number();
                let run =
                    Box::new(RunSummary { id: Key::id(Key::RUNS, intent_entry), intent_entry, ..summary.clone() });
                async { Ok((Event::Intent { action: action(&run), run: run.clone() }, run)) }
            })
            .await?;
        tracing::info!(run = run.id, "intent recorded");
        let permit = self.tell_activity_log(&run).await.map(|()| Permit::of(&intent));
        Ok((run, permit))
    }

    pub(super) async fn record_details(&self, run: &str, details: &RunDetails) -> Result<()> {
        let entries = details.pieces().map(|details| Event::Details { run: run.to_owned(), details });
        self.engine.journal.record(&self.order.actor, entries.collect()).await.map(drop)
    }

    /// A process that only stalled knows better than whoever took it for dead, so its own outcome is the one that stands.
    async fn record_outcome(&self, summary: &RunSummary) -> Result<RunSummary> {
        let journal = &self.engine.journal;
        let committed = journal.commit(&self.order.actor, |view| async move {
            if summary.status == RunStatus::Interrupted
                && view.find::<RunSummary>(Key::RUNS, &summary.id).await?.is_some_and(|run| run.outcome_entry.is_some())
            {
                return Err(Error::WrongState(format!("{} has ended by itself", summary.id)));
            }
            let (outcome_entry, finished_at) = (Some(view.next_number()), Some(journal.clock.now()));
            let run = RunSummary { outcome_entry, finished_at, ..summary.clone() };
            Ok((outcome(run.clone()), run))
        });
        Ok(committed.await?.0)
    }

    async fn tell_activity_log(&self, run: &RunSummary) -> Result<(), Failure> {
        let (Some(log), Some(operation)) = (&self.engine.activity_log, self.operation.get()) else { return Ok(()) };
        let recorded = log.record(&Activity { action: action(run), operation: operation.clone() }).await;
        recorded.map_err(|error| Failure::new("activity_log_failed", Error::of("the activity log")(error)))
    }

    pub(super) async fn settle(&self, outcome: Option<RunSummary>) -> Result<(), Failure> {
        let (Some(port), Some(operation)) = (self.engine.approval(), self.operation.get()) else { return Ok(()) };
        let settled = port.settle(operation, outcome).await;
        settled.map_err(|error| Failure::new("approval_unavailable", Error::of("the approval service")(error)))
    }

    pub(super) async fn conclude(
        &self,
        mut report: Box<RunReport>,
        mut unrecorded: RunDetails,
        end: Conclusion,
    ) -> Box<RunReport> {
        if self.order.prune.is_some() {
            match self.engine.verify_prune(&end.plan, end.failed_batches).await {
                Ok(verification) => report.summary.verification = Some(verification),
                Err(failure) => fail(&mut report, &mut unrecorded, failure),
            }
        }
        if let Err(failure) = self.tell_activity_log(&report.summary).await {
            fail(&mut report, &mut unrecorded, failure);
        }
        if let Err(failure) = self.settle(Some(report.summary.clone())).await {
            fail(&mut report, &mut unrecorded, failure);
        }
        if self.record_end(&mut report, &mut unrecorded).await
            && let Err(error) = self.engine.publish_checkpoint().await
        {
            fail(&mut report, &mut unrecorded, Failure::new("checkpoint_failed", error));
            self.record_end(&mut report, &mut unrecorded).await;
        }
        report
    }

    async fn record_end(&self, report: &mut RunReport, unrecorded: &mut RunDetails) -> bool {
        let recorded = match self.record_details(&report.summary.id, &std::mem::take(unrecorded)).await {
            Ok(()) => self.record_outcome(&report.summary).await,
            Err(error) => Err(error),
        };
        recorded
            .map(|summary| report.summary = summary)
            .map_err(|error| {
                fail(
                    report,
                    unrecorded,
                    Failure::new("outcome_unrecorded", format!("the outcome is not in the ledger: {error}")),
                )
            })
            .is_ok()
    }
}
