use chrono::{DateTime, TimeDelta, Utc};
use futures::TryStreamExt;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::Retention;
use crate::{
    Caller, Error, Result, RunDetails, RunReport, RunStatus, RunSummary, TenantId,
    ledger::{Citation, Entry, Event},
    rules::ActiveRules,
    state::{Key, Locator, View, lease},
};

/// How long after its time a run may take before it counts as overdue.
const GRACE: TimeDelta = TimeDelta::hours(6);
const SCANNED_AT_ONCE: usize = 500;

/// Which page of a list to return.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct PageRequest {
    /// The `next` of the page before.
    pub after: Option<String>,
    /// From 1 to 1,000 items; 50 if not given.
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 1000))]
    pub limit: Option<usize>,
}

/// One page of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Page<T> {
    /// The items.
    pub items: Vec<T>,
    /// The `after` of the next page, if there is one.
    pub next: Option<String>,
}

/// Whether automatic cleanup is keeping up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ScheduleStatus {
    /// Whether it is switched on.
    pub enabled: bool,
    /// The start of the last run over all tenants that succeeded.
    pub last_success: Option<DateTime<Utc>>,
    /// The next scheduled time.
    pub next_run: Option<DateTime<Utc>>,
    /// Whether a scheduled time is more than six hours past, with no success since.
    pub overdue: bool,
}

impl PageRequest {
    pub(super) fn size(&self) -> Result<usize> {
        Some(self.limit.unwrap_or(50))
            .filter(|size| (1..=1000).contains(size))
            .ok_or_else(|| Error::invalid("limit", "must be from 1 to 1,000"))
    }
}

impl<T> Page<T> {
    /// `items` holds more than a page if there is a next one.
    pub(super) fn of(mut items: Vec<T>, request: &PageRequest, id: impl Fn(&T) -> String) -> Result<Self> {
        let (size, found) = (request.size()?, items.len());
        items.truncate(size);
        Ok(Self { next: items.last().filter(|_| found > size).map(id), items })
    }

    pub(super) async fn newest(
        view: &View,
        kind: &str,
        request: &PageRequest,
        shown: impl Fn(&T) -> bool,
        id: impl Fn(&T) -> String,
    ) -> Result<Self>
    where
        T: DeserializeOwned,
    {
        let not_a_cursor = || Error::invalid("after", "must be the `next` of the page before");
        let mut after = request.after.as_ref().map(|id| Key::of_id(kind, id).ok_or_else(not_a_cursor)).transpose()?;
        let (size, mut items) = (request.size()?, Vec::new());
        let mut wanted = size + 1;
        while items.len() <= size {
            let records = view.list::<T>(kind, after.as_deref(), wanted).await?;
            let exhausted = records.len() < wanted;
            for (key, item) in records {
                after = Some(key);
                items.extend(Some(item?).filter(&shown));
            }
            if exhausted {
                break;
            }
            wanted = SCANNED_AT_ONCE;
        }
        Self::of(items, request, id)
    }
}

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

    /// Whether a run is overdue.
    pub async fn schedule_status(&self) -> Result<ScheduleStatus> {
        let (view, now) = (self.journal.view().await?, self.journal.clock.now());
        let last_success = view.get::<RunSummary>(Key::LAST_SUCCESS).await?.map(|run| run.ran_at(now));
        let since = last_success.or(view.get::<ActiveRules>(Key::RULES).await?.map(|active| active.at));
        let overdue = self.enabled
            && since.and_then(|since| self.schedule.next_after(since)).is_some_and(|due| now > due + GRACE);
        Ok(ScheduleStatus {
            enabled: self.enabled,
            last_success,
            next_run: self.schedule.next_after(now).filter(|_| self.enabled),
            overdue,
        })
    }

    pub(super) async fn find_run(&self, view: &View, caller: &Caller, id: &str) -> Result<RunSummary> {
        let run = view.find(Key::RUNS, id).await?.filter(|run| is_visible(run, caller));
        run.ok_or_else(|| Error::NotFound(format!("run {id:.64}; `retention history` shows the ids")))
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
