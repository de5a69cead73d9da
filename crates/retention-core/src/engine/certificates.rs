use super::Retention;
use crate::{
    Caller, Error, Party, Result, RunStatus, Scope, TenantId, Ticket,
    ledger::{Certificate, CertificateBody, Citation, Event, FORMAT},
    state::Key,
};

const ATTESTS: &str =
    "Logical deletion from the named tables. It does not attest erasure from disks, replicas, backups or archives.";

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
            _ => return Err(Error::StateDamaged(format!("{} does not match the ledger", run.id))),
        };

        let confined = Caller { tenant: Some(tenant.clone()), ..caller.clone() };
        let (report, mut entries) = self.report(&confined, run).await?;
        let run = &report.summary;
        let mut holds = self.all_holds(&view).await?;
        holds.retain(|hold| {
            let in_force = hold.placed.entry < outcome_entry
                && hold.released.as_ref().is_none_or(|release| release.entry > run.intent_entry);
            in_force && hold.binds(&tenant) && (caller.party == Party::Platform || hold.party == Party::Tenant)
        });
        let ticket = match &run.prune {
            Some(prune) => {
                view.find::<Ticket>(Key::TICKETS, &prune.ticket).await?.filter(|ticket| ticket.runs.contains(&run.id))
            }
            None => None,
        };
        let steps = ticket
            .iter()
            .flat_map(|ticket| [Some(&ticket.requested), ticket.approved.as_ref(), ticket.verified.as_ref()])
            .flatten();
        let cited = steps
            .map(|act| (act.entry, "ticketChanged"))
            .chain(holds.iter().map(|hold| (hold.placed.entry, "holdPlaced")));
        for (seq, event) in cited.collect::<Vec<_>>() {
            entries.push(Citation { seq, hash: self.journal.entry(seq).await?.1.hash, event: event.to_owned() });
        }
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
}
