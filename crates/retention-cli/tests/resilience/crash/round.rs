//! One run under faults, while rows arrive and the rules change.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex,
        atomic::{AtomicBool, AtomicI64, Ordering::SeqCst},
    },
    thread::{self, sleep},
    time::Duration,
};

use serde_json::Value;

use super::{dice::Dice, proxy::Proxy};
use crate::{
    database::{Database, Ids},
    site::{policy, wait_until},
    world::{TENANTS, World, configuration, paced},
};

pub(super) const ROWS: i64 = 400;
const ROWS_PER_SECOND: u32 = 60;
/// Undisturbed, a run lasts at least this long.
pub(super) const RUN_TIME: Duration = Duration::from_secs(2);
const LONGEST_OUTAGE: Duration = Duration::from_secs(3);
const MAX_INSERTS: i64 = 60;

pub(super) const LONG_DAYS: i64 = 365;
pub(super) const SHORT_DAYS: i64 = 30;

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    Kill,
    Restart,
    CutAudit,
    CutState,
    LoseDeleteReply,
    LoseStateReply,
}

const FAULTS: [Fault; 6] =
    [Fault::Kill, Fault::Restart, Fault::CutAudit, Fault::CutState, Fault::LoseDeleteReply, Fault::LoseStateReply];

/// Each change has a tenant to itself.
#[derive(Clone, Copy, Debug, Hash, PartialEq)]
pub(super) enum Change {
    Hold,
    Lengthen,
    Shorten,
    /// Of a hold that was placed before the run.
    Release,
}

pub(super) const CHANGES: [Change; 4] = [Change::Hold, Change::Lengthen, Change::Shorten, Change::Release];

impl Change {
    pub(super) fn tenant(self) -> &'static str {
        TENANTS[self as usize]
    }
}

pub(super) struct Round {
    pub(super) dice: Dice,
    pub(super) world: World,
    pub(super) is_archived: bool,
    faults: BTreeSet<Fault>,
    first_hold: String,
    next_id: AtomicI64,
    begun: AtomicBool,
    running: AtomicBool,
    hits: Mutex<BTreeSet<Fault>>,
}

/// What the test saw meanwhile.
pub(super) struct Storm {
    /// What the run printed.
    pub(super) printed: Option<Value>,
    pub(super) confirmations: Vec<Confirmation>,
    /// A row whose insert got no answer.
    pub(super) unsure: Option<i64>,
}

/// A change whose command succeeded.
pub(super) struct Confirmation {
    pub(super) change: Change,
    /// The rows that were there just afterwards.
    pub(super) present: Ids,
    /// Rows from this id on came later.
    pub(super) next_id: i64,
}

fn archive(is_archived: bool, folder: &std::path::Path) -> String {
    if is_archived { format!("[archive]\nurl = \"file://{}\"\n", folder.display()) } else { String::new() }
}

impl Round {
    /// Every twelve seeds in a row have each fault with the archive and without. One round in three has a second fault.
    pub(super) fn new(seed: u64, server: &Database) -> Self {
        let (dice, is_archived) = (Dice(seed), (seed + seed / 6) % 2 == 1);
        let database = server.create(&format!("round_{seed}"));
        let mut faults = BTreeSet::from([FAULTS[seed as usize % FAULTS.len()]]);
        faults.extend(FAULTS.get(dice.below(3 * FAULTS.len() as u64, "second fault") as usize));
        if database.url.starts_with("sqlite") {
            faults = [Fault::Kill].into();
        }

        let world = World::inactive(database, ROWS);
        world.site.write("long.json", policy(LONG_DAYS).to_string());
        world.site.write("short.json", policy(SHORT_DAYS).to_string());
        let mut this = Self {
            dice,
            world,
            is_archived,
            faults,
            first_hold: String::new(),
            next_id: ROWS.into(),
            begun: false.into(),
            running: false.into(),
            hits: Mutex::default(),
        };
        this.configure(None, "");
        this.world.site.activate();
        let hold = this.world.site.json(0, &format!("hold place --tenant {} --reason old", Change::Release.tenant()));
        this.first_hold = hold["id"].as_str().unwrap().to_owned();
        this
    }

    fn configure(&self, proxies: Option<&[Proxy; 2]>, limits: &str) {
        let World { site, database: Database { url, .. }, .. } = &self.world;
        let [audit, state] = match proxies {
            Some([audit, state]) => [&*audit.url, &state.url],
            None if url.starts_with("sqlite") => [url, "sqlite://state.db"],
            None => [&**url, url],
        };
        let more = archive(self.is_archived, &site.path("archive")) + limits;
        site.write("retention.toml", configuration(audit, state, &more));
    }

    pub(super) fn wants_restart(&self) -> bool {
        self.faults.contains(&Fault::Restart)
    }

    /// Whether its run has recorded an intent, or never will.
    pub(super) fn has_begun(&self) -> bool {
        self.begun.load(SeqCst)
    }

    pub(super) fn note_if_running(&self, fault: Fault) {
        if self.running.load(SeqCst) {
            self.hits.lock().unwrap().insert(fault);
        }
    }

    /// The faults that came after the run's intent and before its end.
    pub(super) fn hits(&self) -> BTreeSet<Fault> {
        self.hits.lock().unwrap().clone()
    }

    pub(super) fn storm(&self) -> Storm {
        let url = &self.world.database.url;
        let proxies = (!url.starts_with("sqlite")).then(|| [Proxy::to(url), Proxy::to(url)]);
        self.configure(proxies.as_ref(), &paced(ROWS_PER_SECOND));
        let storm = thread::scope(|scope| {
            let writer = scope.spawn(|| self.write());
            let changes = CHANGES.map(|change| scope.spawn(move || self.change(change)));
            let printed = self.run(proxies.as_ref());
            let confirmations = changes.into_iter().filter_map(|change| change.join().unwrap()).collect();
            Storm { printed, confirmations, unsure: writer.join().unwrap() }
        });
        self.configure(None, "");
        storm
    }

    fn run(&self, proxies: Option<&[Proxy; 2]>) -> Option<Value> {
        let run = Mutex::new(self.world.spawn("run", "run --json"));
        let note = |fault| {
            let mut run = run.lock().unwrap();
            self.running.store(run.has_intent() && run.is_alive(), SeqCst);
            self.note_if_running(fault);
        };
        thread::scope(|scope| {
            for fault in self.faults.iter().copied().filter(|fault| *fault != Fault::Restart) {
                let (run, note) = (&run, &note);
                scope.spawn(move || {
                    self.await_moment(fault);
                    let outage = self.dice.within(LONGEST_OUTAGE, "outage") * self.dice.below(2, "any outage") as u32;
                    let table = ["retention_ledger", "retention_state"][self.dice.below(2, "table") as usize];
                    match (fault, proxies) {
                        (Fault::LoseDeleteReply, Some([audit, _])) => return audit.lose_next_reply("events"),
                        (Fault::LoseStateReply, Some([_, state])) => return state.lose_next_reply(table),
                        _ => note(fault),
                    }
                    match (fault, proxies) {
                        (Fault::CutAudit, Some([audit, _])) => audit.cut(outage),
                        (Fault::CutState, Some([_, state])) => state.cut(outage),
                        _ => run.lock().unwrap().kill(),
                    }
                });
            }
            wait_until(|| {
                let mut run = run.lock().unwrap();
                // Noted before the run is seen to end, since the loss may be what ends it.
                for (proxy, fault) in proxies.into_iter().flatten().zip([Fault::LoseDeleteReply, Fault::LoseStateReply])
                {
                    if proxy.has_lost_reply() {
                        self.note_if_running(fault);
                    }
                }
                let (is_alive, has_intent) = (run.is_alive(), self.running.load(SeqCst) || run.has_intent());
                self.running.store(has_intent && is_alive, SeqCst);
                self.begun.store(has_intent || !is_alive, SeqCst);
                !is_alive
            });
        });
        run.into_inner().unwrap().finish()
    }

    /// Mostly a moment of the run's work; now and then one of its start.
    fn await_moment(&self, of: impl std::hash::Hash + Copy) {
        if self.dice.below(8, (of, "early")) == 0 {
            return sleep(self.dice.within(RUN_TIME / 4, of));
        }
        wait_until(|| self.has_begun());
        sleep(self.dice.within(RUN_TIME, of));
    }

    /// Inserts until the run has ended. Returns the id of an insert that failed.
    fn write(&self) -> Option<i64> {
        let ids = (0..MAX_INSERTS).take_while(|_| !self.has_begun() || self.running.load(SeqCst));
        let mut ids = ids.inspect(|_| sleep(Duration::from_millis(100))).map(|_| self.next_id.fetch_add(1, SeqCst));
        ids.find(|id| !self.world.insert(*id..id + 1))
    }

    /// The command goes through the same proxies as the run, and may fail with it.
    fn change(&self, change: Change) -> Option<Confirmation> {
        if self.dice.below(3, (change, "skipped")) == 0 {
            return None;
        }
        let tenant = change.tenant();
        let arguments = match change {
            Change::Hold => format!("hold place --tenant {tenant} --reason new --allow-unknown"),
            Change::Lengthen => format!("policy set --tenant {tenant} long.json"),
            Change::Shorten => format!("policy set --tenant {tenant} short.json"),
            Change::Release => format!("hold release {} --reason over", self.first_hold),
        };
        self.await_moment(change);
        self.world.site.command(&arguments).output().unwrap().status.success().then(|| {
            let next_id = self.next_id.load(SeqCst);
            Confirmation { change, next_id, present: self.world.database.ids().unwrap_or_default() }
        })
    }
}
