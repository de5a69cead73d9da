use super::Retention;
use crate::{
    Caller, Error, Hold, Party, Result, RunReport, RunStatus, RunSummary, Scope, TenantId, Ticket,
    ledger::{Certificate, CertificateBody, Citation, Event, FORMAT},
    state::{Key, View},
};

const ATTESTS: &str =
    "Logical deletion from the named tables. It does not attest erasure from disks, replicas, backups or archives.";

fn differs(id: &str) -> Error {
    Error::StateDamaged(format!("{id} does not match the ledger"))
}

impl Retention {
    /// A signed summary of one run or prune for one tenant. It reveals nothing of other tenants.
    ///
    /// `tenant` may be left out where the caller or the run has only one. The platform's holds appear only if the
    /// caller is the platform.
    pub async fn certificate(&self, caller: &Caller, id: &str, tenant: Option<&TenantId>) -> Result<Certificate> {
        let view = self.journal.view().await?;
        let key = view.signing_key()?;
        let run = self.find_run(&view, caller, id).await?;
        let only = run.only_tenants.as_deref().filter(|tenants| tenants.len() == 1).map(|tenants| &tenants[0]);
        let tenant = tenant.or(caller.tenant.as_ref()).or(only).cloned();
        let tenant = tenant.ok_or_else(|| {
            Error::invalid("tenant", format!("{} covered many tenants; name one with `--tenant`", run.id))
        })?;
        caller.must_reach(&tenant)?;
        if !run.covers(&tenant) {
            return Err(Error::invalid("tenant", format!("{} did not cover this tenant", run.id)));
        }
        let Some(outcome_entry) = run.outcome_entry.filter(|_| run.status != RunStatus::Running) else {
            return Err(Error::WrongState(format!("{} has no outcome yet", run.id)));
        };
        // What is signed comes from verified entries, and not from the index.
        self.journal.verify_span(run.intent_entry, outcome_entry, key.public_key()).await?;
        let run = match self.journal.entry(outcome_entry).await?.0.event {
            Event::Outcome { run: recorded, .. } if *recorded == run => run,
            _ => return Err(differs(&run.id)),
        };

        let confined = Caller { tenant: Some(tenant.clone()), ..caller.clone() };
        let (details, mut entries) = self.details(&run, Some(&tenant)).await?;
        let holds = self.holds_during(&view, &confined, &run, &mut entries).await?;
        let ticket = self.ticket_behind(&view, &run, &mut entries).await?;
        let report = RunReport { summary: run, details, tenants: Vec::new() }.seen_by(&confined);
        let run = &report.summary;
        entries.sort_by_key(|citation| citation.seq);

        let lost_rows = |scope: &Scope| report.details.results.iter().any(|result| result.scope == *scope);
        let scopes = run
            .prune
            .as_ref()
            .map_or_else(|| Scope::ALL.into_iter().filter(lost_rows).collect(), |prune| prune.scopes.clone());
        let (justification, verified) =
            ticket.map_or((None, None), |ticket| (Some(ticket.justification), ticket.verified));
        let (issued_at, public_key, attests) = (self.journal.clock.now(), key.public_key(), ATTESTS.to_owned());
        let body = CertificateBody {
            format: FORMAT,
            attests,
            issued_at,
            public_key,
            tenant,
            scopes,
            run: report,
            justification,
            verified,
            holds,
            entries,
        };
        Ok(Certificate::sign(&body, key))
    }

    async fn holds_during(
        &self,
        view: &View,
        caller: &Caller,
        run: &RunSummary,
        cited: &mut Vec<Citation>,
    ) -> Result<Vec<Hold>> {
        let mut holds = self.all_holds(view).await?;
        holds.retain(|hold| {
            let in_force = Some(hold.placed.entry) < run.outcome_entry
                && hold.released.as_ref().is_none_or(|release| release.entry > run.intent_entry);
            let shown = caller.party == Party::Platform || hold.is_visible_to(caller);
            in_force && shown && caller.tenant.iter().any(|tenant| hold.binds(tenant))
        });
        for hold in &holds {
            let mut last = self.cite(view, hold.placed.entry, "holdPlaced", cited).await?;
            if let Some(release) = &hold.released {
                last = self.cite(view, release.entry, "holdReleased", cited).await?;
            }
            if !matches!(last, Event::HoldPlaced(recorded) | Event::HoldReleased(recorded) if recorded == *hold) {
                return Err(differs(&hold.id));
            }
        }
        Ok(holds)
    }

    /// The built-in ticket of a prune, as its last signed step has it.
    async fn ticket_behind(&self, view: &View, run: &RunSummary, cited: &mut Vec<Citation>) -> Result<Option<Ticket>> {
        let Some(prune) = &run.prune else { return Ok(None) };
        // A prune that crashed never added itself to its ticket.
        let crashed = run.status == RunStatus::Interrupted && self.must_use_built_in_approval().is_ok();
        let is_its_own = |ticket: &Ticket| ticket.runs.contains(&run.id) || (crashed && run.covers(&ticket.tenant));
        let Some(indexed) = view.find(Key::TICKETS, &prune.ticket).await?.filter(is_its_own) else { return Ok(None) };
        let mut signed = None;
        for step in
            [Some(&indexed.requested), indexed.approved.as_ref(), indexed.verified.as_ref()].into_iter().flatten()
        {
            match self.cite(view, step.entry, "ticketChanged", cited).await? {
                Event::TicketChanged(ticket) if ticket.ticket.eq_ignore_ascii_case(&prune.ticket) => {
                    signed = Some(*ticket)
                }
                _ => return Err(differs(&prune.ticket)),
            }
        }
        Ok(signed)
    }

    async fn cite(&self, view: &View, seq: u64, event: &str, cited: &mut Vec<Citation>) -> Result<Event> {
        self.journal.verify_span(seq, seq, view.public_key()?).await?;
        let (entry, checkpoint) = self.journal.entry(seq).await?;
        cited.push(Citation { seq, hash: checkpoint.hash, event: event.to_owned() });
        Ok(entry.event)
    }
}
