//! A run's accounts.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use crate::{
    Failure, RunDetails, RunReport, RunResult, RunStatus, RunSummary, Scope, Survey, TenantId, TenantOutcome,
    plan::Plan,
};

type Counts = foldhash::HashMap<(TenantId, Scope), u64>;

pub(super) struct Books {
    /// Rows removed under the current plan and not yet written as results, by store and table.
    counts: HashMap<(String, Arc<str>), Counts>,
    /// How many counts that is.
    counted: usize,
    recorded: RunDetails,
    pub(super) pending: RunDetails,
    tenants_seen: foldhash::HashSet<TenantId>,
    pub(super) deleted: u64,
    /// The rows, without children, that were or may have been removed: what a prune's allowance has paid for.
    pub(super) spent: u64,
    pub(super) failed_batches: u64,
    pub(super) exact: bool,
}

impl Books {
    pub(super) fn new(plan: &Plan, failures: Vec<Failure>, notes: Vec<String>) -> Self {
        let holds = plan.holds.iter().map(|hold| hold.id.clone()).collect();
        let pending = RunDetails {
            failures: [plan.failures(), failures].concat(),
            notes: [plan.notes(), notes].concat(),
            holds,
            ..RunDetails::default()
        };
        Self {
            counts: HashMap::new(),
            counted: 0,
            recorded: RunDetails::default(),
            pending,
            tenants_seen: Default::default(),
            deleted: 0,
            spent: 0,
            failed_batches: 0,
            exact: true,
        }
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        self.pending.failures.push(failure);
    }

    pub(super) fn see(&mut self, survey: &Survey) {
        self.tenants_seen.extend(survey.tallies.keys().map(|(tenant, _)| tenant.clone()));
    }

    pub(super) fn has_failed(&self) -> bool {
        [&self.recorded, &self.pending].iter().any(|details| details.status() == RunStatus::Failed)
    }

    /// Roughly the ledger entries that the unrecorded counts would fill, and at least one.
    pub(super) fn entries_owed(&self) -> usize {
        1 + (self.pending.results.len() + self.counted) / RunDetails::PIECE
    }

    pub(super) fn credit(
        &mut self,
        store: &str,
        table: &Arc<str>,
        rows: impl Iterator<Item = ((TenantId, Scope), u64)>,
    ) -> u64 {
        let (counts, mut total) = (self.counts.entry((store.to_owned(), table.clone())).or_default(), 0);
        for (whose, rows) in rows.filter(|(_, rows)| *rows > 0) {
            let count = counts.entry(whose).or_default();
            self.counted += usize::from(*count == 0);
            *count += rows;
            total += rows;
        }
        self.deleted += total;
        total
    }

    /// Counts are stamped with the cutoff and policy version that they were deleted under.
    fn stamp(&mut self, plan: &Plan) {
        self.counted = 0;
        for ((store, table), counts) in self.counts.drain() {
            self.pending.results.extend(counts.into_iter().map(|((tenant, scope), deleted)| {
                let terms = plan.terms(&tenant).unwrap_or(&plan.defaults);
                let (cutoff, policy_version) = (terms.cutoff(scope).unwrap_or(plan.now), terms.policy_version);
                RunResult {
                    tenant,
                    scope,
                    store: store.clone(),
                    table: table.to_string(),
                    deleted,
                    cutoff,
                    policy_version,
                }
            }));
        }
    }

    pub(super) fn replan(&mut self, old: &Plan, new: &Plan) {
        self.stamp(old);
        let known: HashSet<_> = old.failures().into_iter().map(|failure| failure.tenant).collect();
        self.pending.failures.extend(new.failures().into_iter().filter(|failure| !known.contains(&failure.tenant)));
        self.pending
            .holds
            .extend(new.holds.iter().filter(|hold| hold.placed.entry > old.entry).map(|hold| hold.id.clone()));
    }

    /// The details that the ledger lacks. From here on they count as recorded.
    pub(super) fn unrecorded(&mut self, plan: &Plan) -> RunDetails {
        self.stamp(plan);
        self.pending.consolidate();
        self.recorded.append(self.pending.clone());
        std::mem::take(&mut self.pending)
    }

    pub(super) fn into_report(self, summary: RunSummary, plan: &Plan) -> RunReport {
        let mut details = self.recorded;
        details.consolidate();
        let mut deleted: BTreeMap<_, _> =
            plan.named.keys().chain(&self.tenants_seen).map(|tenant| (tenant, 0)).collect();
        for result in &details.results {
            *deleted.entry(&result.tenant).or_default() += result.deleted;
        }
        let outcome = |(tenant, deleted): (&TenantId, u64)| TenantOutcome {
            tenant: tenant.clone(),
            policy: plan.origin(tenant),
            deleted,
        };
        let tenants = deleted.into_iter().map(outcome).collect();
        let (status, error) = (details.status(), details.failures.first().cloned());
        RunReport {
            summary: RunSummary { status, error, deleted: self.deleted, exact: self.exact, ..summary },
            details,
            tenants,
        }
    }
}
