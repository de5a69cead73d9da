use axum::{Extension, Json, extract::State, http::StatusCode, response::IntoResponse};
use retention_core::{DayCount, Periods, Policy, PolicyChange, Preview, Recorded, policy::floors_from_json};

use super::{Reply, recorded};
use crate::{
    Api, Problem,
    access::Access,
    input::Text,
    openapi::{FloorsDocument, PolicyDocument},
};

/// Read the policy
///
/// The saved policy or else the defaults, with its version and floors. Edited, the reply can be saved.
#[utoipa::path(get, path = "/retention-policy", responses((status = OK, description = "The policy", body = Policy)))]
pub(super) async fn read_policy(State(api): State<Api>, Extension(access): Extension<Access>) -> Reply<Json<Policy>> {
    Ok(Json(api.engine.policy(&access.caller, &access.tenant).await?))
}

/// Save the policy
#[utoipa::path(put, path = "/retention-policy", request_body = PolicyDocument, responses(
    (status = OK, description = "Saved, and no run can contradict it", body = Recorded<Policy>),
    (status = ACCEPTED, description = "Recorded, not confirmed", body = Recorded<Policy>),
))]
pub(super) async fn save_policy(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Text(document): Text,
) -> Reply<impl IntoResponse> {
    let change = PolicyChange::from_json(&document)?;
    Ok(recorded(StatusCode::OK, api.engine.save_policy(&access.caller, &access.tenant, &change).await?))
}

/// Count what a policy would delete
///
/// It validates as saving does, and changes nothing.
#[utoipa::path(post, path = "/retention-policy/preview", request_body = PolicyDocument, responses(
    (status = OK, description = "A snapshot", body = Preview),
))]
pub(super) async fn preview_policy(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Text(document): Text,
) -> Reply<Json<Preview>> {
    let change = PolicyChange::from_json(&document)?;
    let preview = api.engine.preview(&access.caller, &access.tenant, Some(&change)).await?;
    if preview.failures.is_empty() { Ok(Json(preview)) } else { Err(Problem::incomplete(preview)) }
}

/// Count all rows by scope and day
#[utoipa::path(get, path = "/ages", responses((status = OK, description = "Oldest first", body = Vec<DayCount>)))]
pub(super) async fn read_ages(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
) -> Reply<Json<Vec<DayCount>>> {
    Ok(Json(api.engine.ages(&access.caller, &access.tenant).await?))
}

/// Read the floors that bind the tenant
#[utoipa::path(get, path = "/floors", responses((status = OK, description = "The floors", body = Periods)))]
pub(super) async fn read_floors(State(api): State<Api>, Extension(access): Extension<Access>) -> Reply<Json<Periods>> {
    Ok(Json(api.engine.floors(&access.caller, &access.tenant).await?))
}

/// Replace the tenant's contractual floors
#[utoipa::path(put, path = "/floors", request_body = FloorsDocument, responses(
    (status = OK, description = "The floors that now bind it", body = Recorded<Periods>),
    (status = ACCEPTED, description = "Recorded, not confirmed", body = Recorded<Periods>),
))]
pub(super) async fn set_floors(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Text(document): Text,
) -> Reply<impl IntoResponse> {
    let floors = floors_from_json(&document)?;
    Ok(recorded(StatusCode::OK, api.engine.set_floors(&access.caller, &access.tenant, floors).await?))
}
