use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use super::Retention;
use crate::{
    Error, Result, RootCrossTenantOperation, RunControl, RunReport, RunStatus, RunSummary, TenantId,
    executor::{Order, execute},
    plan::Reach,
    telemetry,
};

impl Retention {
    /// Deletes every tenant's expired rows. `Ok` is only a report: [`RunReport::ensure_ok`] tells whether the job is done.
    ///
    /// # Errors
    /// A refusal, before anything was deleted: missing state or key, rules that are not the active ones, holds that
    /// cannot be read, or an intent that cannot be recorded.
    pub async fn run(&self, root: &RootCrossTenantOperation) -> Result<RunReport> {
        self.run_with(root, None, &RunControl::default()).await
    }

    /// Like [`run`](Self::run), for some tenants only if they are listed, and under `control`.
    pub async fn run_with(
        &self,
        root: &RootCrossTenantOperation,
        tenants: Option<Vec<TenantId>>,
        control: &RunControl,
    ) -> Result<RunReport> {
        if tenants.as_ref().is_some_and(|tenants| !(1..=1000).contains(&tenants.len())) {
            return Err(Error::invalid("tenants", "name from 1 to 1,000 tenants, or leave the list out"));
        }
        let tenants = tenants.map(|tenants| BTreeSet::from_iter(tenants).into_iter().collect());
        self.run_if_due(root, tenants, None, control).await
    }

    pub(super) async fn run_if_due(
        &self,
        root: &RootCrossTenantOperation,
        tenants: Option<Vec<TenantId>>,
        due: Option<DateTime<Utc>>,
        control: &RunControl,
    ) -> Result<RunReport> {
        let actor = root.actor.clone();
        if !self.enabled {
            return Ok(RunSummary::unstarted(RunStatus::Disabled, actor, self.journal.clock.now()).into());
        }
        let order = Order { actor, reach: Reach::Across(root.clone(), tenants), prune: None, due };
        execute(self, order, control).await.inspect_err(telemetry::refused)
    }
}
