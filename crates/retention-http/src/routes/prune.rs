use std::time::Duration;

use axum::{
    Extension, Json,
    extract::{OriginalUri, State},
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use chrono::{DateTime, Utc};
use retention_core::{Party, PruneRequest, RunControl, RunReport, RunStatus, Scope, time::parse_instant};
use serde::Serialize;
use tracing::Instrument;
use utoipa::ToSchema;

use super::{OWN, Reply};
use crate::{
    Api, Problem,
    access::Access,
    input::{Fields, FromFields, Input, path_parameter, text},
};

const RESPOND_ASYNC: &str = "respond-async";
const LOOK_FOR_INTENT: Duration = Duration::from_millis(20);

/// A manual prune.
#[derive(ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(rename_all = "camelCase")]
pub(super) struct PruneCommand {
    /// Rows strictly before this go.
    #[schema(example = "2023-01-01T00:00:00Z")]
    before_date: DateTime<Utc>,
    /// A ticket that is approved for exactly this date and these scopes.
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9._:/-]{0,63}$")]
    approval_ticket: String,
    /// If not given, the scopes that the tenant does not keep forever.
    #[schema(min_items = 1)]
    scopes: Option<Vec<Scope>>,
}

impl FromFields for PruneCommand {
    fn from_fields(fields: &mut Fields) -> Option<Self> {
        let (date, ticket) = (fields.required("beforeDate", parse_instant), fields.required("approvalTicket", text));
        Some(Self { scopes: fields.scopes(), before_date: date?, approval_ticket: ticket? })
    }
}

/// A prune that has begun. Its outcome is at the address in `Location`.
#[derive(Serialize, ToSchema)]
struct Started {
    /// The id of its run.
    id: String,
}

/// Delete the tenant's rows before a date, on an approved ticket
#[utoipa::path(post, path = "/prune", request_body = PruneCommand,
    params(("Prefer" = Option<String>, Header, nullable = false, description = "`respond-async`, to poll for the outcome")),
    responses(
        (status = OK, description = "It succeeded", body = RunReport),
        (status = ACCEPTED, description = "It has begun", body = Started, headers(("Location" = String))),
    )
)]
pub(super) async fn prune(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    parts: Parts,
    Input(command): Input<PruneCommand>,
) -> Reply<Response> {
    execute(api, access, &parts, command).await
}

/// Prune, with the date in the path
///
/// The same command as `POST /api/operations/audit/prune`.
#[utoipa::path(delete, path = "/retention/{beforeDate}",
    params(
        ("beforeDate" = DateTime<Utc>, Path, example = "2023-01-01T00:00:00Z"),
        ("ApprovalTicket" = String, Query, pattern = "^[A-Za-z0-9][A-Za-z0-9._:/-]{0,63}$"),
        ("scopes" = Option<String>, Query, nullable = false, description = "Scopes, with commas between them"),
        ("Prefer" = Option<String>, Header, nullable = false, description = "`respond-async`, to poll for the outcome"),
    ),
    responses(
        (status = OK, description = "It succeeded", body = RunReport),
        (status = ACCEPTED, description = "It has begun", body = Started, headers(("Location" = String))),
    )
)]
pub(super) async fn prune_by_path(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    mut parts: Parts,
) -> Reply<Response> {
    let date = path_parameter(&mut parts, "beforeDate").await?;
    let command = Fields::of_query(&parts.uri)?.with("beforeDate", date).read()?;
    execute(api, access, &parts, command).await
}

async fn execute(api: Api, access: Access, parts: &Parts, command: PruneCommand) -> Reply<Response> {
    let (control, party) = (RunControl::default(), access.party);
    let mut task = api.tasks.spawn(run(api.clone(), access, command, control.clone()).in_current_span());
    if !prefers_async(parts) {
        return Ok(Json(task.await??).into_response());
    }
    // Until the intent is recorded there is nothing to poll, and a refusal has nowhere else to go.
    let id = loop {
        match (tokio::time::timeout(LOOK_FOR_INTENT, &mut task).await, control.id()) {
            (Ok(outcome), _) => break outcome??.summary.id,
            (Err(_), Some(id)) => break id.to_owned(),
            (Err(_), None) => {}
        }
    };
    let location = [(header::LOCATION, format!("{}/runs/{id}", base_of_runs(parts, party)))];
    Ok((StatusCode::ACCEPTED, location, [("preference-applied", RESPOND_ASYNC)], Json(Started { id })).into_response())
}

async fn run(api: Api, access: Access, command: PruneCommand, control: RunControl) -> Reply<RunReport> {
    let request = PruneRequest { tenant: access.tenant, before: command.before_date, scopes: command.scopes };
    let mut prune = Box::pin(api.engine.prune(&access.caller, &request, &command.approval_ticket, &control));
    let report = match api.draining.run_until_cancelled(&mut prune).await {
        Some(outcome) => outcome?,
        None => {
            control.cancel();
            prune.await?
        }
    };
    if report.summary.status == RunStatus::Succeeded { Ok(report) } else { Err(Problem::unsuccessful(report)) }
}

fn prefers_async(parts: &Parts) -> bool {
    let values = parts.headers.get_all("prefer").into_iter().filter_map(|value| value.to_str().ok());
    values.flat_map(|value| value.split([',', ';'])).any(|word| word.trim().eq_ignore_ascii_case(RESPOND_ASYNC))
}

/// The path above `/runs` for this caller, with whatever prefix the host nests the API under.
fn base_of_runs(parts: &Parts, party: Party) -> String {
    let inner = parts.uri.path();
    let whole = parts.extensions.get::<OriginalUri>().map_or(inner, |original| original.path());
    match party {
        Party::Tenant => format!("{}{}", whole.strip_suffix(inner).unwrap_or_default(), OWN.0),
        Party::Platform => whole.strip_suffix("/prune").unwrap_or_default().to_owned(),
    }
}
