use axum::{Extension, Json};
use retention_core::TenantId;
use serde::Serialize;
use utoipa::ToSchema;

use crate::{Principal, access::Right};

/// The caller, as this API sees them.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Session {
    /// Their id.
    subject: String,
    /// Their own tenant.
    tenant: TenantId,
    /// The tenant that they impersonate in the host, which no route here follows.
    operate_as: Option<TenantId>,
    /// Whether they may use the operator routes.
    staff: bool,
    /// What their roles and permissions add up to.
    rights: Vec<Right>,
}

/// Tell who is calling, and what they may do
#[utoipa::path(get, path = "/session", responses((status = OK, description = "The caller", body = Session)))]
pub(super) async fn read_session(Extension(principal): Extension<Principal>) -> Json<Session> {
    let (staff, rights) =
        (principal.is_staff(), Right::ALL.into_iter().filter(|right| principal.has(*right)).collect());
    let Principal { subject, tenant, operate_as, .. } = principal;
    Json(Session { subject, tenant, operate_as, staff, rights })
}
