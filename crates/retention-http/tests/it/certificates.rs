use retention_core::{ledger::Certificate, testing::key};
use retention_http::certificate_page;
use serde_json::json;

use crate::harness::*;

/// The JSON and the page of a prune that was held in part, and signed off.
async fn certificate() -> (String, String) {
    let (host, admin) = (Host::new().await, person("executor", "acme"));
    let hold = json!({ "reason": "</pre><script>alert(1)</script>", "until": "2023-03-01" });
    host.post(&admin, "/api/audit/holds", hold).await.expect(201);
    let prune = host.approved_prune("acme").await;
    let run = host.post(&admin, PRUNE, prune.clone()).await.expect(200);
    let verify = format!("/api/audit/tickets/{}/verify", prune["approvalTicket"].as_str().unwrap());
    host.post(&person("auditor", "acme"), &verify, json!({ "reason": "counts agree" })).await.expect(200);
    let path = format!("/api/audit/certificates/{}", run["id"].as_str().unwrap());
    (host.get(&admin, &path).await.text, host.get(&admin, &format!("{path}/page")).await.text)
}

#[tokio::test]
async fn the_page_shows_the_facts_as_text_and_holds_json_that_verifies() {
    let (_, page) = certificate().await;
    let (prose, json) = page.split_once(r#"<pre id="certificate">"#).unwrap();
    for fact in ["1 row<", "acme", "HttpRequest", "2023-12-21", ">requester", ">approver", "1 held", "counts agree"] {
        assert!(prose.contains(fact), "{fact}");
    }
    assert!(!page.contains("<script") && !page.contains("<b>"));

    let json = json.split_once("</pre>").unwrap().0.replace("&#34;", "\"").replace("&#60;", "<").replace("&#62;", ">");
    let body = serde_json::from_str::<Certificate>(&json).unwrap().verify(Some(key().public_key())).unwrap();
    assert_eq!((body.run.summary.deleted, body.holds.len()), (1, 1));
}

#[tokio::test]
async fn a_changed_certificate_gets_no_page() {
    let (json, _) = certificate().await;
    assert!(certificate_page(&serde_json::from_str(&json).unwrap()).is_ok());
    let changed = serde_json::from_str(&json.replace(r#""deleted":1"#, r#""deleted":9"#)).unwrap();
    assert!(certificate_page(&changed).unwrap_err().to_string().contains("was changed"));
}
