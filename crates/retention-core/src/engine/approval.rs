//! The built-in approval port, which debits and settles the tickets that people have approved.

use std::sync::Arc;

use async_trait::async_trait;

use super::Retention;
use crate::{
    Caller, Error, Result, RunStatus, RunSummary, Ticket, TicketStatus,
    ledger::Event,
    policy::is_lengthened,
    ports::{Approval, ApprovalError, ISensitiveOperationApprovalPort, SensitiveOperation, StoreError, StoreResult},
    state::View,
    time::rfc3339,
    words::counted,
};

pub(super) enum Approvals {
    BuiltIn,
    External(Arc<dyn ISensitiveOperationApprovalPort>),
    NotRequired,
}

struct BuiltIn(Retention);

impl Retention {
    pub(crate) fn approval(&self) -> Option<Arc<dyn ISensitiveOperationApprovalPort>> {
        match &self.approvals {
            Approvals::BuiltIn => Some(Arc::new(BuiltIn(self.clone()))),
            Approvals::External(port) => Some(port.clone()),
            Approvals::NotRequired => None,
        }
    }

    /// Refuses a built-in ticket that cannot be confirmed, before its prune takes the lease from everyone and counts rows.
    pub(super) async fn screen_ticket(&self, view: &View, caller: &Caller, id: &str) -> Result<()> {
        if !matches!(self.approvals, Approvals::BuiltIn) {
            return Ok(());
        }
        match self.find_ticket(view, caller, id).await {
            // Whether its prune is alive shows at the lease.
            Ok(ticket) if ticket.status == TicketStatus::Executing => Ok(()),
            Ok(ticket) => Ok(must_be_approved(&ticket)?),
            Err(Error::NotFound { .. }) => Err(ApprovalError::Unknown.into()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn must_use_built_in_approval(&self) -> Result<()> {
        let elsewhere = || {
            Error::WrongState(
                "this installation does not use the built-in tickets; ask its own approval service".to_owned(),
            )
        };
        matches!(self.approvals, Approvals::BuiltIn).then_some(()).ok_or_else(elsewhere)
    }
}

fn must_be_approved(ticket: &Ticket) -> Result<(), ApprovalError> {
    match ticket.status {
        TicketStatus::Approved => Ok(()),
        TicketStatus::Requested | TicketStatus::Rejected => Err(ApprovalError::NotApproved),
        TicketStatus::Expired => Err(ApprovalError::Expired),
        TicketStatus::Executing | TicketStatus::Finished | TicketStatus::Verified => Err(ApprovalError::UsedUp),
    }
}

impl BuiltIn {
    async fn ticket(&self, view: &View, operation: &SensitiveOperation) -> Result<Ticket> {
        self.0
            .find_ticket(view, &Caller::staff(operation.actor.clone(), operation.tenant.clone()), &operation.ticket)
            .await
    }

    async fn mismatch(&self, view: &View, ticket: &Ticket, operation: &SensitiveOperation) -> Result<Option<String>> {
        let periods = self.0.terms_of(view, &ticket.tenant).await?.periods;
        let lengthened =
            ticket.checks.iter().find(|check| is_lengthened(check.retention_days, periods.days(check.scope)));
        Ok(Some(match lengthened {
            Some(check) => format!("the period of {} was lengthened since the request", check.scope),
            None if ticket.scopes != operation.scopes => format!("it is for the scopes {:?}", ticket.scopes),
            None if ticket.cutoff != operation.cutoff => format!("it is for rows before {}", rfc3339(ticket.cutoff)),
            None if operation.rows > ticket.allowance => {
                format!("it allows {}, and {} would go now", counted(ticket.allowance, "row"), operation.rows)
            }
            None => return Ok(None),
        }))
    }
}

#[async_trait]
impl ISensitiveOperationApprovalPort for BuiltIn {
    /// The debit is a ledger entry, so of two racing prunes only one gets the allowance.
    async fn confirm(&self, operation: &SensitiveOperation) -> Result<Approval, ApprovalError> {
        let debited = self.0.journal.commit(&operation.actor, |view| async move {
            let mut ticket = self.ticket(&view, operation).await?;
            must_be_approved(&ticket)?;
            if let Some(mismatch) = self.mismatch(&view, &ticket, operation).await? {
                return Err(ApprovalError::Mismatch(mismatch).into());
            }
            (ticket.status, ticket.allowance) = (TicketStatus::Executing, 0);
            let approval = Approval {
                requester: Some(ticket.requested.actor.clone()),
                approver: ticket.approved.clone().map(|act| act.actor),
            };
            Ok((Event::TicketChanged(Box::new(ticket)), approval))
        });
        debited.await.map(|(approval, _)| approval).map_err(|error| match error {
            Error::Approval(refusal) => refusal,
            Error::NotFound { .. } => ApprovalError::Unknown,
            other => ApprovalError::Unavailable(other.to_string()),
        })
    }

    /// Unspent allowance returns only to a prune that stopped short and knows exactly what it deleted.
    async fn settle(&self, operation: &SensitiveOperation, outcome: Option<RunSummary>) -> StoreResult<()> {
        let outcome = &outcome;
        let settled = self.0.journal.commit(&operation.actor, |view| async move {
            let mut ticket = self.ticket(&view, operation).await?;
            if let Some(run) = outcome {
                ticket.runs.push(run.id.clone());
                ticket.deleted += run.deleted;
                ticket.verification.clone_from(&run.verification);
            }
            (ticket.status, ticket.allowance) = match outcome {
                Some(run) if run.status == RunStatus::Succeeded || !run.exact => (TicketStatus::Finished, 0),
                _ => (TicketStatus::Approved, ticket.preview.expired.saturating_sub(ticket.deleted)),
            };
            Ok((Event::TicketChanged(Box::new(ticket)), ()))
        });
        settled.await.map(drop).map_err(StoreError::unavailable)
    }
}
