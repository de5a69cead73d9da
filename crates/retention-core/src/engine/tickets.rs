//! The steps of the built-in approval that people take: request, approve, reject, verify.

use std::time::Duration;

use super::{Page, PageRequest, Purpose, Retention};
use crate::{
    Act, Caller, Error, Justification, PruneRequest, Result, ScopeCheck, Ticket, TicketStatus,
    error::statement,
    ledger::Event,
    plan::{Reach, days_before},
    ports::StoreError,
    state::{Key, View},
};

const DEFAULT_WINDOW: Duration = Duration::from_secs(24 * 3600);
const LONGEST_WINDOW: Duration = Duration::from_secs(30 * 24 * 3600);

impl Retention {
    /// Freezes a prune as a ticket, with its preview and its checks against periods, floors and holds.
    ///
    /// # Errors
    /// The refusals of [`prune`](Self::prune) that do not concern a ticket, and any table that cannot be counted.
    pub async fn request_ticket(&self, caller: &Caller, request: &PruneRequest, why: Justification) -> Result<Ticket> {
        self.must_use_built_in_approval()?;
        let optional = |field, text: Option<String>| text.map(|text| statement(field, &text)).transpose();
        let Justification { purpose, incident, backup } = why;
        let justification = Justification {
            purpose: statement("purpose", &purpose)?,
            incident: optional("incident", incident)?,
            backup: optional("backup", backup)?,
        };
        let view = self.journal.view().await?;
        self.active_rules(&view).await.map_err(|error| error.seen_by(caller))?;
        let (covers, terms) = self.resolve_prune(&view, caller, request).await?;
        let standpoint = self
            .stand(&view, Reach::Tenant(request.tenant.clone()), Some(covers.clone()), Purpose::Read, |_| ())
            .await?;
        let plan = standpoint.plan.clone();
        let preview = standpoint.preview(false).await;
        preview.ensure_ok().map_err(StoreError::unavailable).map_err(Error::of("the preview"))?;
        let check = |&scope| {
            let retention_days = terms.periods.days(scope);
            let undercut = retention_days == 0 || covers.cutoff > days_before(plan.now, retention_days);
            ScopeCheck { scope, retention_days, undercut, floor_days: terms.floors.floor(scope) }
        };
        // A hold that `007` placed binds `7` too, but is not that tenant's to see.
        let member = Caller::tenant(caller.actor.clone(), request.tenant.clone());
        let holds = |own: bool| {
            plan.holds.iter().filter(|hold| hold.is_visible_to(&member) == own).map(|hold| hold.id.clone()).collect()
        };
        let requested = self.journal.commit(&caller.actor, |view| {
            let ticket = Ticket {
                ticket: Key::id(Key::TICKETS, view.next_number()),
                status: TicketStatus::Requested,
                tenant: request.tenant.clone(),
                scopes: covers.scopes.clone(),
                cutoff: covers.cutoff,
                justification: justification.clone(),
                preview: preview.clone(),
                checks: covers.scopes.iter().map(check).collect(),
                holds: holds(true),
                platform_holds: holds(false),
                allowance: preview.expired,
                requested: self.act(&view, caller, None),
                approved: None,
                valid_until: None,
                rejected: None,
                runs: Vec::new(),
                deleted: 0,
                verification: None,
                verified: None,
            };
            async { Ok((Event::TicketChanged(Box::new(ticket.clone())), ticket)) }
        });
        Ok(requested.await?.0.seen_by(caller))
    }

    /// Approves a ticket for a time window: a day unless given, and at most 30.
    ///
    /// # Errors
    /// [`Error::SelfApproval`] for its requester.
    pub async fn approve_ticket(&self, caller: &Caller, id: &str, valid_for: Option<Duration>) -> Result<Ticket> {
        let window = valid_for.unwrap_or(DEFAULT_WINDOW);
        if window.is_zero() || window > LONGEST_WINDOW {
            return Err(Error::invalid("validFor", "must be positive and at most 30 days"));
        }
        self.advance(caller, id, None, &[TicketStatus::Requested], TicketStatus::Approved, |ticket, act| {
            if ticket.requested.actor.is(&act.actor) {
                return Err(Error::SelfApproval);
            }
            (ticket.valid_until, ticket.approved) = (Some(act.at + window), Some(act));
            Ok(())
        })
        .await
    }

    /// Turns a ticket down, or withdraws its approval, so long as no prune is running on it.
    pub async fn reject_ticket(&self, caller: &Caller, id: &str, reason: Option<&str>) -> Result<Ticket> {
        self.advance(
            caller,
            id,
            reason,
            &[TicketStatus::Requested, TicketStatus::Approved],
            TicketStatus::Rejected,
            |ticket, act| {
                ticket.rejected = Some(act);
                Ok(())
            },
        )
        .await
    }

    /// Records that the caller has checked the result of a finished prune.
    pub async fn verify_ticket(&self, caller: &Caller, id: &str, remark: Option<&str>) -> Result<Ticket> {
        self.advance(caller, id, remark, &[TicketStatus::Finished], TicketStatus::Verified, |ticket, act| {
            ticket.verified = Some(act);
            Ok(())
        })
        .await
    }

    /// One ticket, with its frozen plan.
    pub async fn ticket(&self, caller: &Caller, id: &str) -> Result<Ticket> {
        Ok(self.find_ticket(&self.journal.view().await?, caller, id).await?.seen_by(caller))
    }

    /// The tickets within the caller's reach, newest first.
    pub async fn tickets(&self, caller: &Caller, page: &PageRequest) -> Result<Page<Ticket>> {
        let (view, now) = (self.journal.view().await?, self.journal.clock.now());
        let page = Page::newest(
            &view,
            Key::TICKETS,
            page,
            |ticket: &Ticket| caller.reaches(&ticket.tenant),
            |ticket| ticket.ticket.clone(),
        );
        let Page { items, next } = page.await?;
        Ok(Page { items: items.into_iter().map(|ticket| ticket.at(now).seen_by(caller)).collect(), next })
    }

    pub(super) async fn find_ticket(&self, view: &View, caller: &Caller, id: &str) -> Result<Ticket> {
        let ticket = view.find::<Ticket>(Key::TICKETS, id).await?.filter(|ticket| caller.reaches(&ticket.tenant));
        let ticket =
            ticket.ok_or_else(|| Error::NotFound { kind: "ticket", id: id.to_owned(), listed_by: "ticket list" })?;
        Ok(ticket.at(self.journal.clock.now()))
    }

    async fn advance(
        &self,
        caller: &Caller,
        id: &str,
        reason: Option<&str>,
        from: &[TicketStatus],
        to: TicketStatus,
        sign: impl Fn(&mut Ticket, Act) -> Result<()>,
    ) -> Result<Ticket> {
        let (reason, sign) = (&reason.map(|reason| statement("reason", reason)).transpose()?, &sign);
        let advanced = self.journal.commit(&caller.actor, |view| async move {
            let mut ticket = self.find_ticket(&view, caller, id).await?;
            if !from.contains(&ticket.status) {
                return Err(Error::WrongState(
                    format!("{} is {:?}, so it cannot be {to:?}", ticket.ticket, ticket.status).to_lowercase(),
                ));
            }
            sign(&mut ticket, self.act(&view, caller, reason.clone()))?;
            ticket.status = to;
            Ok((Event::TicketChanged(Box::new(ticket.clone())), ticket))
        });
        Ok(advanced.await?.0.seen_by(caller))
    }
}
