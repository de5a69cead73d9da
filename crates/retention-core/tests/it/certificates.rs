use retention_core::ledger::{Certificate, CertificateBody, SigningKey};

use crate::site::*;

/// A verified prune of one of `a`'s two rows; the other is held.
async fn pruned() -> (Site, Retention, String) {
    let site = Site::new(&[TestRow::new(1, "a", 100), TestRow::new(2, "a", 200), TestRow::new(3, "rival", 100)]);
    let engine = site.start().await;
    let request = HoldRequest { until: Some(days_ago(150)), ..HoldRequest::new(tenant("a"), "case \" 7 \\") };
    assert!(engine.place_hold(&root(), request).await.unwrap().confirmed);
    let ticket = approved(&engine, &older_than(50)).await;
    let id = prune(&engine, &older_than(50), &ticket).await.unwrap().summary.id;
    engine.verify_ticket(&member("auditor", "a"), &ticket, None).await.unwrap();
    (site, engine, id)
}

fn verify(text: &str) -> Result<CertificateBody> {
    serde_json::from_str::<Certificate>(text).unwrap().verify(Some(key().public_key()))
}

async fn issue(engine: &Retention, id: &str) -> Result<String> {
    Ok(serde_json::to_string(&engine.certificate(&root(), id, Some(&tenant("a"))).await?).unwrap())
}

#[tokio::test(start_paused = true)]
async fn a_certificate_verifies_offline_however_it_is_indented_and_cites_the_ledger() {
    let (site, engine, id) = pruned().await;
    let text = issue(&engine, &id).await.unwrap();
    let body = verify(&text).unwrap();
    assert_eq!(verify(&text.replace(",\"", ",\r\n\t\"").replace("\":", "\" : ")).unwrap(), body);

    let authority = body.run.summary.prune.as_ref().unwrap();
    assert_eq!((&authority.requester, &authority.approver), (&Some(actor("requester")), &Some(actor("operator"))));
    assert_eq!((body.run.summary.deleted, body.holds.len(), body.verified.unwrap().actor), (1, 1, actor("auditor")));
    let cited: Vec<_> = body.entries.iter().map(|entry| entry.event.as_str()).collect();
    assert_eq!(
        cited,
        ["holdPlaced", "ticketChanged", "ticketChanged", "intent", "details", "outcome", "ticketChanged"]
    );
    for citation in &body.entries {
        assert_eq!(site.lines()[citation.seq as usize - 1].parse::<ledger::Checkpoint>().unwrap().hash, citation.hash);
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_certificate_or_another_key_is_refused() {
    let (_, engine, id) = pruned().await;
    let text = issue(&engine, &id).await.unwrap();
    for (from, to) in [("\"deleted\":1", "\"deleted\":2"), ("erasure request", "erasure  request")] {
        assert_eq!(refusal(verify(&text.replace(from, to))), "invalid");
    }
    let foreign = SigningKey::from_seed([9; 32]);
    engine.rotate_key(&root(), &foreign).await.unwrap();
    let certificate = serde_json::from_str::<Certificate>(&text).unwrap();
    assert_eq!(refusal(certificate.verify(Some(foreign.public_key()))), "invalid");
    let forged = text.replace(certificate.signature(), &"0".repeat(128));
    assert_eq!(refusal(verify(&forged)), "invalid");
}

#[tokio::test(start_paused = true)]
async fn a_runs_certificate_holds_one_tenants_counts_and_nothing_of_others() {
    let site = Site::new(&[old("a", [1]), old("rival", 2..=9)].concat());
    let engine = site.start().await;
    save(&engine, "a", every(40)).await;
    assert!(hold(&engine, "rival-held").await.confirmed);
    let id = run(&engine).await.summary.id;
    assert_eq!(refusal(engine.certificate(&root(), &id, None).await), "invalid");
    let text = issue(&engine, &id).await.unwrap();
    let run = verify(&text).unwrap().run;
    assert_eq!((run.summary.deleted, run.details.results[0].policy_version, text.contains("rival")), (1, 1, false));
}

#[tokio::test(start_paused = true)]
async fn nothing_that_was_changed_in_the_state_store_gets_signed() {
    let (site, engine, id) = pruned().await;
    site.corrupt("ticket/", |value| value.replace("auditor", "impostor").replace("erasure", "impostor"));
    assert!(!issue(&engine, &id).await.unwrap().contains("impostor"));
    for (record, from, to) in [("hold/", "case", "other"), ("run/", "\"deleted\":1", "\"deleted\":0")] {
        site.corrupt(record, |value| value.replace(from, to));
        assert_eq!(refusal(issue(&engine, &id).await), "state_damaged");
        engine.repair_state(&root()).await.unwrap();
    }
    site.state.tamper(|log, _| log.values_mut().for_each(|line| *line = line.replace("erasure", "other")));
    assert_eq!(refusal(issue(&engine, &id).await), "ledger_broken");
}
