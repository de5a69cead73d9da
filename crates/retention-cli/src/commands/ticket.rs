use std::time::Duration;

use clap::Subcommand;
use retention_core::{
    Justification, Ticket, TicketStatus,
    time::{parse_duration, rfc3339},
};

use super::{
    paging::{self, Paging},
    preview, run,
};
use crate::{
    Result,
    args::Extent,
    installation::Installation,
    output::Output,
    problem::Exit,
    text::{Text, act, brief, count, counted, joined, moment, period, quoted, word},
};

#[derive(Subcommand)]
pub(crate) enum TicketCommand {
    /// Freeze a prune, with its preview, for someone else to approve
    Request {
        #[command(flatten)]
        extent: Extent,
        /// Why the rows must go
        #[arg(long, value_name = "P")]
        purpose: String,
        /// The incident or case that it belongs to
        #[arg(long, value_name = "TEXT")]
        incident: Option<String>,
        /// A note on the backup that was confirmed
        #[arg(long, value_name = "TEXT")]
        backup: Option<String>,
    },
    /// Show a ticket and its frozen plan
    Show {
        /// The ticket's id
        ticket: String,
    },
    /// Approve someone else's ticket
    Approve {
        /// The ticket's id
        ticket: String,
        /// How long the approval lasts, such as 4h; at most 30d [default: 24h]
        #[arg(long, value_name = "T", value_parser = parse_duration)]
        valid_for: Option<Duration>,
    },
    /// Turn a ticket down, or withdraw its approval
    Reject {
        /// The ticket's id
        ticket: String,
        /// Why; kept in the ledger
        #[arg(long, value_name = "R")]
        reason: Option<String>,
    },
    /// Sign off the result of a finished prune
    Verify {
        /// The ticket's id
        ticket: String,
        /// A remark; kept in the ledger
        #[arg(long, value_name = "TEXT")]
        remark: Option<String>,
    },
    /// List the tickets, newest first
    List(Paging),
}

impl TicketCommand {
    pub(super) async fn perform(
        self,
        Installation { engine, root, .. }: &Installation,
        output: Output,
    ) -> Result<Exit> {
        let ticket = match self {
            Self::Request { extent, purpose, incident, backup } => {
                engine.request_ticket(root, &extent.into(), Justification { purpose, incident, backup }).await
            }
            Self::Show { ticket } => engine.ticket(root, &ticket).await,
            Self::Approve { ticket, valid_for } => engine.approve_ticket(root, &ticket, valid_for).await,
            Self::Reject { ticket, reason } => engine.reject_ticket(root, &ticket, reason.as_deref()).await,
            Self::Verify { ticket, remark } => engine.verify_ticket(root, &ticket, remark.as_deref()).await,
            Self::List(paging) => {
                let page = paging.collect(output, async |page| engine.tickets(root, page).await).await?;
                return output.reply(&page, |text, page| {
                    let headings = ["Ticket", "Status", "Tenant", "Before", ">Rows", "Requested by", "Purpose"];
                    paging::describe(text, page, "There are no tickets.", headings, row);
                });
            }
        };
        output.reply(&ticket?, describe)
    }
}

fn row(ticket: &Ticket) -> [String; 7] {
    [
        ticket.ticket.clone(),
        word(ticket.status),
        ticket.tenant.to_string(),
        rfc3339(ticket.cutoff),
        count(ticket.preview.expired),
        ticket.requested.actor.to_string(),
        brief(&ticket.justification.purpose),
    ]
}

fn describe(text: &mut Text, ticket: &Ticket) {
    let holds = joined(ticket.holds.iter().chain(&ticket.platform_holds));
    let has_run = !ticket.runs.is_empty();
    text.facts([
        ("Tenant", Some(ticket.tenant.to_string())),
        ("Rows before", Some(rfc3339(ticket.cutoff))),
        ("Purpose", Some(ticket.justification.purpose.clone())),
        ("Incident", ticket.justification.incident.clone()),
        ("Backup", Some(ticket.justification.backup.clone().unwrap_or_else(|| "none confirmed".to_owned()))),
        ("Holds", Some(if holds.is_empty() { "none".to_owned() } else { holds })),
        ("Requested", Some(act(&ticket.requested))),
        ("Approved", ticket.approved.as_ref().map(act)),
        ("Valid until", ticket.valid_until.map(moment)),
        ("Rejected", ticket.rejected.as_ref().map(act)),
        ("Pruned", has_run.then(|| format!("{} by {}", counted(ticket.deleted, "row"), joined(&ticket.runs)))),
        ("Verified", ticket.verified.as_ref().map(act)),
    ]);
    text.table(
        ["Scope", ">Period", ">Floor", "Deletes rows that the period would keep"],
        ticket.checks.iter().map(|check| {
            let undercut = if check.undercut { "yes" } else { "no" }.to_owned();
            [check.scope.to_string(), period(check.retention_days), counted(check.floor_days.into(), "day"), undercut]
        }),
    );
    match &ticket.verification {
        Some(verification) => run::describe_verification(text, verification),
        None => {
            let mut frozen = ticket.preview.clone();
            frozen.scopes.retain(|scope| ticket.scopes.contains(&scope.scope));
            preview::describe(text, &frozen);
        }
    }
    let next = next_command(ticket).map(|command| format!(" Next{command}")).unwrap_or_default();
    text.paragraph(format_args!("{} is {}.{next}", ticket.ticket, word(ticket.status)));
}

fn next_command(ticket: &Ticket) -> Option<String> {
    let id = &ticket.ticket;
    match ticket.status {
        TicketStatus::Requested => Some(format!(", by someone else: `retention ticket approve {id}`")),
        TicketStatus::Approved => Some(format!(": `retention {}`", prune_arguments(ticket))),
        TicketStatus::Finished => Some(format!(": `retention ticket verify {id}`")),
        TicketStatus::Verified => Some(format!(": `retention certificate {}`", ticket.runs.last()?)),
        _ => None,
    }
}

/// The prune that a ticket allows, as it is typed.
pub(crate) fn prune_arguments(ticket: &Ticket) -> String {
    let scopes: String = ticket.scopes.iter().map(|scope| format!(" --scope {scope}")).collect();
    let (tenant, before) = (quoted(&ticket.tenant), rfc3339(ticket.cutoff));
    format!("prune --tenant {tenant} --before {before}{scopes} --ticket {}", ticket.ticket)
}
