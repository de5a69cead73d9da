use std::{pin::pin, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use futures::future::{Either, select};

use super::Retention;
use crate::{Result, RootCrossTenantOperation, RunControl, RunStatus, RunSummary, state::Key, telemetry};

/// The wall clock is read again this often, so that a suspended machine or a corrected clock is noticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
/// A refusal is tried again after this long, since an operator may have mended its cause.
const AFTER_REFUSAL: TimeDelta = TimeDelta::minutes(5);

impl RunSummary {
    pub(crate) fn is_from_the_future(&self, now: DateTime<Utc>) -> bool {
        self.started_at > now + TimeDelta::hours(1)
    }

    /// Whether this run stands for the one scheduled at `due`. One that crashed or was stopped by a shutdown does not.
    pub(crate) fn serves(&self, due: DateTime<Utc>) -> bool {
        self.started_at >= due
            && !matches!(self.status, RunStatus::Running | RunStatus::Interrupted | RunStatus::Cancelled)
    }
}

impl Retention {
    /// Runs on the schedule until `shutdown` completes, which also cancels a run in progress and waits for its outcome.
    ///
    /// Any number of replicas may do this; one of them runs. After downtime there is one catch-up run. With no earlier
    /// run it waits for the schedule. Refusals and failures go to `tracing` and the metrics.
    pub async fn run_on_schedule(&self, root: &RootCrossTenantOperation, shutdown: impl Future<Output = ()>) {
        let (clock, mut shutdown) = (&self.journal.clock, pin!(shutdown));
        if !self.enabled {
            tracing::info!("automatic cleanup is disabled");
            return shutdown.await;
        }
        if let Err(error) = async { self.active_rules(&self.journal.view().await?).await }.await {
            tracing::error!(%error, "scheduled runs will be refused");
            telemetry::refused(&error);
        }
        let (started, mut not_before) = (clock.now(), clock.now());
        loop {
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

    /// Counting from the last run, and not from the last time missed, makes any downtime one catch-up.
    async fn next_due(&self, started: DateTime<Utc>) -> Result<Option<DateTime<Utc>>> {
        let status = self.schedule_status().await?;
        telemetry::overdue(status.overdue);
        status.last_success.into_iter().for_each(telemetry::last_success);
        Ok(match self.journal.view().await?.get::<RunSummary>(Key::LAST_RUN).await? {
            Some(unfinished) if !unfinished.serves(unfinished.started_at) => Some(unfinished.started_at),
            // `now` is never ahead of the stores' clocks, so one run under a wrong host clock does not stall the schedule.
            Some(last) if last.is_from_the_future(self.journal.clock.now()) => self.schedule.next_after(last.now),
            Some(last) => self.schedule.next_after(last.started_at),
            None => self.schedule.next_after(started),
        })
    }
}
