//! Errors as RFC 9457 problem documents.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use retention_core::{
    Error, ErrorKind, Preview, RunReport, RunStatus, Violation, ports::ApprovalError, words::counted,
};
use serde::Serialize;
use utoipa::ToSchema;

pub(crate) const MEDIA_TYPE: &str = "application/problem+json";

/// Why a request was refused or failed.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Problem {
    /// Always `about:blank`; `errorCode` tells problems apart.
    r#type: &'static str,
    /// The name of the status.
    title: &'static str,
    /// The HTTP status.
    status: u16,
    /// A stable name for programs.
    error_code: &'static str,
    /// The cause and the cure.
    detail: Box<str>,
    /// Each bad field.
    errors: Box<[Violation]>,
    /// For a prune that began and did not succeed, what it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    run: Option<Box<RunReport>>,
    /// For a preview that is not complete, what could be counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    preview: Option<Box<Preview>>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, error_code: &'static str, detail: impl Into<Box<str>>) -> Self {
        Self {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            error_code,
            detail: detail.into(),
            errors: Box::default(),
            run: None,
            preview: None,
        }
    }

    pub(crate) fn unauthenticated() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "unauthenticated", "sign in, or send a bearer token that is valid now")
    }

    pub(crate) fn unknown_route() -> Self {
        Self::new(StatusCode::NOT_FOUND, "unknown_route", "there is no such route")
    }

    pub(crate) fn unknown_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "unknown_method", "use a method that the Allow header lists")
    }

    pub(crate) fn incomplete(preview: Preview) -> Self {
        let detail = "some tables could not be counted, so more rows may go than `preview` shows";
        let problem = Self::new(StatusCode::SERVICE_UNAVAILABLE, "preview_incomplete", detail);
        Self { preview: Some(preview.into()), ..problem }
    }

    pub(crate) fn unsuccessful(prune: RunReport) -> Self {
        let (code, what) = match prune.summary.status {
            RunStatus::Busy => {
                let detail = "another run or prune is in progress, and nothing was deleted; try again after it";
                return Self::new(StatusCode::CONFLICT, "busy", detail);
            }
            RunStatus::Incomplete => ("prune_incomplete", "reached a limit"),
            RunStatus::Cancelled => ("prune_cancelled", "was stopped"),
            _ => ("prune_failed", "failed"),
        };
        let detail = format!("{} {what} after deleting {}", prune.summary.id, counted(prune.summary.deleted, "row"));
        Self { run: Some(prune.into()), ..Self::new(StatusCode::SERVICE_UNAVAILABLE, code, detail) }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::NotReady | ErrorKind::Unavailable => {
                tracing::error!(code = error.code(), %error, "a request could not be served");
                StatusCode::SERVICE_UNAVAILABLE
            }
        };
        let problem = Self::new(status, error.code(), detail(&error));
        let field = match error {
            Error::Invalid(violations) => return Self { errors: violations.into(), ..problem },
            Error::DateTooEarly | Error::DateInFuture | Error::InsideFloor { .. } => "beforeDate",
            Error::MalformedTicket => "approvalTicket",
            Error::UnknownTenant(_) => "tenant",
            _ => return problem,
        };
        Self { errors: [Violation { field: field.to_owned(), message: problem.detail.to_string() }].into(), ..problem }
    }
}

/// The engine's messages are written for operators: they name commands, and may quote a driver.
fn detail(error: &Error) -> String {
    let fixed = match error {
        Error::VersionConflict { expected, current, .. } => {
            return format!(
                "the policy is at version {current}, not {expected}; read it again and review what changed"
            );
        }
        Error::NotFound { kind, id, .. } => return format!("there is no {kind} {id:.64}"),
        Error::Approval(ApprovalError::Mismatch(how)) => {
            return format!("the ticket does not cover this prune: {how}. Prune as approved, or request a new ticket");
        }
        Error::Approval(ApprovalError::Unknown) => "the ticket is unknown; request one",
        Error::Approval(ApprovalError::NotApproved) => "the ticket is not approved; ask someone else to approve it",
        Error::Approval(ApprovalError::Expired) => "the ticket has expired; request a new one",
        Error::Approval(ApprovalError::UsedUp) => "the ticket is used up; request a new one",
        Error::UnknownTenant(_) => {
            "no source, policy or directory knows this tenant, and a hold on a mistyped id protects nothing; \
             check the id, or force it with `allowUnknown`"
        }
        Error::NotActivated | Error::RulesDiffer(_) => "nothing is deleted until an operator activates the rules",
        _ if error.kind() == ErrorKind::NotReady => "the service needs an operator's attention; its log has the cause",
        _ if error.kind() == ErrorKind::Unavailable => "a service that this one depends on is down; try again later",
        _ => return error.to_string(),
    };
    fixed.to_owned()
}

impl From<tokio::task::JoinError> for Problem {
    fn from(error: tokio::task::JoinError) -> Self {
        tracing::error!(%error, "a request's task died");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "the request failed; the server's log has the cause")
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).expect("it was a status");
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(self)).into_response();
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, "Bearer"),
            StatusCode::TOO_MANY_REQUESTS => (header::RETRY_AFTER, "5"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}
