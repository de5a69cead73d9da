use clap::Subcommand;
use retention_archive::Selection;

use crate::{
    Result,
    args::{RowTimes, Scopes, Tenant},
    installation::Installation,
    output::{Output, print_lines},
    problem::Exit,
    text::counted,
};

#[derive(Subcommand)]
pub(crate) enum ArchiveCommand {
    /// Compare every archived object with the ledger
    Verify,
    /// Print a tenant's archived rows, as JSON Lines
    Cat {
        #[command(flatten)]
        tenant: Tenant,
        #[command(flatten)]
        scopes: Scopes,
        #[command(flatten)]
        times: RowTimes,
    },
}

impl ArchiveCommand {
    pub(super) async fn perform(self, installation: &Installation, output: Output) -> Result<Exit> {
        let Installation { engine, root, parts, .. } = installation;
        let missing = || parts.config.document.fault("archive", "there is none; add [archive] with its `url`");
        let archive = parts.archive.as_ref().ok_or_else(missing)?;
        match self {
            Self::Verify => {
                let report = archive.verify(engine, root).await?;
                output.reply(&report, |text, report| {
                    text.list("Missing", &report.missing);
                    text.list("Altered", &report.altered);
                    let (objects, rows) = (counted(report.objects, "object"), counted(report.rows, "row"));
                    let verdict = if report.ok { "intact" } else { "damaged" };
                    text.paragraph(format_args!("The archive is {verdict}. The ledger records {objects} with {rows}."));
                })?;
                Ok(Exit::done_if(report.ok))
            }
            Self::Cat { tenant: Tenant { tenant }, scopes, times: RowTimes { from, until } } => {
                let selection = Selection { tenant, scopes: scopes.scope, from, until };
                print_lines(archive.cat(engine, root, selection).await?).await
            }
        }
    }
}
