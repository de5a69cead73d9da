use axum::{Extension, Json, extract::State, http::StatusCode, response::IntoResponse};
use chrono::{DateTime, Utc};
use retention_core::{
    Hold, HoldRequest, Page, PageRequest, Recorded, Scope,
    time::{parse_instant, parse_until},
};
use utoipa::ToSchema;

use super::{Reply, recorded};
use crate::{
    Api,
    access::Access,
    input::{Fields, FromFields, Id, Input, Paging, text},
};

/// A legal hold to place.
#[derive(ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(rename_all = "camelCase")]
pub(super) struct NewHold {
    /// Why.
    #[schema(min_length = 1, max_length = 2000)]
    reason: String,
    /// All scopes if not given.
    #[schema(min_items = 1)]
    scopes: Option<Vec<Scope>>,
    /// The earliest row time covered.
    from: Option<DateTime<Utc>>,
    /// The latest row time covered. A bare date covers its whole day.
    until: Option<DateTime<Utc>>,
    /// Places it even on a tenant that no source, policy or directory knows.
    allow_unknown: Option<bool>,
}

impl FromFields for NewHold {
    fn from_fields(fields: &mut Fields) -> Option<Self> {
        Some(Self {
            scopes: fields.scopes(),
            from: fields.optional("from", parse_instant),
            until: fields.optional("until", parse_until),
            allow_unknown: fields.flag("allowUnknown"),
            reason: fields.required("reason", text)?,
        })
    }
}

/// The release of a hold.
#[derive(ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Release {
    /// Why.
    #[schema(min_length = 1, max_length = 2000)]
    reason: String,
}

impl FromFields for Release {
    fn from_fields(fields: &mut Fields) -> Option<Self> {
        Some(Self { reason: fields.required("reason", text)? })
    }
}

/// List legal holds
#[utoipa::path(get, path = "/holds", params(PageRequest), responses(
    (status = OK, description = "Released or not, newest first", body = Page<Hold>),
))]
pub(super) async fn list_holds(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Paging(page): Paging,
) -> Reply<Json<Page<Hold>>> {
    Ok(Json(api.engine.holds(&access.caller, &page).await?))
}

/// Place a legal hold
#[utoipa::path(post, path = "/holds", request_body = NewHold, responses(
    (status = CREATED, description = "In force, and no run can contradict it", body = Recorded<Hold>),
    (status = ACCEPTED, description = "Recorded, not confirmed", body = Recorded<Hold>),
))]
pub(super) async fn place_hold(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Input(NewHold { reason, scopes, from, until, allow_unknown }): Input<NewHold>,
) -> Reply<impl IntoResponse> {
    let allow_unknown = allow_unknown.unwrap_or(false);
    let request = HoldRequest { tenant: Some(access.tenant), scopes, from, until, reason, allow_unknown };
    Ok(recorded(StatusCode::CREATED, api.engine.place_hold(&access.caller, request).await?))
}

/// Release a legal hold
#[utoipa::path(post, path = "/holds/{id}/release", params(("id" = String, Path)), request_body = Release, responses(
    (status = OK, description = "The released hold", body = Hold),
))]
pub(super) async fn release_hold(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Id(id): Id,
    Input(release): Input<Release>,
) -> Reply<Json<Hold>> {
    Ok(Json(api.engine.release_hold(&access.caller, &id, &release.reason).await?))
}
