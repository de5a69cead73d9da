use std::collections::BTreeMap;

use super::{Purpose, Retention, Standpoint};
use crate::{
    Caller, CommunicationPeriods, PolicyChange, Preview, Result, RootCrossTenantOperation, Scope, ScopePreview, Survey,
    TenantId, TenantPreview,
    plan::{Facts, Plan, Reach, Terms},
    policy::{Field, SavedPolicy},
    survey::Tally,
};

impl Retention {
    /// What a run would delete for one tenant: under its present policy, or under `proposed`, which is validated as saving
    /// would validate it. It changes nothing and needs only read rights.
    pub async fn preview(
        &self,
        caller: &Caller,
        tenant: &TenantId,
        proposed: Option<&PolicyChange>,
    ) -> Result<Preview> {
        caller.must_reach(tenant)?;
        let view = self.journal.view().await?;
        let proposed = match proposed {
            Some(change) => Some(change.validate(tenant, self.stored_policy(&view, caller, tenant).await?.1)?),
            None => None,
        };
        let suppose = |facts: &mut Facts| {
            facts.policies.extend(proposed.map(|periods| (tenant.clone(), Ok(SavedPolicy { version: 0, periods }))))
        };
        let standpoint = self.stand(&view, Reach::Tenant(tenant.clone()), None, Purpose::Read, suppose).await?;
        Ok(standpoint.preview(false).await.seen_by(caller))
    }

    /// What a run would delete for all tenants. With `by_tenant` it reads every row, to list every tenant.
    pub async fn preview_all(&self, root: &RootCrossTenantOperation, by_tenant: bool) -> Result<Preview> {
        let view = self.journal.view().await?;
        Ok(self
            .stand(&view, Reach::Across(root.clone(), None), None, Purpose::Read, |_| ())
            .await?
            .preview(by_tenant)
            .await)
    }
}

impl Standpoint {
    pub(crate) async fn preview(self, by_tenant: bool) -> Preview {
        let Self { plan, opened } = self;
        let (mut failures, mut notes) =
            ([plan.failures(), opened.failures].concat(), [plan.notes(), opened.notes].concat());
        let tenant = plan.reach.only().cloned();
        let terms = tenant.as_ref().and_then(|tenant| plan.terms(tenant)).unwrap_or(&plan.defaults);
        let mut scopes = Scope::ALL.map(|scope| ScopePreview::empty(scope, terms, &plan));
        let mut everything = Survey::default();
        for job in &opened.jobs {
            let surveys = job.survey(&plan, by_tenant).await.unwrap_or_else(|failure| {
                failures.push(failure);
                Vec::new()
            });
            let mut whole = Survey::default();
            for (part, survey) in job.parts.iter().zip(surveys) {
                let row_bytes = if survey.total().expired == 0 { Ok(0) } else { part.query.row_bytes().await };
                let row_bytes = row_bytes.map_err(|error| failures.push(job.failure(error))).unwrap_or(0);
                let label = job.table.label(&part.name);
                survey
                    .tallies
                    .iter()
                    .for_each(|((_, scope), tally)| scopes[*scope as usize].add(tally, &label, row_bytes));
                whole.merge(&survey);
            }
            notes.extend(whole.stayed().notes(&job.label));
            everything.merge(&whole);
        }
        let tenants = by_tenant.then(|| {
            let row = |tenant: &TenantId| TenantPreview {
                tenant: tenant.clone(),
                policy: plan.origin(tenant),
                expired: 0,
                held: 0,
            };
            let mut tenants: BTreeMap<_, _> = plan.named.keys().map(|tenant| (tenant, row(tenant))).collect();
            for ((tenant, _), tally) in &everything.tallies {
                let row = tenants.entry(tenant).or_insert_with(|| row(tenant));
                row.expired += tally.expired + tally.children;
                row.held += tally.held;
            }
            tenants.into_values().collect()
        });
        let expired = scopes.iter().map(|scope| scope.expired).sum();
        Preview { snapshot_at: plan.now, tenant, expired, scopes: scopes.into(), tenants, notes, failures }
    }
}

impl ScopePreview {
    fn empty(scope: Scope, terms: &Terms, plan: &Plan) -> Self {
        let periods = terms.periods;
        let longer = if periods.days(Scope::Communication) == periods.cap_consumer {
            Field::CapConsumer
        } else {
            Field::BackgroundJob
        };
        Self {
            scope,
            retention_days: periods.days(scope),
            cutoff: terms.cutoff(scope).filter(|_| plan.deletes_as(scope)),
            expired: 0,
            held: 0,
            held_by_platform: Some(0),
            referenced: 0,
            oldest: None,
            newest: None,
            tables: Vec::new(),
            estimated_bytes: 0,
            communication: (scope == Scope::Communication).then(|| CommunicationPeriods {
                cap_consumer_retention_days: periods.cap_consumer,
                background_job_retention_days: periods.background_job,
                longer: longer.json_name().to_owned(),
            }),
        }
    }

    fn add(&mut self, tally: &Tally, table: &str, row_bytes: u64) {
        self.expired += tally.expired + tally.children;
        self.held += tally.held;
        *self.held_by_platform.get_or_insert(0) += tally.held_by_platform;
        self.referenced += tally.referenced;
        self.oldest = crate::survey::earliest(self.oldest, tally.oldest);
        self.newest = self.newest.max(tally.newest);
        self.estimated_bytes += tally.expired * row_bytes;
        if tally.expired > 0 && self.tables.last().is_none_or(|last| last != table) {
            self.tables.push(table.to_owned());
        }
    }
}
