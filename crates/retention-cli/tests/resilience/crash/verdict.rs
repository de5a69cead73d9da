//! What must be true after a round, once the faults have stopped.

use serde_json::Value;

use super::round::{CHANGES, Change, LONG_DAYS, ROWS, Round, SHORT_DAYS, Storm};
use crate::{
    database::{Ids, Row},
    world::{DEFAULT_DAYS, TENANTS, World, assert_honest, row},
};

/// Whether a row may go once these changes are in force.
fn may_go(row: &Row, changes: &[Change]) -> bool {
    let own = CHANGES.into_iter().find(|change| change.tenant() == row.tenant).unwrap();
    match (own, changes.contains(&own)) {
        (Change::Hold, true) | (Change::Release, false) => false,
        (Change::Lengthen, true) => row.days_old > LONG_DAYS,
        (Change::Shorten, true) => row.days_old > SHORT_DAYS,
        _ => row.days_old > DEFAULT_DAYS,
    }
}

pub(super) fn judge(round: &Round, storm: &Storm) {
    let world = &round.world;
    let (recorded, gone) = (recorded_changes(world), world.gone());
    let unsure = usize::from(storm.unsure.is_some());

    let ever_free = world.inserted(|row| may_go(row, &[]) || may_go(row, &recorded));
    assert_eq!(&gone - &ever_free, Ids::new(), "these rows had to stay");
    for confirmation in &storm.confirmations {
        let change = confirmation.change;
        assert!(recorded.contains(&change), "{change:?} succeeded, and then was lost");
        let outlived = |row: &Row| confirmation.present.contains(&row.id) || row.id >= confirmation.next_id;
        let protected = world.inserted(|row| row.tenant == change.tenant() && outlived(row) && !may_go(row, &[change]));
        assert_eq!(&gone & &protected, Ids::new(), "these rows went after {change:?} was confirmed");
    }

    world.assert_next_run_leaves(|row| !may_go(row, &recorded));

    let mut history = world.history();
    assert_eq!(history.pop().unwrap()["status"], "succeeded");
    assert!(history.len() == 1 || (history.is_empty() && gone.is_empty()), "rows went with no intent: {history:?}");
    for run in history.iter().chain(storm.printed.iter().filter(|printed| printed.get("status").is_some())) {
        assert_ne!(run["status"], "running", "{run}");
        assert_honest(run, gone.len(), unsure);
        if run["status"] == "succeeded" {
            let due = world.inserted(|row| row.id < ROWS && may_go(row, &[]) && may_go(row, &recorded));
            assert_eq!(&due - &gone, Ids::new(), "these rows were left by a run that reported success: {run}");
        }
        if let (Some(results), true) = (run["results"].as_array(), run["exact"] == true && unsure == 0) {
            for tenant in TENANTS {
                let own = results.iter().filter(|result| result["tenant"] == tenant);
                let counted: u64 = own.map(|result| result["deleted"].as_u64().unwrap()).sum();
                assert_eq!(counted as usize, gone.iter().filter(|id| row(**id).tenant == tenant).count(), "{run}");
            }
        }
    }
    if round.is_archived {
        assert_archived_once(world);
    }
}

/// A command that failed may have been recorded all the same.
fn recorded_changes(world: &World) -> Vec<Change> {
    let [holds, policies] = ["hold list", "policy list"].map(|list| world.site.json(0, list)["items"].take());
    let find = |list: &Value, change: Change| {
        list.as_array().unwrap().iter().find(|item| item["tenant"] == change.tenant()).cloned()
    };
    let is_recorded = |change: &Change| match change {
        Change::Hold => find(&holds, *change).is_some(),
        Change::Release => !find(&holds, *change).expect("the first hold is lost")["released"].is_null(),
        Change::Lengthen | Change::Shorten => find(&policies, *change).is_some(),
    };
    CHANGES.into_iter().filter(is_recorded).collect()
}

fn assert_archived_once(world: &World) {
    world.site.ok("archive verify");
    let mut archived = Ids::new();
    for tenant in TENANTS {
        for line in world.site.ok(&format!("archive cat --tenant {tenant}")).stdout.lines() {
            let stored = &serde_json::from_str::<Value>(line).unwrap()["row"];
            let id = stored.get("id").unwrap_or(&stored["_id"]);
            let id = id.as_i64().or_else(|| id.get("$numberLong").unwrap_or(id).as_str()?.parse().ok()).expect(line);
            assert_eq!(row(id).tenant, tenant, "{line}");
            assert!(archived.insert(id), "printed twice: {line}");
        }
    }
    assert_eq!(&world.gone() - &archived, Ids::new(), "these rows are in neither the database nor the archive");
}
