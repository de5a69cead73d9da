use retention_core::{Page, RunSummary, ScheduleStatus};
use serde::Serialize;

use super::{
    paging::{self, Paging},
    run,
};
use crate::{
    Result,
    installation::Installation,
    output::Output,
    problem::Exit,
    text::{Text, brief, deleted, moment},
};

#[derive(Serialize)]
struct History {
    #[serde(flatten)]
    schedule: ScheduleStatus,
    #[serde(flatten)]
    runs: Page<RunSummary>,
}

pub(super) async fn history(
    Installation { engine, root, .. }: &Installation,
    id: Option<String>,
    paging: Paging,
    output: Output,
) -> Result<Exit> {
    if let Some(id) = id {
        return output.reply(&engine.run_report(root, &id).await?, |text, report| {
            let RunSummary { started_at, actor, rules_version, .. } = &report.summary;
            text.line(format_args!(
                "Started at {} by {actor}, under rules version {rules_version}",
                moment(*started_at)
            ));
            run::describe(text, report);
        });
    }
    let runs = paging.collect(output, async |page| engine.history(root, page).await).await?;
    output.reply(&History { schedule: engine.schedule_status().await?, runs }, describe)
}

fn describe(text: &mut Text, History { schedule, runs }: &History) {
    let headings = ["Id", "Started", "Status", ">Deleted", "Actor", "Ticket", "First failure"];
    paging::describe(text, runs, "There has been no run yet.", headings, |run| {
        [
            run.id.clone(),
            moment(run.started_at),
            run.status.to_string(),
            deleted(run),
            run.actor.to_string(),
            run.prune.as_ref().map(|prune| prune.ticket.clone()).unwrap_or_default(),
            run.error.as_ref().map(|failure| brief(&failure.to_string())).unwrap_or_default(),
        ]
    });
    text.facts([
        ("Last success", Some(moment(schedule.last_success))),
        ("Next due", Some(if schedule.enabled { moment(schedule.next_run) } else { "never: disabled".to_owned() })),
        ("Overdue", Some(if schedule.overdue { "yes; start `retention run`" } else { "no" }.to_owned())),
    ]);
}
