//! Questions about all of one tenant's rows, whatever their age.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::ControlFlow,
};

use futures::TryStreamExt;

use super::{Purpose, Retention};
use crate::{
    Caller, DayCount, Error, Party, Predicate, Result, Row, Standing, TenantId, Verdict,
    plan::{Facts, Plan},
    ports::StoreError,
};

impl Retention {
    /// Whether any source has a row of this tenant.
    pub async fn has_rows(&self, caller: &Caller, tenant: &TenantId) -> Result<bool> {
        caller.must_reach(tenant)?;
        let no_holds = Facts::default();
        let walked = self.walk(&no_holds, tenant, |census, row| match census.judge(row) {
            Verdict::Known { .. } => ControlFlow::Break(()),
            _ => ControlFlow::Continue(()),
        });
        Ok(walked.await?.is_break())
    }

    /// All of a tenant's rows by scope and day, oldest first.
    pub async fn ages(&self, caller: &Caller, tenant: &TenantId) -> Result<Vec<DayCount>> {
        caller.must_reach(tenant)?;
        let mut facts = self.facts(&self.journal.view().await?, Some(tenant)).await?;
        facts.holds.retain(|hold| caller.party == Party::Platform || hold.is_visible_to(caller));
        let mut days = BTreeMap::new();
        let walked = self.walk(&facts, tenant, |census, row| {
            if let Verdict::Known { time, standing, .. } = census.judge(row) {
                let day = time.latest.date_naive();
                for scope in census.table().matching(row.matched).map(|source| source.scope).collect::<BTreeSet<_>>() {
                    let count = days.entry((scope, day)).or_insert(DayCount { scope, day, rows: 0, held: 0 });
                    count.rows += 1;
                    count.held += u64::from(matches!(standing, Standing::Held(_)));
                }
            }
            ControlFlow::Continue(())
        });
        walked.await.map(|_| days.into_values().collect())
    }

    /// Shows `visit` a superset of the tenant's rows. A table that cannot be opened is an error, unless `visit` has found
    /// what it wanted in another.
    async fn walk(
        &self,
        facts: &Facts,
        tenant: &TenantId,
        mut visit: impl FnMut(&Predicate, &Row) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let (census, failed) = (Plan::census(&self.rules, facts, tenant), Error::of("the audit store"));
        let opened = self.open(&census, Purpose::Read, &self.now().await.1).await;
        for job in &opened.jobs {
            let predicate = census.on(&job.table);
            for part in &job.parts {
                let mut pages = part.query.clone().find(predicate.clone());
                while let Some(rows) = pages.try_next().await.map_err(&failed)? {
                    if rows.iter().try_for_each(|row| visit(&predicate, row)).is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
        }
        match opened.failures.first() {
            Some(failure) => Err(failed(StoreError::unavailable(failure))),
            None => Ok(ControlFlow::Continue(())),
        }
    }
}
