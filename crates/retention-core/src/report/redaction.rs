//! What a caller confined to one tenant may see of a report.

use crate::{Caller, Failure, Party, Preview, RunReport, RunStatus, Verification};

impl RunReport {
    /// The run as it went for the caller's tenant alone: another tenant's failure or backlog does not show.
    pub(crate) fn seen_by(self, caller: &Caller) -> Self {
        let Some(tenant) = &caller.tenant else { return self };
        let Self { mut summary, mut details, .. } = self;
        let explained = !details.failures.is_empty();
        // The cap is reported for a table. Where that table's backlog was counted, it is only the failure of those in it.
        let capped_others = |failure: &Failure| {
            let mut backlog =
                details.backlog.iter().filter(|backlog| failure.table.as_ref() == Some(&backlog.table)).peekable();
            failure.code == Failure::LIMIT_REACHED
                && backlog.peek().is_some()
                && backlog.all(|backlog| backlog.tenant != *tenant)
        };
        details.failures.retain(|failure| !capped_others(failure));
        details.results.retain(|result| result.tenant == *tenant);
        details.backlog.retain(|backlog| backlog.tenant == *tenant);
        details.failures = Failure::seen_by(details.failures, caller);
        (details.holds, details.notes) = (Vec::new(), Vec::new());
        if matches!(summary.status, RunStatus::Failed | RunStatus::Incomplete) && explained {
            summary.status = details.status();
        }
        // A total can be ahead of the details, as after a crash, and is one tenant's only if the run is.
        if summary.only_tenants.as_ref().is_none_or(|tenants| tenants.len() > 1) {
            summary.deleted = details.deleted();
        }
        summary.error = details.failures.first().cloned();
        summary.only_tenants = Some(vec![tenant.clone()]);
        if caller.party == Party::Tenant {
            summary.verification = summary.verification.map(Verification::without_platform_holds);
        }
        Self { summary, details, tenants: Vec::new() }
    }
}

impl Preview {
    pub(crate) fn seen_by(mut self, caller: &Caller) -> Self {
        if caller.party == Party::Tenant {
            for scope in &mut self.scopes {
                scope.held -= scope.held_by_platform.take().unwrap_or(0);
            }
            self.notes.clear();
        }
        // Unlike a run's, these are in no ledger, and the caller may not be told.
        self.failures
            .iter()
            .filter(|_| caller.tenant.is_some())
            .for_each(|failure| tracing::warn!(%failure, "a preview is incomplete"));
        self.failures = Failure::seen_by(self.failures, caller);
        self
    }
}

impl Verification {
    pub(crate) fn without_platform_holds(self) -> Self {
        Self {
            left_held: self.left_held - self.left_held_by_platform.unwrap_or(0),
            left_held_by_platform: None,
            ..self
        }
    }
}

impl Failure {
    /// A caller confined to one tenant learns the cause of its own failures, and no driver's text.
    pub(crate) fn seen_by(failures: Vec<Self>, caller: &Caller) -> Vec<Self> {
        if caller.tenant.is_none() {
            return failures;
        }
        let own =
            failures.into_iter().filter(|failure| failure.tenant.as_ref().is_none_or(|tenant| caller.reaches(tenant)));
        own.map(|failure| {
            let message = format!("{}; the platform's operators have the details", failure.code.replace('_', " "));
            Self { message, ..failure }
        })
        .collect()
    }
}
