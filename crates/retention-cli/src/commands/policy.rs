//! `policy` and `floor`.

use std::path::PathBuf;

use clap::Subcommand;
use retention_core::{
    Periods, Policy, PolicyChange, TenantId,
    policy::{Field, floors_from_json},
};

use super::paging::{self, Paging};
use crate::{
    Result,
    args::Tenant,
    input,
    installation::Installation,
    output::{Output, warn},
    problem::Exit,
    text::{Text, count, period},
};

#[derive(Subcommand)]
pub(crate) enum PolicyCommand {
    /// Show a tenant's policy; its JSON can be edited and saved
    Get(Tenant),
    /// Save a tenant's policy
    Set {
        #[command(flatten)]
        tenant: Tenant,
        /// JSON with the eight periods and expectedVersion; - reads standard input
        file: PathBuf,
    },
    /// List the saved policies
    List(Paging),
    /// Save many policies, all or none
    Import {
        /// JSON Lines, each a policy with its tenant; - reads standard input
        file: PathBuf,
    },
}

#[derive(Subcommand)]
pub(crate) enum FloorCommand {
    /// Show the floors that bind a tenant
    Get(Tenant),
    /// Give a tenant floors above the host's, replacing any that it had
    Set {
        #[command(flatten)]
        tenant: Tenant,
        /// JSON with any of a policy's eight periods; - reads standard input
        file: PathBuf,
    },
}

impl PolicyCommand {
    pub(super) async fn perform(self, installation: &Installation, output: Output) -> Result<Exit> {
        let Installation { engine, root, .. } = installation;
        match self {
            Self::Get(Tenant { tenant }) => output.reply(&engine.policy(root, &tenant).await?, describe),
            Self::Set { tenant: Tenant { tenant }, file } => {
                let change = PolicyChange::from_json(&input::read(&file, 1)?)?;
                let exit = output.recorded(&engine.save_policy(root, &tenant, &change).await?, describe);
                warn_if_rowless(installation, &tenant).await;
                exit
            }
            Self::List(paging) => {
                let page = paging.collect(output, async |page| engine.policies(root, page).await).await?;
                output.reply(&page, |text, page| {
                    let headings = [
                        "Tenant",
                        ">Version",
                        ">Request",
                        ">Activity",
                        ">Entity",
                        ">Security",
                        ">Exception",
                        ">External",
                        ">Consumer",
                        ">Job",
                    ];
                    paging::describe(text, page, "No policy is saved: every tenant is on the defaults.", headings, row);
                })
            }
            Self::Import { file } => {
                let changes = PolicyChange::from_json_lines(&input::read(&file, 512)?)?;
                output.recorded(&engine.import_policies(root, &changes).await?, |text, done| {
                    text.line(format_args!("Policies saved: {}.", count(done.imported as u64)));
                    text.line("`retention check` names those whose tenant has no rows.");
                })
            }
        }
    }
}

impl FloorCommand {
    pub(super) async fn perform(self, installation: &Installation, output: Output) -> Result<Exit> {
        let Installation { engine, root, .. } = installation;
        let (Self::Get(Tenant { tenant }) | Self::Set { tenant: Tenant { tenant }, .. }) = &self;
        let describe = |text: &mut Text, floors: &Periods| {
            text.line(format_args!("The floors that bind tenant {tenant}"));
            text.table(["Field", ">Floor"], Field::ALL.map(|field| [field.json_name().into(), floor(floors[field])]));
        };
        match &self {
            Self::Get(_) => output.reply(&engine.floors(root, tenant).await?, describe),
            Self::Set { file, .. } => {
                let floors = floors_from_json(&input::read(file, 1)?)?;
                let exit = output.recorded(&engine.set_floors(root, tenant, floors).await?, describe);
                warn_if_rowless(installation, tenant).await;
                exit
            }
        }
    }
}

pub(super) async fn warn_if_rowless(Installation { engine, root, .. }: &Installation, tenant: &TenantId) {
    match engine.has_rows(root, tenant).await {
        Ok(true) => {}
        Ok(false) => warn(format_args!("tenant {tenant} has no rows in any source; check that the id is not mistyped")),
        Err(error) => warn(format_args!("whether tenant {tenant} has rows is unknown: {error}")),
    }
}

fn floor(days: u32) -> String {
    if days == 0 { "none".to_owned() } else { period(days) }
}

fn describe(text: &mut Text, Policy { tenant, periods, version, is_default, floors, .. }: &Policy) {
    let origin = if *is_default { "is on the defaults" } else { "has a saved policy" };
    text.line(format_args!("Tenant {tenant} {origin} (version {version})"));
    let row = |field: Field| [field.json_name().to_owned(), period(periods[field]), floor(floors[field])];
    text.table(["Field", ">Period", ">Floor"], Field::ALL.map(row));
}

fn row(policy: &Policy) -> [String; 10] {
    std::array::from_fn(|column| match column {
        0 => policy.tenant.to_string(),
        1 => policy.version.to_string(),
        _ => period(policy.periods[Field::ALL[column - 2]]),
    })
}
