//! An approval port for a company that already has a ticket service. Give it to the builder's `approval`.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Client, Response, StatusCode};
use retention_core::{
    Actor, RunSummary,
    ports::{Approval, ApprovalError, ISensitiveOperationApprovalPort, SensitiveOperation, StoreError, StoreResult},
};
use serde::Deserialize;
use serde_json::{Value, json};

/// The service compares a claim with the ticket and uses the ticket up in one step, so that not even a crash lets it
/// be used twice.
pub struct TicketService {
    /// The host's client, with its credentials and TLS.
    pub client: Client,
    /// Where `/claims` and `/outcomes` are.
    pub url: String,
}

#[derive(Deserialize)]
struct Granted {
    requester: String,
    approver: String,
}

impl TicketService {
    async fn post(&self, path: &str, body: Value) -> reqwest::Result<Response> {
        let request = self.client.post(format!("{}/{path}", self.url)).timeout(Duration::from_secs(10)).json(&body);
        // Errors reach the ledger, and a URL may hold a secret.
        request.send().await.map_err(reqwest::Error::without_url)
    }
}

fn unavailable(cause: impl ToString) -> ApprovalError {
    ApprovalError::Unavailable(cause.to_string())
}

#[async_trait]
impl ISensitiveOperationApprovalPort for TicketService {
    async fn confirm(&self, operation: &SensitiveOperation) -> Result<Approval, ApprovalError> {
        let SensitiveOperation { ticket, tenant, scopes, cutoff, rows, .. } = operation;
        let claim = json!({ "ticket": ticket, "tenant": tenant, "scopes": scopes, "before": cutoff, "rows": rows });
        let reply = self.post("claims", claim).await.map_err(unavailable)?;
        // Only an answer that names both people is a yes.
        let granted: Granted = match reply.status() {
            StatusCode::OK => reply.json().await.map_err(|_| unavailable("its answer cannot be read"))?,
            StatusCode::NOT_FOUND => return Err(ApprovalError::Unknown),
            StatusCode::CONFLICT => return Err(ApprovalError::UsedUp),
            StatusCode::GONE => return Err(ApprovalError::Expired),
            StatusCode::UNPROCESSABLE_ENTITY => {
                return Err(ApprovalError::Mismatch("its tenant, scopes, date or rows differ".to_owned()));
            }
            status => return Err(unavailable(status)),
        };
        let person = |id: &str| Actor::new(id).map(Some).map_err(unavailable);
        Ok(Approval { requester: person(&granted.requester)?, approver: person(&granted.approver)? })
    }

    async fn settle(&self, operation: &SensitiveOperation, outcome: Option<RunSummary>) -> StoreResult<()> {
        let reply = self.post("outcomes", json!({ "ticket": operation.ticket, "outcome": outcome })).await;
        match reply.map_err(StoreError::unavailable)?.status() {
            status if status.is_success() => Ok(()),
            status => Err(StoreError::unavailable(status)),
        }
    }
}
