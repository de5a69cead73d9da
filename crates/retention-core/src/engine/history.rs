use futures::TryStreamExt;

use super::{Page, PageRequest, Retention};
use crate::{
    Caller, Error, Result, RunDetails, RunReport, RunStatus, RunSummary, TenantId,
    ledger::{Citation, Entry, Event},
    state::{Key, Locator, View, lease},
};

impl Retention {
    /// Runs and prunes, newest first. A caller confined to a tenant sees each as it went for that tenant.
    pub async fn history(&self, caller: &Caller, page: &PageRequest) -> Result<Page<RunSummary>> {
        let view = self.journal.view().await?;
        let mut page =
            Page::newest(&view, Key::RUNS, page, |run| is_visible(run, caller), |run| run.id.clone()).await?;
        for run in page.items.iter_mut().filter(|run| caller.tenant.is_some() || run.status == RunStatus::Running) {
            *run = self.report(&view, caller, run.clone()).await?.summary;
        }
        Ok(page)
    }

    /// One run or prune in full.
    pub async fn run_report(&self, caller: &Caller, id: &str) -> Result<RunReport> {
        let view = self.journal.view().await?;
        self.report(&view, caller, self.find_run(&view, caller, id).await?).await
    }

    pub(super) async fn find_run(&self, view: &View, caller: &Caller, id: &str) -> Result<RunSummary> {
        let run = view.find(Key::RUNS, id).await?.filter(|run| is_visible(run, caller));
        run.ok_or_else(|| Error::NotFound { kind: "run", id: id.to_owned(), listed_by: "history" })
    }

    async fn report(&self, view: &View, caller: &Caller, mut summary: RunSummary) -> Result<RunReport> {
        let details = match &caller.tenant {
            Some(tenant) => self.details_concerning(view, &summary, tenant).await?,
            None => self.details(&summary, None).await?.0,
        };
        if summary.status == RunStatus::Running {
            summary.deleted = lease::progress(&self.journal, &summary.id).await?.max(details.deleted());
            summary.exact = false;
        }
        Ok(RunReport { summary, details, tenants: Vec::new() }.seen_by(caller))
    }

    async fn details_concerning(&self, view: &View, run: &RunSummary, tenant: &TenantId) -> Result<RunDetails> {
        let mut all = RunDetails::default();
        for (_, locator) in view.list::<Locator>(&Key::details_of(&run.id), None, usize::MAX).await? {
            if let Some(locator) = Some(locator?).filter(|locator| locator.concerns(tenant))
                && let Event::Details { details, .. } = self.journal.entry(locator.entry).await?.0.event
            {
                all.append(details);
            }
        }
        all.consolidate();
        Ok(all)
    }

    /// Gathers a run's details from the ledger, and cites its intent, its outcome and the entries with `tenant`'s results.
    pub(crate) async fn details(
        &self,
        run: &RunSummary,
        tenant: Option<&TenantId>,
    ) -> Result<(RunDetails, Vec<Citation>)> {
        let (mut all, mut citations) = (RunDetails::default(), Vec::new());
        let mut lines = self.journal.lines(run.intent_entry, run.outcome_entry);
        let mention = tenant.map(|tenant| format!(r#""tenant":{}"#, serde_json::json!(tenant)));
        while let Some(line) = lines.try_next().await? {
            // Most entries of a large run hold nothing but other tenants' results.
            let only_others =
                |mention: &String| line.contains(r#""failures":[],"backlog":[]"#) && !line.contains(mention);
            if mention.as_ref().is_some_and(only_others) {
                continue;
            }
            let (entry, checkpoint) = Entry::parse(&line)
                .map_err(|error| Error::StateDamaged(format!("an entry of {} cannot be read ({error})", run.id)))?;
            let event = match entry.event {
                Event::Intent { run: its, .. } if its.id == run.id => "intent",
                Event::Outcome { run: its, .. } if its.id == run.id => "outcome",
                Event::Details { run: its, details } if its == run.id => {
                    let has_results =
                        details.results.iter().any(|result| tenant.is_none_or(|tenant| result.tenant == *tenant));
                    all.append(details);
                    if has_results { "details" } else { continue }
                }
                _ => continue,
            };
            citations.push(Citation { seq: checkpoint.seq, hash: checkpoint.hash, event: event.to_owned() });
        }
        all.consolidate();
        Ok((all, citations))
    }
}

fn is_visible(run: &RunSummary, caller: &Caller) -> bool {
    caller.tenant.as_ref().is_none_or(|tenant| run.covers(tenant))
}
