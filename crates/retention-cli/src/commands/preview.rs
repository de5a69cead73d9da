use std::{cmp::Reverse, path::PathBuf};

use clap::Args;
use indicatif::HumanBytes;
use retention_core::{PolicyChange, PolicyOrigin, Preview, TenantId, TenantPreview};

use crate::{
    Result, input,
    installation::Installation,
    output::Output,
    problem::Exit,
    text::{Text, count, counted, moment, period, word},
};

#[derive(Args)]
pub(crate) struct PreviewArguments {
    /// Only this tenant
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    tenant: Option<TenantId>,
    /// Suppose that the tenant had saved this policy
    #[arg(long, value_name = "FILE", requires = "tenant")]
    policy: Option<PathBuf>,
    /// List every tenant, and show who is on the defaults; reads every row
    #[arg(long, conflicts_with = "tenant")]
    by_tenant: bool,
}

impl PreviewArguments {
    pub(super) async fn perform(
        self,
        installation @ Installation { engine, root, .. }: &Installation,
        output: Output,
    ) -> Result<Exit> {
        let proposed = match &self.policy {
            Some(file) => Some(PolicyChange::from_json(&input::read(file, 1)?)?),
            None => None,
        };
        let preview = match &self.tenant {
            Some(tenant) => engine.preview(root, tenant, proposed.as_ref()).await?,
            None => engine.preview_all(root, self.by_tenant).await?,
        };
        output.reply(&preview, describe)?;
        if let Some(tenant) = self.tenant.as_ref().filter(|_| preview.expired == 0 && preview.failures.is_empty()) {
            super::policy::warn_if_rowless(installation, tenant).await;
        }
        Ok(Exit::done_if(preview.failures.is_empty()))
    }
}

pub(crate) fn describe(text: &mut Text, preview: &Preview) {
    let (whose, kept) = match &preview.tenant {
        Some(tenant) => (format!("tenant {tenant}"), ">Period"),
        None => ("all tenants".to_owned(), ">Default"),
    };
    text.paragraph(format_args!("Snapshot of {whose} at {}", moment(preview.snapshot_at)));
    let day = |instant| format!("{:.10}", moment(instant));
    text.table(
        ["Scope", kept, "Cutoff", ">Would go", ">Held", "Oldest", "Newest", ">Tables", ">Size"],
        preview.scopes.iter().map(|scope| {
            [
                scope.scope.to_string(),
                period(scope.retention_days),
                moment(scope.cutoff),
                count(scope.expired),
                count(scope.held),
                day(scope.oldest),
                day(scope.newest),
                count(scope.tables.len() as u64),
                HumanBytes(scope.estimated_bytes).to_string(),
            ]
        }),
    );
    for periods in preview.scopes.iter().filter_map(|scope| scope.communication.as_ref()) {
        let (consumers, jobs) = (periods.cap_consumer_retention_days, periods.background_job_retention_days);
        text.line(format_args!(
            "Communication takes the longer of consumers ({}) and background jobs ({}).",
            period(consumers),
            period(jobs)
        ));
    }
    preview.tenants.iter().for_each(|tenants| describe_tenants(text, tenants));
    text.list("Notes", &preview.notes);
    text.list("Failures", &preview.failures);
    let rows = counted(preview.expired, "row");
    if preview.failures.is_empty() {
        text.paragraph(format_args!("{rows} would go."));
    } else {
        text.paragraph(format_args!("This preview is incomplete: {rows} would go from what could be read."));
    }
}

fn describe_tenants(text: &mut Text, tenants: &[TenantPreview]) {
    let mut largest_first: Vec<_> = tenants.iter().collect();
    largest_first.sort_by_key(|tenant| Reverse(tenant.expired));
    text.excerpt(
        ["Tenant", "Policy", ">Would go", ">Held"],
        largest_first.iter().map(|row| [row.tenant.to_string(), word(row.policy), count(row.expired), count(row.held)]),
    );
    let on_defaults = tenants.iter().filter(|tenant| tenant.policy == PolicyOrigin::Default).count();
    text.line(format_args!(
        "On the defaults: {} of {}.",
        count(on_defaults as u64),
        counted(tenants.len() as u64, "tenant")
    ));
}
