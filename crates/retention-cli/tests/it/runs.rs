use std::{fs, process::Child};

use serde_json::json;

use crate::site::{CONFIG, Reply, Site, mentions, wait_until};

const ALL: [i64; 6] = [1, 2, 3, 4, 5, 6];
const BACKLOG: i64 = 20_000;

#[test]
fn nothing_goes_before_the_state_exists_and_the_rules_are_activated() {
    let site = Site::configured("");
    mentions(&site.refusal("state_missing", "run"), &["retention state init"]);
    assert!(!site.path("retention-state.db").exists() && !site.path("retention.key").exists());
    assert_eq!(site.json(0, "state init")["created"], true);
    assert_eq!(site.json(0, "state init")["created"], false);
    mentions(&site.refusal("confirmation_required", "activate"), &["--yes"]);
    mentions(&site.refusal("not_activated", "run"), &["retention activate"]);
    assert_eq!(site.survivors(), ALL);

    assert_eq!(site.json(0, "activate --yes")["preview"]["expired"], 2);
    let run = site.json(0, "run --tenant zeta");
    assert_eq!((&run["status"], &run["deleted"]), (&json!("succeeded"), &json!(1)));
    assert_eq!(run["results"][0]["tenant"], "zeta");
    mentions(&site.ok("run").stdout, &["succeeded: 1 row deleted", "does not return it to the disk"]);
    assert_eq!(site.survivors(), [1, 2, 4, 5]);
    assert_eq!(site.json(0, "history")["overdue"], false);
    assert_eq!(site.json(0, &format!("history {}", run["id"]))["deleted"], 1);
}

#[test]
fn changed_rules_and_a_disabled_cleanup_delete_nothing() {
    let site = Site::active("");
    site.write("retention.toml", format!("{CONFIG}[defaults]\nrequest = 40"));
    mentions(&site.refusal("rules_differ", "run"), &["40 days, was 180 days"]);
    site.write("retention.toml", format!("enabled = false\n{CONFIG}"));
    assert_eq!(site.json(0, "run")["status"], "disabled");
    assert_eq!(site.survivors(), ALL);
}

#[test]
fn a_missing_table_fails_preview_check_and_run_and_the_healthy_one_is_purged() {
    let site = Site::active(&CONFIG[CONFIG.find("[[sources]]").unwrap()..].replace("events", "renamed"));
    assert_eq!(site.json(1, "preview")["expired"], 2);
    mentions(&site.exits(1, "check").stdout, &["error: renamed", "Check failed"]);
    assert_eq!(site.json(1, "run")["status"], "failed");
    assert_eq!(site.survivors(), [1, 2, 4, 5]);
}

#[test]
fn reaching_the_cap_is_incomplete_and_the_next_run_goes_on() {
    let site = Site::active("[limits]\nbatch_size = 1\nmax_batches = 1\nmax_runtime = \"30m\"\nmax_replica_lag = 60");
    assert_eq!(site.json(1, "run")["status"], "incomplete");
    assert_eq!(site.json(0, "run")["deleted"], 1);
    assert_eq!(site.survivors(), [1, 2, 4, 5]);
}

#[test]
fn a_lost_state_is_a_refusal_and_never_a_fresh_start() {
    let site = Site::active("");
    fs::remove_file(site.path("retention-state.db")).unwrap();
    for command in ["run", "preview", "activate --yes", "hold list", "ledger export", "ledger verify", "state repair"] {
        site.refusal("state_missing", command);
    }
    assert!(!site.path("retention-state.db").exists());
    assert_eq!(site.survivors(), ALL);
}

#[test]
fn a_mistyped_audit_path_makes_no_file_and_the_journal_mode_stays() {
    let site = Site::active("[state]\nurl = \"sqlite://audit.db\"");
    site.ok("run");
    assert_eq!(site.sql("audit.db", "SELECT journal_mode = 'delete' FROM pragma_journal_mode"), [1]);

    let site = Site::active("");
    assert_eq!(site.sql("retention-state.db", "SELECT journal_mode = 'wal' FROM pragma_journal_mode"), [1]);
    site.edit("retention.toml", "audit.db", "audti.db?mode=rwc");
    mentions(&site.exits(1, "run").stdout, &["audti.db", "no such file"]);
    assert!(!site.path("audti.db").exists());
}

#[test]
fn a_closed_pipe_is_no_failure() {
    let site = Site::active("");
    for command in ["ledger export", "run", "completions bash"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let reply = Reply::from(site.command(command).stdout(writer).output().unwrap());
        assert_eq!((reply.status, reply.stderr.as_str()), (Some(0), ""));
    }
}

fn backlog(site: &Site) -> i64 {
    site.sql("audit.db", "SELECT count(*) FROM events WHERE tenant = 'big'")[0]
}

/// A run that has deleted something, and would need minutes for the rest.
fn run_under_way() -> (Site, Child) {
    let site = Site::active("[limits]\nbatch_size = 10\nrows_per_second = 100");
    site.sql(
        "audit.db",
        &format!(
            "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {BACKLOG})
             INSERT INTO events SELECT 100 + i, 'big', 1500000000 + i FROM n"
        ),
    );
    let run = site.start("run --json");
    wait_until(|| backlog(&site) < BACKLOG);
    site.write("retention.toml", CONFIG);
    (site, run)
}

#[cfg(unix)]
#[test]
fn a_signal_cancels_between_batches_with_an_exact_count_and_a_second_run_meanwhile_is_busy() {
    for signal in ["INT", "TERM"] {
        let (site, run) = run_under_way();
        assert_eq!(site.json(2, "run")["status"], "busy");
        let kill = format!("kill -{signal} {}", run.id());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        let reply = Reply::from(run.wait_with_output().unwrap());
        let report = reply.json();
        assert_eq!((reply.status, &report["status"]), (Some(1), &json!("cancelled")));
        assert_eq!(report["deleted"], BACKLOG + 6 - site.survivors().len() as i64);
        assert_eq!(site.json(0, "history")["items"][0]["status"], "cancelled");
    }
}

#[test]
fn after_a_kill_a_hold_is_unconfirmed_and_the_next_run_closes_the_orphan() {
    let (site, mut run) = run_under_way();
    run.kill().unwrap();
    run.wait().unwrap();
    let hold = site.exits(1, "hold place --tenant acme --until 2001-01-01 --reason audit --json");
    assert_eq!(hold.json()["confirmed"], false);
    mentions(&hold.stderr, &["recorded, not confirmed"]);

    assert_eq!(site.json(0, "run")["status"], "succeeded");
    assert_eq!(site.survivors(), [1, 2, 4, 5]);
    let orphan = &site.json(0, "history")["items"][1];
    assert_eq!((&orphan["status"], &orphan["exact"]), (&json!("interrupted"), &json!(false)));
    site.ok("ledger verify");
}
