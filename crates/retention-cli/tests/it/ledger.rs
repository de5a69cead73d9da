use std::fs;

use crate::site::{Site, mentions};

#[test]
fn an_export_verifies_offline_and_damage_is_named() {
    let (site, auditor) = (Site::active(""), Site::empty());
    site.ok("run");
    let export = site.ok("ledger export").stdout;
    auditor.write("key.txt", site.ok("ledger key").stdout);
    auditor.write("checkpoint", site.ok("ledger checkpoint").stdout);
    auditor.write("ledger.jsonl", format!("\u{feff}{}", export.replace('\n', "\r\n")));
    let verify = "ledger verify ledger.jsonl --public-key key.txt --checkpoint checkpoint";
    assert_eq!(auditor.json(0, verify)["entries"], export.lines().count());
    mentions(&auditor.ok("ledger verify ledger.jsonl").stdout, &["only consistency"]);
    let stranger = Site::active("").ok("ledger key").stdout;
    auditor.exits(1, &format!("ledger verify ledger.jsonl --public-key {stranger}"));

    let cut: String = export.split_inclusive('\n').take(3).collect();
    for (damaged, entry) in [(export.replace(":180,", ":181,"), 2), (cut, 4), (String::new(), 1)] {
        auditor.write("ledger.jsonl", damaged);
        assert_eq!(auditor.json(1, verify)["entry"], entry);
        mentions(&auditor.exits(1, verify).stderr, &[&format!("entry {entry}")]);
    }
}

#[test]
fn a_lost_key_stops_writing_but_not_reading_and_is_never_replaced() {
    let site = Site::active("");
    site.rename("retention.key", "backup.key");
    for command in ["run", "state init", "ledger rotate", "hold place --tenant acme --reason case"] {
        mentions(&site.refusal("key_missing", command), &["retention.key", "restore"]);
    }
    assert!(!site.path("retention.key").exists() && !site.path("retention.key.new").exists());
    for command in ["preview", "history", "policy get --tenant acme", "hold list", "ledger key", "ledger export"] {
        site.ok(command);
    }
    assert_eq!(site.json(0, "ledger verify")["trusted"], false);

    site.write("retention.key", Site::active("").read("retention.key"));
    site.refusal("key_mismatch", "run");
    site.rename("backup.key", "retention.key");
    assert_eq!(site.json(0, "run")["deleted"], 2);
}

#[test]
fn rotation_keeps_the_old_key_and_recovers_from_a_kill_at_either_step() {
    let site = Site::active("");
    let (first_public, first) = (site.ok("ledger key").stdout, site.read("retention.key"));

    // Killed after storing the new key.
    let second = Site::active("").read("retention.key");
    site.write("retention.key.new", &second);
    site.ok("run");
    let rotated = site.json(0, "ledger rotate");
    assert_eq!(site.read("retention.key"), second);
    assert_eq!(site.read(rotated["retiredKeyFile"].as_str().unwrap()), first);

    // Killed after the ledger took it.
    site.rename("retention.key", "retention.key.new");
    site.write("retention.key", &first);
    site.ok("run");
    assert_eq!(site.json(0, "ledger rotate")["publicKey"], rotated["publicKey"]);
    assert_eq!(site.read("retention.key"), second);

    assert_ne!(site.json(0, "ledger rotate")["publicKey"], rotated["publicKey"]);
    site.ok("run");
    site.ok(&format!("ledger verify --public-key {first_public}"));
}

#[test]
fn a_key_in_a_variable_signs_and_rotates() {
    let mut site = Site::configured("[ledger]\nkey_env = \"SITE_KEY\"");
    mentions(&site.refusal("key_missing", "state init"), &["export SITE_KEY="]);
    site.variables = vec![("SITE_KEY", format!("retention-key-v1:{}", "ab".repeat(32)))];
    site.activate();
    site.refusal("usage", "ledger rotate");
    site.ok("ledger rotate --new-key next.key");
    site.refusal("key_mismatch", "run");
    site.variables = vec![("SITE_KEY", site.read("next.key"))];
    assert_eq!(site.json(0, "run")["deleted"], 2);
}

#[test]
fn a_state_restored_from_an_old_backup_stops_runs_until_it_is_acknowledged() {
    let site = Site::active("[ledger]\ncheckpoint_url = \"file://checkpoints\"");
    fs::copy(site.path("retention-state.db"), site.path("backup.db")).unwrap();
    site.ok("hold place --tenant acme --reason case");
    site.rename("backup.db", "retention-state.db");
    site.refusal("ledger_lost", "run");
    site.exits(1, "ledger verify");
    site.ok("hold place --tenant acme --reason again");
    site.ok("ledger acknowledge --reason restored");
    site.ok("run");
    assert_eq!(site.survivors(), [1, 2, 3, 4, 5]);
}

#[test]
fn a_damaged_state_is_refused_and_repaired_from_the_ledger() {
    let site = Site::active("");
    site.ok("hold place --tenant acme --reason case");
    site.sql("retention-state.db", "DELETE FROM retention_state WHERE value LIKE '%\"case\"%'");
    mentions(&site.refusal("state_damaged", "run"), &["retention state repair"]);
    site.ok("state repair");
    site.ok("run");
    assert_eq!(site.survivors(), [1, 2, 3, 4, 5]);
}
