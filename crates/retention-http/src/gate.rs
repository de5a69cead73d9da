//! What every request passes before its handler: authentication, rights and limits, in that order.

use std::time::Duration;

use axum::{
    body::{Body, Bytes, to_bytes},
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use retention_core::Party;
use tracing::Instrument;

use crate::{
    Api, Principal, Problem,
    access::{Access, Right},
    input::path_parameter,
    load::Cost,
};

const MAX_BODY_BYTES: usize = 64 * 1024;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// The terms of one route.
#[derive(Clone, Copy)]
pub(crate) struct Gate {
    pub(crate) party: Party,
    /// With none, any principal passes.
    pub(crate) right: Option<Right>,
    pub(crate) cost: Cost,
}

impl Gate {
    pub(crate) async fn pass(self, api: Api, request: Request, next: Next) -> Response {
        let mut response = self.admit(api, request, next).await.into_response();
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    }

    async fn admit(self, api: Api, request: Request, next: Next) -> Result<Response, Problem> {
        let (mut parts, body) = request.into_parts();
        let principal = parts.extensions.get::<Principal>().cloned().ok_or_else(Problem::unauthenticated)?;
        let Some(right) = self.right else { return Ok(next.run(Request::from_parts(parts, body)).await) };
        let named = match self.party {
            Party::Tenant => None,
            Party::Platform => Some(path_parameter(&mut parts, "tenant").await?),
        };
        let access = Access::grant(&principal, right, named.as_deref())?;
        let body = read_body(&parts, body).await?;
        let slot = api.load.take(self.cost, &access.tenant).await?;

        // Counted before the check, so that a drain cannot end between the check and the spawn.
        let _counted = api.tasks.token();
        if api.draining.is_cancelled() {
            return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "shutting_down", "the server is stopping"));
        }
        parts.extensions.insert(access);
        // A disconnect drops this future but not the task. Dropping the engine's future could part a change from its
        // outcome, corrupt a driver's connection, and free a slot whose query is still running.
        let work = async move {
            let _slot = slot;
            next.run(Request::from_parts(parts, body.into())).await
        };
        Ok(api.tasks.spawn(work.in_current_span()).await?)
    }
}

async fn read_body(parts: &Parts, body: Body) -> Result<Bytes, Problem> {
    let body = tokio::time::timeout(BODY_TIMEOUT, to_bytes(body, MAX_BODY_BYTES))
        .await
        .map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "body_timeout", "the body took over 30 seconds"))?
        .map_err(|_| Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "body_too_large", "the body is over 64 KiB"))?;
    // Another site can make a browser POST with the host's cookies, but with neither this type nor a bearer token.
    let is_json = first_word(&parts.headers, header::CONTENT_TYPE) == "application/json";
    let is_bare_call = body.is_empty() && first_word(&parts.headers, header::AUTHORIZATION) == "bearer";
    if matches!(parts.method, Method::POST | Method::PUT) && !is_json && !is_bare_call {
        let detail = "send JSON, with the header Content-Type: application/json";
        return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "unsupported_media_type", detail));
    }
    Ok(body)
}

fn first_word(headers: &HeaderMap, name: header::HeaderName) -> String {
    let value = headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    value.split([';', ' ']).next().unwrap_or_default().to_ascii_lowercase()
}
