use std::{collections::HashSet, sync::Arc};

use super::{Purpose, Retention, Standpoint};
use crate::{
    CheckReport, Error, Failure, Finding, Result, RootCrossTenantOperation, Severity, Survey, TableCheck,
    error::list,
    plan::Reach,
    words::{agreeing, counted},
};

const MOST_TENANTS_NAMED: usize = 10;

impl Retention {
    /// Tells what would go wrong tonight. It reads every row of every source, and changes neither rows nor state.
    pub async fn check(&self, root: &RootCrossTenantOperation) -> Result<CheckReport> {
        let view = self.journal.view().await?;
        let Standpoint { plan, opened } =
            self.stand(&view, Reach::Across(root.clone(), None), None, Purpose::Check, |_| ()).await?;
        let mut failures = [plan.failures(), opened.failures].concat();
        failures.extend(view.signing_key().err().map(Failure::from));
        failures.extend(self.check_surroundings().await);
        let mut findings: Vec<_> = plan.notes().into_iter().map(|note| Finding::new(Severity::Note, note)).collect();
        findings.extend(
            self.active_rules(&view).await.err().map(|error| Finding::new(Severity::Warning, error.to_string())),
        );

        let (mut tables, mut with_rows) = (Vec::new(), HashSet::new());
        for table in &self.tables {
            let (label, latest) = (table.label(table.name()), plan.on(table).latest_cutoff());
            let (mut whole, mut parts) = (Survey::default(), 0);
            for job in opened.jobs.iter().filter(|job| Arc::ptr_eq(&job.table, table)) {
                let surveys =
                    job.survey(&plan, true).await.map_err(|failure| failures.push(failure)).unwrap_or_default();
                for (part, survey) in job.parts.iter().zip(surveys) {
                    let diagnosed =
                        part.query.diagnose().await.map_err(|error| failures.push(Failure::from(error).on(&job.label)));
                    findings.extend(diagnosed.unwrap_or_default().into_iter().map(|finding| finding.on(&job.label)));
                    let stray = survey.total().expired;
                    if stray > 0
                        && table.shard().is_some()
                        && part.period.is_some_and(|period| Some(period.start) > latest)
                    {
                        let rows = counted(stray, "expired row");
                        let message = format!("this shard for later dates keeps {rows} until its period is due");
                        findings.push(Finding::new(Severity::Warning, message).on(&job.label));
                    }
                    whole.merge(&survey);
                    parts += 1;
                }
            }
            let Survey { unmatched, unknown_tenant, unknown_time, .. } = whole;
            let unreached = [
                (unmatched, "no matching source"),
                (unknown_tenant, "no readable tenant"),
                (unknown_time, "no readable time"),
            ];
            for (rows, cause) in unreached.into_iter().filter(|(rows, _)| *rows > 0) {
                findings.push(
                    Finding::new(
                        Severity::Warning,
                        format!("no rule ever deletes {} with {cause}", counted(rows, "row")),
                    )
                    .on(&label),
                );
            }
            let (store, expired) = (table.store().to_owned(), whole.total().expired + whole.total().children);
            tables.extend((parts > 0).then_some(TableCheck {
                store,
                table: label,
                parts,
                expired,
                unmatched,
                unknown_tenant,
                unknown_time,
            }));
            with_rows.extend(whole.tallies.into_keys().map(|(tenant, _)| tenant));
        }

        let rowless =
            plan.named.iter().filter(|(tenant, terms)| terms.policy_version > 0 && !with_rows.contains(*tenant));
        let mut rowless: Vec<_> = rowless.map(|(tenant, _)| tenant).collect();
        if !rowless.is_empty() && failures.is_empty() {
            rowless.sort();
            let tenants = agreeing(rowless.len() as u64, "tenant has", "tenants have");
            let first = list(&rowless[..rowless.len().min(MOST_TENANTS_NAMED)]);
            let message = format!(
                "{tenants} a policy and no rows ({first}); a mistyped id leaves the real tenant on the defaults"
            );
            findings.push(Finding::new(Severity::Warning, message));
        }
        findings.extend(failures.into_iter().map(|mut failure| Finding {
            table: failure.table.take(),
            ..Finding::new(Severity::Error, failure.to_string())
        }));
        findings.sort_by_key(|finding| finding.severity);
        Ok(CheckReport { ok: findings.iter().all(|finding| finding.severity != Severity::Error), tables, findings })
    }

    /// What a run needs beside its tables and its state.
    async fn check_surroundings(&self) -> Vec<Failure> {
        let mut failures = Vec::new();
        if let Some(archive) = &self.archive {
            failures.extend(archive.check_rights().await.map_err(Error::of("the archive")).err().map(Failure::from));
        }
        failures.extend(self.check_checkpoints().await.err().map(Failure::from));
        for (name, store) in self.stores.iter().filter(|_| self.limits.max_replica_lag.is_some()) {
            let unknown = |error| {
                Failure::new("replica_lag_unknown", format!("the replica lag of {name} cannot be read: {error}"))
            };
            failures.extend(store.replica_lag().await.err().map(unknown));
        }
        failures
    }
}
