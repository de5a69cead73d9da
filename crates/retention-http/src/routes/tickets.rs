use std::time::Duration;

use axum::{Extension, Json, extract::State, http::StatusCode};
use chrono::{DateTime, Utc};
use retention_core::{
    Justification, Page, PageRequest, PruneRequest, Scope, Ticket,
    time::{parse_duration, parse_instant},
};
use utoipa::ToSchema;

use super::Reply;
use crate::{
    Api,
    access::Access,
    input::{Fields, FromFields, Id, Input, Paging, text},
};

/// A prune to ask approval for.
#[derive(ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(rename_all = "camelCase")]
pub(super) struct NewTicket {
    /// Rows strictly before this go.
    #[schema(example = "2023-01-01T00:00:00Z")]
    before_date: DateTime<Utc>,
    /// If not given, the scopes that the tenant does not keep forever.
    #[schema(min_items = 1)]
    scopes: Option<Vec<Scope>>,
    /// Why.
    #[schema(min_length = 1, max_length = 2000)]
    purpose: String,
    /// The incident or case that it belongs to.
    #[schema(min_length = 1, max_length = 2000)]
    incident: Option<String>,
    /// A note on the backup that was confirmed.
    #[schema(min_length = 1, max_length = 2000)]
    backup: Option<String>,
}

impl FromFields for NewTicket {
    fn from_fields(fields: &mut Fields) -> Option<Self> {
        let (before_date, purpose) = (fields.required("beforeDate", parse_instant), fields.required("purpose", text));
        let (incident, backup) = (fields.optional("incident", text), fields.optional("backup", text));
        Some(Self { scopes: fields.scopes(), before_date: before_date?, purpose: purpose?, incident, backup })
    }
}

/// The terms of an approval.
#[derive(ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(rename_all = "camelCase")]
pub(super) struct Window {
    /// How long the prune may start: a day if not given, and at most 30.
    #[schema(value_type = Option<String>, example = "4h")]
    valid_for: Option<Duration>,
}

impl FromFields for Window {
    fn from_fields(fields: &mut Fields) -> Option<Self> {
        Some(Self { valid_for: fields.optional("validFor", parse_duration) })
    }
}

/// Words for the ledger.
#[derive(ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Remark {
    /// The reason or remark.
    #[schema(min_length = 1, max_length = 2000)]
    reason: Option<String>,
}

impl FromFields for Remark {
    fn from_fields(fields: &mut Fields) -> Option<Self> {
        Some(Self { reason: fields.optional("reason", text) })
    }
}

/// List tickets
#[utoipa::path(get, path = "/tickets", params(PageRequest), responses(
    (status = OK, description = "Newest first", body = Page<Ticket>),
))]
pub(super) async fn list_tickets(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Paging(page): Paging,
) -> Reply<Json<Page<Ticket>>> {
    Ok(Json(api.engine.tickets(&access.caller, &page).await?))
}

/// Request a prune
///
/// It freezes the plan as a ticket, which someone else approves.
#[utoipa::path(post, path = "/tickets", request_body = NewTicket, responses(
    (status = CREATED, description = "The ticket", body = Ticket),
))]
pub(super) async fn request_ticket(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Input(NewTicket { before_date, scopes, purpose, incident, backup }): Input<NewTicket>,
) -> Reply<(StatusCode, Json<Ticket>)> {
    let request = PruneRequest { tenant: access.tenant, before: before_date, scopes };
    let ticket = api.engine.request_ticket(&access.caller, &request, Justification { purpose, incident, backup });
    Ok((StatusCode::CREATED, Json(ticket.await?)))
}

/// Read a ticket and its frozen plan
#[utoipa::path(get, path = "/tickets/{id}", params(("id" = String, Path)), responses(
    (status = OK, description = "The ticket", body = Ticket),
))]
pub(super) async fn read_ticket(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Id(id): Id,
) -> Reply<Json<Ticket>> {
    Ok(Json(api.engine.ticket(&access.caller, &id).await?))
}

/// Approve someone else's ticket
#[utoipa::path(post, path = "/tickets/{id}/approve", params(("id" = String, Path)), request_body = Window, responses(
    (status = OK, description = "The ticket", body = Ticket),
))]
pub(super) async fn approve_ticket(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Id(id): Id,
    Input(window): Input<Window>,
) -> Reply<Json<Ticket>> {
    Ok(Json(api.engine.approve_ticket(&access.caller, &id, window.valid_for).await?))
}

/// Turn a ticket down, or withdraw its approval
#[utoipa::path(post, path = "/tickets/{id}/reject", params(("id" = String, Path)), request_body = Remark, responses(
    (status = OK, description = "The ticket", body = Ticket),
))]
pub(super) async fn reject_ticket(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Id(id): Id,
    Input(remark): Input<Remark>,
) -> Reply<Json<Ticket>> {
    Ok(Json(api.engine.reject_ticket(&access.caller, &id, remark.reason.as_deref()).await?))
}

/// Sign off the result of a finished prune
#[utoipa::path(post, path = "/tickets/{id}/verify", params(("id" = String, Path)), request_body = Remark, responses(
    (status = OK, description = "The ticket", body = Ticket),
))]
pub(super) async fn verify_ticket(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Id(id): Id,
    Input(remark): Input<Remark>,
) -> Reply<Json<Ticket>> {
    Ok(Json(api.engine.verify_ticket(&access.caller, &id, remark.reason.as_deref()).await?))
}
