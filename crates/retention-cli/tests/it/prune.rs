use serde_json::json;

use crate::site::{Site, days_ago, mentions};

#[test]
fn the_seven_steps_lead_from_a_ticket_to_a_certificate_that_verifies_offline() {
    let site = Site::active("");
    let rows = format!("--tenant acme --before {} --scope http-request", days_ago(50));
    let requested =
        site.json(0, &format!("ticket request {rows} --purpose erasure --backup nightly --actor requester"));
    assert_eq!(requested["preview"]["expired"], 2);
    let ticket = requested["ticket"].as_str().unwrap();
    site.refusal("ticket_not_approved", &format!("prune {rows} --ticket {ticket}"));
    site.refusal("self_approval", &format!("ticket approve {ticket} --actor Requester"));
    let approved = site.ok(&format!("ticket approve {ticket} --valid-for 2h --actor approver")).stdout;
    site.refusal("ticket_mismatch", &format!("prune {} --ticket {ticket}", rows.replace(&days_ago(50), &days_ago(40))));
    assert_eq!(site.survivors(), [1, 2, 3, 4, 5, 6]);

    let as_printed = approved.split('`').nth(1).unwrap().strip_prefix("retention ").unwrap();
    let prune = site.json(0, as_printed);
    assert_eq!((&prune["deleted"], &prune["verification"]["leftDeletable"]), (&json!(2), &json!(0)));
    assert_eq!(site.survivors(), [1, 4, 5, 6]);
    site.refusal("ticket_used_up", as_printed);
    site.ok(&format!("ticket verify {ticket} --actor verifier"));
    assert_eq!(site.json(0, &format!("ticket show {ticket}"))["status"], "verified");
    mentions(&site.ok(&format!("certificate {} --html", prune["id"])).stdout, &["<html", "approver"]);

    let (auditor, key) = (Site::empty(), site.ok("ledger key").stdout);
    auditor.write("proof.json", site.ok(&format!("certificate {}", prune["id"])).stdout);
    let proof = auditor.json(0, &format!("certificate verify proof.json --public-key {key}"));
    assert_eq!((&proof["trusted"], &proof["run"]["deleted"]), (&json!(true), &json!(2)));
    mentions(&auditor.ok("certificate verify proof.json").stdout, &["only consistency", "verifier"]);
    auditor.edit("proof.json", "erasure", "cleanup");
    assert_eq!(auditor.json(1, "certificate verify proof.json")["errorCode"], "certificate_invalid");
}

#[test]
fn bad_dates_and_rejected_tickets_are_refused() {
    let site = Site::active("");
    let request = |before: &str| format!("ticket request --tenant acme --before {before} --purpose erasure");
    site.refusal("date_too_early", &request("1700-01-01"));
    site.refusal("date_in_future", &request("2999-01-01"));
    mentions(&site.refusal("inside_floor", &request(&days_ago(5))), &["HttpRequest", "latest date allowed"]);

    let ticket = &site.json(0, &request("2020/3/1T08:00+08:00"));
    assert_eq!(ticket["cutoff"], "2020-03-01T00:00:00Z");
    site.ok(&format!("ticket reject {}", ticket["ticket"]));
    site.refusal("wrong_state", &format!("ticket approve {} --actor approver", ticket["ticket"]));
    mentions(&site.ok("ticket list").stdout, &["rejected", "2020-03-01T00:00:00Z"]);
}

#[test]
fn the_certificate_for_a_tenant_leaves_out_the_platforms_holds_and_the_operators_copy_warns() {
    let site = Site::active("");
    site.ok("hold place --all-tenants --until 2001-01-01 --reason 'inquiry into zeta'");
    let run = &site.json(0, "run")["id"];
    let operators = site.ok(&format!("certificate {run} --tenant acme --html"));
    mentions(&operators.stdout, &["inquiry into zeta", "Not for the tenant"]);

    let as_printed = operators.stderr.split('`').nth(1).unwrap().strip_prefix("retention ").unwrap();
    let (page, json) = (site.ok(&format!("{as_printed} --html")), site.ok(as_printed));
    for trace in ["zeta", "hold-", "holdPlaced", "Not for the tenant", "warning:"] {
        assert!(!format!("{page:?}{json:?}").contains(trace), "{trace}");
    }
    site.write("proof.json", json.stdout);
    assert_eq!(site.json(0, "certificate verify proof.json")["run"]["deleted"], 1);
}
