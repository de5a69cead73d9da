//! Metrics, through the `metrics` facade. No label carries a tenant or a table, so their number is bounded.

use chrono::{DateTime, TimeDelta, Utc};
use metrics::{counter, gauge, histogram};

use crate::{Result, RunReport, RunStatus};

pub(crate) fn batch(store: &str, took: TimeDelta) {
    histogram!("retention_batch_seconds", "store" => store.to_owned()).record(took.as_seconds_f64());
}

pub(crate) fn ended(outcome: &Result<RunReport>) {
    let Ok(RunReport { summary, details, .. }) = outcome else { return };
    tracing::info!(run = summary.id, status = %summary.status, deleted = summary.deleted, "run ended");
    let kind = if summary.prune.is_some() { "prune" } else { "run" };
    counter!("retention_runs_total", "kind" => kind, "status" => summary.status.to_string()).increment(1);
    for scope in crate::Scope::ALL {
        let deleted = details.results.iter().filter(|result| result.scope == scope).map(|result| result.deleted).sum();
        counter!("retention_rows_deleted_total", "scope" => scope.to_string()).increment(deleted);
    }
    for failure in &details.failures {
        counter!("retention_failures_total", "cause" => failure.code.clone()).increment(1);
    }
    let policy_failures = details.failures.iter().filter(|failure| failure.code == "policy_unreadable").count();
    counter!("retention_policy_store_failures_total").increment(policy_failures as u64);
    if summary.only_tenants.is_none() {
        gauge!("retention_backlog_rows").set(details.backlog.iter().map(|backlog| backlog.rows).sum::<u64>() as f64);
        if summary.status == RunStatus::Succeeded {
            last_success(summary.started_at);
        }
    }
}

pub(crate) fn refused(error: &crate::Error) {
    counter!("retention_failures_total", "cause" => error.code()).increment(1);
    let state_failed = matches!(
        error,
        crate::Error::Dependency { dependency: crate::state::NAME, .. }
            | crate::Error::StateDamaged(_)
            | crate::Error::StateMissing
    );
    counter!("retention_policy_store_failures_total").increment(state_failed.into());
}

/// An alert on a counter's increase misses the event that makes the counter appear.
pub(crate) fn start_alerted_counters() {
    counter!("retention_policy_store_failures_total").increment(0);
    counter!("retention_runs_total", "kind" => "run", "status" => RunStatus::Incomplete.to_string()).increment(0);
}

pub(crate) fn last_success(at: DateTime<Utc>) {
    gauge!("retention_last_success_timestamp_seconds").set(at.timestamp() as f64);
}

pub(crate) fn overdue(overdue: bool) {
    gauge!("retention_overdue").set(u8::from(overdue));
}
