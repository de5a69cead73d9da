//! Prunes on the word of a mock ticket service on loopback.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, extract::State, http::StatusCode, routing::post};
use retention_core::{
    PruneRequest, RunControl, Scope,
    testing::{self, MemoryStore, TestRow, actor, days_ago, root, tenant},
};
use retention_examples::ticket_service::TicketService;
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[derive(Default)]
struct Desk {
    used: bool,
    outcomes: Vec<Value>,
}
type SharedDesk = State<Arc<Mutex<Desk>>>;

async fn claim(State(desk): SharedDesk, Json(claim): Json<Value>) -> Result<Json<Value>, StatusCode> {
    let approved =
        json!({ "ticket": "OPS-1", "tenant": "acme", "scopes": ["Security"], "before": days_ago(10), "rows": 1 });
    match claim["ticket"].as_str().unwrap() {
        "OPS-1" if claim != approved => Err(StatusCode::UNPROCESSABLE_ENTITY),
        "OPS-1" if std::mem::replace(&mut desk.lock().unwrap().used, true) => Err(StatusCode::CONFLICT),
        "OPS-1" => Ok(Json(json!({ "requester": "support", "approver": "compliance" }))),
        "OLD" => Err(StatusCode::GONE),
        "DOWN" => Err(StatusCode::BAD_GATEWAY),
        "GARBLED" => Ok(Json(json!({}))),
        _ => Err(StatusCode::NOT_FOUND),
    }
}

#[tokio::test]
async fn only_the_prune_that_the_service_approved_deletes_and_only_once() {
    let (desk, listener) = (Arc::<Mutex<Desk>>::default(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("http://{}", listener.local_addr().unwrap());
    let settle =
        async |State(desk): SharedDesk, Json(outcome): Json<Value>| desk.lock().unwrap().outcomes.push(outcome);
    let mock = Router::new().route("/claims", post(claim)).route("/outcomes", post(settle)).with_state(desk.clone());
    tokio::spawn(axum::serve(listener, mock).into_future());

    let rows = [TestRow::new(1, "acme", 20), TestRow::new(2, "acme", 5), TestRow::new(3, "globex", 20)];
    let store = MemoryStore::with("events", &rows);
    let service = TicketService { client: reqwest::Client::builder().no_proxy().build().unwrap(), url };
    let builder = testing::builder(store.clone()).source(TestRow::source(Scope::Security, "events"));
    let engine = testing::start(builder.approval(service)).await;
    let prune = async |ticket, whose, days| {
        let request =
            PruneRequest { tenant: tenant(whose), before: days_ago(days), scopes: Some(vec![Scope::Security]) };
        engine.prune(&root(), &request, ticket, &RunControl::default()).await
    };

    for (ticket, whose, days, refusal) in [
        ("OPS-2", "acme", 10, "ticket_unknown"),
        ("OLD", "acme", 10, "ticket_expired"),
        ("DOWN", "acme", 10, "approval_unavailable"),
        ("GARBLED", "acme", 10, "approval_unavailable"),
        ("OPS-1", "globex", 10, "ticket_mismatch"),
        ("OPS-1", "acme", 1, "ticket_mismatch"),
    ] {
        assert_eq!(prune(ticket, whose, days).await.unwrap_err().code(), refusal, "{ticket}");
    }
    assert_eq!(store.ids("events"), [1, 2, 3]);

    let report = prune("OPS-1", "acme", 10).await.unwrap();
    assert_eq!(report.summary.prune.unwrap().approver, Some(actor("compliance")));
    let deleted: Vec<_> = desk.lock().unwrap().outcomes.iter().map(|told| told["outcome"]["deleted"].clone()).collect();
    assert_eq!(deleted, [1]);

    store.insert("events", &[TestRow::new(4, "acme", 20)]);
    assert_eq!(prune("OPS-1", "acme", 10).await.unwrap_err().code(), "ticket_used_up");
    assert_eq!(store.ids("events"), [2, 3, 4]);
}
