use std::{pin::pin, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use futures::future::{Either, select};
use serde::{Deserialize, Serialize};

use super::Retention;
use crate::{
    Result, RootCrossTenantOperation, RunControl, RunStatus, RunSummary, rules::ActiveRules, state::Key, telemetry,
};

/// The wall clock is read again this often, so that a suspended machine or a corrected clock is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
/// A refusal is tried again after this long, since an operator may have mended its cause.
const AFTER_REFUSAL: TimeDelta = TimeDelta::minutes(5);
/// How long after its time a run may take before it counts as overdue.
const GRACE: TimeDelta = TimeDelta::hours(6);

/// Whether automatic cleanup is keeping up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// Whether it is switched on.
    pub enabled: bool,
    /// The start of the last run over all tenants that succeeded.
    pub last_success: Option<DateTime<Utc>>,
    /// The next scheduled time.
    pub next_run: Option<DateTime<Utc>>,
    /// Whether a scheduled time is more than six hours past, with no success since.
    pub overdue: bool,
}

impl RunSummary {
    /// When it started. Its `now` is never ahead of the stores' clocks, so that stands in for a start far in the future,
    /// and one run under a wrong host clock does not stall the schedule.
    fn ran_at(&self, now: DateTime<Utc>) -> DateTime<Utc> {
        if self.started_at > now + TimeDelta::hours(1) { self.now } else { self.started_at }
    }
}

impl Retention {
    /// Runs on the schedule until `shutdown` completes, which also cancels a run in progress and waits for its outcome.
    ///
    /// Any number of replicas may do this; one of them runs. After downtime there is one catch-up run. With no earlier
    /// run it waits for the schedule. Refusals and failures go to `tracing` and the metrics.
    pub async fn run_on_schedule(&self, root: &RootCrossTenantOperation, shutdown: impl Future<Output = ()>) {
        let (clock, mut shutdown) = (&self.journal.clock, pin!(shutdown));
        telemetry::start_alerted_counters();
        if !self.enabled {
            tracing::info!("automatic cleanup is disabled");
            return shutdown.await;
        }
        if let Err(error) = async { self.active_rules(&self.journal.view().await?).await }.await {
            tracing::error!(%error, "scheduled runs will be refused");
            telemetry::refused(&error);
        }
        let (mut started, mut not_before) = (clock.now(), clock.now());
        loop {
            // A clock that is set back must not leave either in the far future.
            (started, not_before) = (started.min(clock.now()), not_before.min(clock.now() + AFTER_REFUSAL));
            let due = self
                .next_due(started)
                .await
                .inspect_err(|error| tracing::error!(%error, "the schedule cannot be read"));
            let (due, now) = (due.ok().flatten(), clock.now());
            let wait = due.map_or(LONGEST_SLEEP, |due| (due.max(not_before) - now).to_std().unwrap_or_default());
            if due.is_none() || !wait.is_zero() {
                match select(shutdown.as_mut(), clock.sleep(wait.min(LONGEST_SLEEP))).await {
                    Either::Left(_) => return,
                    Either::Right(_) => continue,
                }
            }
            let control = RunControl::default();
            let outcome = match select(shutdown.as_mut(), pin!(self.run_if_due(root, None, due, &control))).await {
                Either::Left(((), run)) => {
                    control.cancel();
                    return drop(run.await);
                }
                Either::Right((outcome, _)) => outcome,
            };
            not_before = match outcome {
                Ok(report) if report.summary.status == RunStatus::Busy => clock.now() + LONGEST_SLEEP,
                Ok(report) => {
                    report
                        .details
                        .failures
                        .iter()
                        .take(10)
                        .for_each(|failure| tracing::error!(run = report.summary.id, %failure));
                    if report.summary.outcome_entry.is_some() { now } else { clock.now() + AFTER_REFUSAL }
                }
                Err(error) => {
                    tracing::error!(%error, "the scheduled run was refused");
                    clock.now() + AFTER_REFUSAL
                }
            };
        }
    }

    /// Whether a run is overdue.
    pub async fn schedule_status(&self) -> Result<ScheduleStatus> {
        let (view, now) = (self.journal.view().await?, self.journal.clock.now());
        let last_success = view.get::<RunSummary>(Key::LAST_SUCCESS).await?.map(|run| run.ran_at(now));
        let since = last_success.or(view.get::<ActiveRules>(Key::RULES).await?.map(|active| active.at));
        let overdue = self.enabled
            && since.and_then(|since| self.schedule.next_after(since)).is_some_and(|due| now > due + GRACE);
        Ok(ScheduleStatus {
            enabled: self.enabled,
            last_success,
            next_run: self.schedule.next_after(now).filter(|_| self.enabled),
            overdue,
        })
    }

    /// Counting from the last run that ran to its end makes any downtime one catch-up. It also resumes a scheduled run
    /// that crashed or met a shutdown, and leaves alone one that an operator started and cancelled.
    async fn next_due(&self, started: DateTime<Utc>) -> Result<Option<DateTime<Utc>>> {
        let status = self.schedule_status().await?;
        telemetry::overdue(status.overdue);
        status.last_success.into_iter().for_each(telemetry::last_success);
        let view = self.journal.view().await?;
        let since = match view.get::<RunSummary>(Key::LAST_ENDED).await? {
            Some(last) => last.ran_at(self.journal.clock.now()),
            None if view.get::<RunSummary>(Key::LAST_RUN).await?.is_none() => started,
            None => view.get::<ActiveRules>(Key::RULES).await?.map_or(started, |active| active.at.min(started)),
        };
        Ok(self.schedule.next_after(since))
    }

    /// Whether some replica has done the run scheduled at `due`; `None` if that cannot be read.
    pub(crate) async fn has_run_since(&self, due: DateTime<Utc>) -> Option<bool> {
        let last = self.journal.view().await.ok()?.get::<RunSummary>(Key::LAST_ENDED).await.ok()?;
        Some(last.is_some_and(|last| last.ran_at(self.journal.clock.now()) >= due))
    }
}
