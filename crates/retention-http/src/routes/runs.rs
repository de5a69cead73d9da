use axum::{Extension, Json, extract::State, response::Html};
use retention_core::{Page, PageRequest, RunReport, RunSummary, ScheduleStatus, ledger::Certificate};

use super::Reply;
use crate::{
    Api,
    access::Access,
    certificate_page,
    input::{Id, Paging},
};

/// List runs and prunes, each as it went for the tenant
#[utoipa::path(get, path = "/runs", params(PageRequest), responses(
    (status = OK, description = "Newest first", body = Page<RunSummary>),
))]
pub(super) async fn list_runs(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Paging(page): Paging,
) -> Reply<Json<Page<RunSummary>>> {
    Ok(Json(api.engine.history(&access.caller, &page).await?))
}

/// Read one run or prune
///
/// While a prune's `status` is `running`, `deleted` is its progress.
#[utoipa::path(get, path = "/runs/{id}", params(("id" = String, Path)), responses(
    (status = OK, description = "The run, whatever its status", body = RunReport),
))]
pub(super) async fn read_run(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Id(id): Id,
) -> Reply<Json<RunReport>> {
    Ok(Json(api.engine.run_report(&access.caller, &id).await?))
}

/// Tell whether automatic cleanup is keeping up
#[utoipa::path(get, path = "/schedule", responses((status = OK, description = "The status", body = ScheduleStatus)))]
pub(super) async fn read_schedule(State(api): State<Api>) -> Reply<Json<ScheduleStatus>> {
    Ok(Json(api.engine.schedule_status().await?))
}

/// Get the signed certificate of a run or prune
#[utoipa::path(get, path = "/certificates/{id}", params(("id" = String, Path)), responses(
    (status = OK, description = "It verifies offline", body = Certificate),
))]
pub(super) async fn read_certificate(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Id(id): Id,
) -> Reply<Json<Certificate>> {
    Ok(Json(api.engine.certificate(&access.caller, &id, None).await?))
}

/// Get the certificate as a printable page
#[utoipa::path(get, path = "/certificates/{id}/page", params(("id" = String, Path)), responses(
    (status = OK, description = "It holds the signed JSON", body = String, content_type = "text/html"),
))]
pub(super) async fn read_certificate_page(
    State(api): State<Api>,
    Extension(access): Extension<Access>,
    Id(id): Id,
) -> Reply<Html<String>> {
    Ok(Html(certificate_page(&api.engine.certificate(&access.caller, &id, None).await?)?))
}
