use retention_core::{CheckReport, Severity};

use crate::{
    Result,
    installation::Installation,
    output::Output,
    problem::Exit,
    text::{Text, count, counted, word},
};

const MOST_FINDINGS: usize = 100;

pub(super) async fn check(Installation { engine, root, .. }: &Installation, output: Output) -> Result<Exit> {
    let report = engine.check(root).await?;
    output.reply(&report, describe)?;
    Ok(Exit::done_if(report.ok))
}

fn describe(text: &mut Text, report: &CheckReport) {
    text.table(
        ["Store", "Table", ">Parts", ">Expired", ">No source", ">No tenant", ">No time"],
        report.tables.iter().map(|table| {
            let [parts, expired, unmatched, no_tenant, no_time] =
                [table.parts as u64, table.expired, table.unmatched, table.unknown_tenant, table.unknown_time]
                    .map(count);
            [table.store.clone(), table.table.clone(), parts, expired, unmatched, no_tenant, no_time]
        }),
    );
    text.gap();
    for finding in report.findings.iter().take(MOST_FINDINGS) {
        let table = finding.table.as_ref().map(|table| format!("{table}: ")).unwrap_or_default();
        text.line(format_args!("{}: {table}{}", word(finding.severity), finding.message));
        finding.fix.iter().for_each(|statement| text.line(format_args!("    {statement}")));
    }
    text.left_out(report.findings.len(), MOST_FINDINGS);
    let [errors, warnings] = [Severity::Error, Severity::Warning].map(|severity| {
        counted(report.findings.iter().filter(|finding| finding.severity == severity).count() as u64, &word(severity))
    });
    text.paragraph(format_args!("Check {}: {errors}, {warnings}.", if report.ok { "passed" } else { "failed" }));
}
