//! `run` and `prune`, which share one executor and one report.

use std::{cmp::Reverse, collections::BTreeMap};

use retention_core::{
    PruneRequest, RunReport, RunResult, RunStatus, RunSummary, TenantId, Verification, time::rfc3339,
};

use crate::{
    Result,
    installation::Installation,
    output::Output,
    problem::Exit,
    supervision::supervise,
    text::{Text, count, counted, joined, moment},
};

pub(crate) async fn run(installation: &Installation, tenants: Vec<TenantId>) -> Result<RunReport> {
    let Installation { engine, root, .. } = installation;
    let only = Some(tenants.clone()).filter(|tenants| !tenants.is_empty());
    let report = supervise(None, async |control| engine.run_with(root, only, control).await).await?;
    let untouched = report.tenants.iter().filter(|outcome| outcome.deleted == 0 && !tenants.is_empty());
    // Looking can mean reading a table, so it is for an id that was typed, not for a script's long list.
    for outcome in untouched.filter(|_| report.summary.status == RunStatus::Succeeded).take(3) {
        super::policy::warn_if_rowless(installation, &outcome.tenant).await;
    }
    Ok(report)
}

pub(super) async fn prune(installation: &Installation, request: &PruneRequest, ticket: &str) -> Result<RunReport> {
    let Installation { engine, root, .. } = installation;
    let total = engine.ticket(root, ticket).await.ok().map(|ticket| ticket.allowance);
    supervise(total, async |control| engine.prune(root, request, ticket, control).await).await
}

pub(super) fn reply(report: &RunReport, output: Output) -> Result<Exit> {
    output.reply(report, describe)?;
    Ok(exit(report))
}

pub(crate) fn exit(report: &RunReport) -> Exit {
    match report.summary.status {
        RunStatus::Succeeded | RunStatus::Disabled => Exit::Done,
        RunStatus::Busy => Exit::Refused,
        _ => Exit::Failed,
    }
}

pub(crate) fn describe(text: &mut Text, RunReport { summary, details, .. }: &RunReport) {
    if let Some(prune) = &summary.prune {
        text.paragraph(format_args!(
            "Prune of tenant {} before {}, on {}: {}",
            joined(summary.only_tenants.iter().flatten()),
            rfc3339(prune.cutoff),
            prune.ticket,
            joined(&prune.scopes)
        ));
    }
    totals(text, "Scope", &details.results, |result| result.scope);
    totals(text, "Tenant", &details.results, |result| &result.tenant);
    text.excerpt(
        ["Backlog of tenant", "Table", ">Rows left"],
        details.backlog.iter().map(|left| [left.tenant.to_string(), left.table.clone(), count(left.rows)]),
    );
    summary.verification.iter().for_each(|verification| describe_verification(text, verification));
    text.list("Legal holds in force", &details.holds);
    text.list("Notes", &details.notes);
    text.list("Failures", &details.failures);
    text.paragraph(verdict(summary));
    if summary.deleted > 0 {
        text.line("The database reuses the space of deleted rows; it does not return it to the disk by itself.");
    }
}

fn totals<'a, K: Ord + ToString>(
    text: &mut Text,
    by: &str,
    results: &'a [RunResult],
    key: impl Fn(&'a RunResult) -> K,
) {
    let mut totals = BTreeMap::new();
    results.iter().for_each(|result| *totals.entry(key(result)).or_insert(0) += result.deleted);
    let mut largest_first = Vec::from_iter(totals);
    largest_first.sort_by_key(|(_, deleted)| Reverse(*deleted));
    text.excerpt([by, ">Deleted"], largest_first.iter().map(|(key, deleted)| [key.to_string(), count(*deleted)]));
}

pub(super) fn describe_verification(text: &mut Text, left: &Verification) {
    text.facts([
        ("Left that could go", Some(count(left.left_deletable))),
        ("Left under a hold", Some(count(left.left_held))),
        ("Left, referenced", Some(count(left.left_referenced))),
        ("Left for another scope", Some(count(left.left_in_other_scopes))),
        ("Oldest remaining row", Some(moment(left.oldest_remaining))),
        ("Failed batches", Some(count(left.failed_batches))),
        ("Replica lag", left.replica_lag_seconds.map(|seconds| format!("{seconds:.1} s"))),
    ]);
}

fn verdict(run: &RunSummary) -> String {
    let again = if run.prune.is_some() { "The same `retention prune`" } else { "The next run" };
    let next = match (run.status, &run.prune) {
        (RunStatus::Disabled, _) => {
            return "Cleanup is disabled (`enabled = false`), so nothing was deleted.".to_owned();
        }
        (RunStatus::Busy, _) => {
            return "Busy: another run or prune is in progress, so nothing was deleted. See `retention history`."
                .to_owned();
        }
        (RunStatus::Incomplete | RunStatus::Cancelled, _) => format!(" {again} goes on from what remains."),
        (RunStatus::Failed, _) => " Mend the failures; `retention check` tests the mapping and the rights.".to_owned(),
        (RunStatus::Succeeded, Some(prune)) => {
            format!(" Next: `retention ticket verify {}`, then `retention certificate {}`.", prune.ticket, run.id)
        }
        _ => String::new(),
    };
    let exactness = match run.status {
        RunStatus::Interrupted => " at least",
        _ if !run.exact => " (not an exact count)",
        _ => "",
    };
    let took = run.finished_at.filter(|_| run.status != RunStatus::Interrupted).map(|end| end - run.started_at);
    let took = took.map(|time| format!(" in {:.1} s", time.as_seconds_f64())).unwrap_or_default();
    format!("{} {}: {}{exactness} deleted{took}.{next}", run.id, run.status, counted(run.deleted, "row"))
}
