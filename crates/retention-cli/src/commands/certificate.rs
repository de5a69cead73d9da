use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use clap::{Args, Subcommand};
use retention_core::{
    Actor, Caller, RootCrossTenantOperation, TenantId,
    ledger::{Certificate, CertificateBody},
    time::rfc3339,
};

use super::proof::{Trust, Upheld};
use crate::{
    Result, input,
    installation::Installation,
    output::{Output, print, print_json, warn},
    problem::{Exit, Problem},
    text::{Text, act, count, deleted, joined, moment, quoted},
};

#[derive(Args)]
#[command(subcommand_negates_reqs = true)]
pub(crate) struct CertificateArguments {
    #[command(subcommand)]
    offline: Option<Offline>,
    /// The id of a run or prune
    #[arg(required = true)]
    id: Option<String>,
    /// The tenant, where the run covered several
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    tenant: Option<TenantId>,
    /// Issue the copy to hand to this tenant, which leaves out the platform's holds
    #[arg(long, value_name = "T", allow_negative_numbers = true, conflicts_with = "tenant")]
    for_tenant: Option<TenantId>,
    /// Print one self-contained page
    #[arg(long, conflicts_with = "json")]
    html: bool,
}

#[derive(Subcommand)]
enum Offline {
    /// Verify a certificate, with no configuration or database
    Verify {
        /// The certificate's JSON; - reads standard input
        file: PathBuf,
        #[command(flatten)]
        trust: Trust,
    },
}

impl CertificateArguments {
    pub(super) async fn perform(
        self,
        config: &Path,
        root: RootCrossTenantOperation,
        actor: Actor,
        output: Output,
    ) -> Result<Exit> {
        if let Some(Offline::Verify { file, trust }) = &self.offline {
            return verify(file, trust, output);
        }
        let id = self.id.unwrap_or_default();
        let issue = async |Installation { engine, root, .. }: &mut Installation| {
            let recipient = self.for_tenant.map(|tenant| Caller::tenant(actor, tenant));
            Ok(engine.certificate(recipient.as_ref().unwrap_or(root), &id, self.tenant.as_ref()).await?)
        };
        let certificate = Installation::with(config, root, issue).await?;
        let body = certificate.verify(None)?;
        if body.has_platform_holds() {
            warn(format_args!(
                "this copy lists the platform's holds, which the tenant must not see; to issue the tenant's own, \
                 run `retention certificate {} --for-tenant {}`",
                body.run.summary.id,
                quoted(&body.tenant)
            ));
        }
        if self.html {
            print(&retention_http::certificate_page(&certificate)?)
        } else if io::stdout().is_terminal() {
            output.reply(&certificate, |text, _| {
                describe(text, &body);
                text.paragraph("Redirect this command to a file for the signed JSON, or add --html for a page.");
            })
        } else {
            // Only the JSON is proof, so that is what a file gets.
            print_json(&certificate)
        }
    }
}

fn verify(file: &Path, trust: &Trust, output: Output) -> Result<Exit> {
    let (trusted, text) = (trust.key()?, input::read(file, 64)?);
    let invalid = |message| Problem::failed("certificate_invalid", message);
    let certificate: Certificate = serde_json::from_str(&text).map_err(|error| {
        invalid(format!("{} is not the JSON that `retention certificate ID` prints: {error}", file.display()))
    })?;
    let body = certificate.verify(trusted).map_err(|error| invalid(error.to_string()))?;
    output.reply(&Upheld::new(body, trusted.is_some()), |text, upheld| {
        text.line(if upheld.trusted { "The certificate is verified." } else { "The certificate is consistent." });
        describe(text, &upheld.proof);
        upheld.describe_trust(text);
    })
}

fn describe(text: &mut Text, body: &CertificateBody) {
    let (run, prune) = (&body.run.summary, body.run.summary.prune.as_ref());
    text.facts([
        ("Run", Some(format!("{} {}, started {} by {}", run.id, run.status, moment(run.started_at), run.actor))),
        ("Tenant", Some(body.tenant.to_string())),
        ("Rows deleted", Some(deleted(run))),
        ("Ticket", prune.map(|prune| format!("{}, for rows before {}", prune.ticket, rfc3339(prune.cutoff)))),
        ("Purpose", body.justification.as_ref().map(|why| why.purpose.clone())),
        ("Requester", prune.and_then(|prune| prune.requester.as_ref()).map(ToString::to_string)),
        ("Approver", prune.and_then(|prune| prune.approver.as_ref()).map(ToString::to_string)),
        ("Verified", body.verified.as_ref().map(act)),
        ("Holds", Some(joined(body.holds.iter().map(|hold| &hold.id))).filter(|ids| !ids.is_empty())),
        ("Signed", Some(format!("{} with {}", moment(body.issued_at), body.public_key))),
    ]);
    text.excerpt(
        ["Scope", "Table", "Before", ">Policy version", ">Deleted"],
        body.run.details.results.iter().map(|result| {
            let (scope, version) = (result.scope.to_string(), result.policy_version.to_string());
            [scope, result.table.clone(), moment(result.cutoff), version, count(result.deleted)]
        }),
    );
    text.paragraph(&body.attests);
}
