//! The console, nested in a host that knows cookies and bearer tokens.

use axum::{Router, extract::Request, middleware::map_request, routing::get};
use chrono::TimeDelta;
use retention_core::{
    Scope,
    ports::{StoreError, StoreErrorKind},
    testing::{TestRow, root},
};
use tokio::{net::TcpListener, process::Command};

use crate::harness::*;

const SOURCES: [(Scope, &str, i64); 6] = [
    (Scope::Activity, "activity", 900),
    (Scope::EntityChange, "changes", 700),
    (Scope::Security, "logins", 1100),
    (Scope::Exception, "errors", 500),
    (Scope::ExternalRequest, "calls", 300),
    (Scope::Communication, "jobs", 150),
];

/// A credential is `NAME@TENANT`.
async fn authenticate(mut request: Request) -> Request {
    let header = |name, prefix| request.headers().get(name)?.to_str().ok()?.strip_prefix(prefix)?.split_once('@');
    if let Some((name, of)) = header("authorization", "Bearer ").or_else(|| header("cookie", "session=")) {
        let principal = person(name, of);
        request.extensions_mut().insert(principal);
    }
    request
}

/// Acme has rows in every scope. The last run failed, two days ago, and deleted nothing.
async fn busy_host() -> Host {
    let host =
        Host::with(|builder| builder.sources(SOURCES.map(|(scope, table, _)| TestRow::source(scope, table)))).await;
    for (table, span) in SOURCES.map(|(_, table, span)| (table, span)).into_iter().chain([("requests", 420)]) {
        let ages = (0..span).flat_map(|age| (0..1 + (span - age) * 3 / span + age * age % 37 / 12).map(move |_| age));
        host.store.insert(table, &ages.zip(100..).map(|(age, id)| TestRow::new(id, "acme", age)).collect::<Vec<_>>());
    }
    host.store.hook.set(|call| async move {
        if call == "delete" { Err(StoreError::new(StoreErrorKind::Rejected, "by a trigger")) } else { Ok(()) }
    });
    host.engine.run(&root()).await.unwrap();
    host.store.hook.clear();
    host.clock.advance(TimeDelta::days(2));
    host
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn two_people_go_from_policy_to_certificate_in_chromium() {
    let chromium = std::env::var("RETENTION_TEST_CHROMIUM").expect("RETENTION_TEST_CHROMIUM names the browser");
    let host = busy_host().await;
    let (requests, logins) = (host.rows().len(), host.store.ids("logins"));
    let pause = host.pause("delete");
    let nested = Router::new()
        .nest("/admin/retention", host.api.router().merge(retention_http::console()))
        .route("/let-the-prune-go-on", get(async move || pause.lift()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/admin/retention", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, nested.layer(map_request(authenticate))).into_future());

    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/journey.js");
    let journey = Command::new("node").args([script, &chromium, &url]).output().await.expect("Node.js is installed");
    assert!(journey.status.success(), "{}", String::from_utf8_lossy(&journey.stderr));

    let certified: usize = String::from_utf8(journey.stdout).unwrap().trim().parse().unwrap();
    assert!(certified > 0);
    assert_eq!(host.rows().len(), requests - certified);
    assert!(host.rows().starts_with(&[1, 3, 4, 5, 6, 7]), "the held row and other tenants' rows stay");
    assert_eq!(host.store.ids("logins"), logins);
}
