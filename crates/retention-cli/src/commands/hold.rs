use clap::{Args, Subcommand};
use retention_core::{Hold, HoldRequest, TenantId, time::rfc3339};

use super::paging::{self, Paging};
use crate::{
    Result,
    args::{RowTimes, Scopes},
    installation::Installation,
    output::Output,
    problem::Exit,
    text::{Text, act, brief, joined, moment},
};

#[derive(Subcommand)]
pub(crate) enum HoldCommand {
    /// Place a hold, and wait until a run in progress has taken it up
    Place(Placement),
    /// Release a hold
    Release {
        /// The hold's id
        id: String,
        /// Why; kept in the ledger
        #[arg(long, value_name = "R")]
        reason: String,
    },
    /// List the holds, newest first
    List(Paging),
}

#[derive(Args)]
pub(crate) struct Placement {
    /// The tenant's id
    #[arg(long, value_name = "T", allow_negative_numbers = true, required_unless_present = "all_tenants")]
    tenant: Option<TenantId>,
    /// Hold every tenant's rows
    #[arg(long, conflicts_with = "tenant")]
    all_tenants: bool,
    #[command(flatten)]
    scopes: Scopes,
    #[command(flatten)]
    times: RowTimes,
    /// Why; kept in the ledger
    #[arg(long, value_name = "R")]
    reason: String,
    /// Place it even if no source or policy knows the tenant
    #[arg(long)]
    allow_unknown: bool,
}

impl HoldCommand {
    pub(super) async fn perform(
        self,
        Installation { engine, root, .. }: &Installation,
        output: Output,
    ) -> Result<Exit> {
        match self {
            Self::Place(Placement { tenant, scopes, times, reason, allow_unknown, all_tenants: _ }) => {
                let RowTimes { from, until } = times;
                let request = HoldRequest { tenant, scopes: scopes.scope, from, until, reason, allow_unknown };
                output.recorded(&engine.place_hold(root, request).await?, describe)
            }
            Self::Release { id, reason } => output.reply(&engine.release_hold(root, &id, &reason).await?, describe),
            Self::List(paging) => {
                let page = paging.collect(output, async |page| engine.holds(root, page).await).await?;
                output.reply(&page, |text, page| {
                    let headings = ["Id", "Status", "Tenant", "Scopes", "From", "Until", "Placed by", "Reason"];
                    paging::describe(text, page, "There are no holds.", headings, row);
                })
            }
        }
    }
}

fn status(hold: &Hold) -> &'static str {
    if hold.released.is_some() { "released" } else { "in force" }
}

fn whose(hold: &Hold) -> String {
    hold.tenant.as_ref().map_or_else(|| "(all tenants)".to_owned(), ToString::to_string)
}

fn scope_names(hold: &Hold) -> String {
    hold.scopes.as_ref().map_or_else(|| "all".to_owned(), joined)
}

fn describe(text: &mut Text, hold: &Hold) {
    text.line(format_args!("{} is {}.", hold.id, status(hold)));
    text.facts([
        ("Tenant", Some(whose(hold))),
        ("Scopes", Some(scope_names(hold))),
        ("Rows from", hold.from.map(rfc3339)),
        ("Rows until", hold.until.map(rfc3339)),
        ("Placed", Some(act(&hold.placed))),
        ("Released", hold.released.as_ref().map(act)),
    ]);
}

fn row(hold: &Hold) -> [String; 8] {
    [
        hold.id.clone(),
        status(hold).to_owned(),
        whose(hold),
        scope_names(hold),
        moment(hold.from),
        moment(hold.until),
        hold.placed.actor.to_string(),
        brief(hold.placed.reason.as_deref().unwrap_or_default()),
    ]
}
