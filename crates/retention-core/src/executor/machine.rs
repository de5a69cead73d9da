use std::sync::Arc;

use chrono::{DateTime, Utc};

use super::{Action, Agenda, Conclusion, Event, books::Books, pace::Pace, passes::Passes};
use crate::{
    Error, Failure, Limits, Result, RunReport, RunStatus, RunSummary,
    plan::Plan,
    ports::Permit,
    state::lease::{Notice, TRUSTED_FOR},
};

/// How often the ledger learns the counts so far, which is all that it keeps of a run that crashes. Counts that
/// fill several entries wait as many times as long, or a long run over many tenants would flood the ledger.
const TICKS_PER_ENTRY: usize = 50;
const MAX_FAILED_RENEWALS: u32 = 10;

pub(super) struct Machine {
    limits: Limits,
    stage: Stage,
    lease: Tenure,
    stop: Option<Stop>,
}

enum Stage {
    New,
    Preparing,
    Prepared(Box<Agenda>),
    Intending(Box<Agenda>),
    Working(Box<Working>),
    Concluding,
    Over(Box<Result<RunReport>>),
}

enum Stop {
    Cancelled,
    Failed(Failure),
}

/// How the lease stands.
struct Tenure {
    renewed_at: Option<DateTime<Utc>>,
    due: bool,
    renewing: bool,
    lost: bool,
    failures: u32,
    /// No batch starts under a plan older than this ledger entry.
    required_entry: u64,
    notice: Notice,
}

struct Working {
    summary: RunSummary,
    /// `None` only if the run is stopped.
    permit: Option<Permit>,
    plan: Arc<Plan>,
    passes: Passes,
    books: Books,
    pace: Pace,
    replanning: bool,
    recording: bool,
    ticks_since_record: usize,
}

impl Machine {
    /// The lease was taken at `now`.
    pub(super) fn new(limits: Limits, now: DateTime<Utc>) -> Self {
        let notice = Notice::default();
        let lease = Tenure {
            renewed_at: Some(now),
            due: false,
            renewing: false,
            lost: false,
            failures: 0,
            required_entry: 0,
            notice,
        };
        Self { limits, stage: Stage::New, lease, stop: None }
    }

    pub(super) fn notice(&self) -> &Notice {
        &self.lease.notice
    }

    /// `None` until the machine has run out of actions for good.
    pub(super) fn outcome(self) -> Option<Result<RunReport>> {
        if let Stage::Over(outcome) = self.stage { Some(*outcome) } else { None }
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.stage, Stage::Over(_)) && !self.lease.renewing
    }

    /// The next action that can start now.
    pub(super) fn poll(&mut self, now: DateTime<Utc>) -> Option<Action> {
        self.renewal().or_else(|| match std::mem::replace(&mut self.stage, Stage::Concluding) {
            Stage::New => self.enter(Stage::Preparing, Some(Action::Prepare)),
            Stage::Prepared(agenda) => {
                let intent = Action::RecordIntent(Box::new(agenda.summary.clone()));
                self.enter(Stage::Intending(agenda), Some(intent))
            }
            Stage::Working(mut working) => match self.work(&mut working, now) {
                None if working.is_idle() && (self.stop.is_some() || working.passes.is_finished()) => {
                    Some(self.conclude(*working))
                }
                action => self.enter(Stage::Working(working), action),
            },
            waiting => self.enter(waiting, None),
        })
    }

    fn enter(&mut self, stage: Stage, action: Option<Action>) -> Option<Action> {
        self.stage = stage;
        action
    }

    /// A change is taken up as soon as no batch is in flight, because none starts before the plan includes it.
    fn renewal(&mut self) -> Option<Action> {
        let lease = &mut self.lease;
        let deleting = matches!(&self.stage, Stage::Working(working) if working.passes.deleting() > 0);
        if !deleting && lease.notice.taken_up < lease.required_entry {
            (lease.notice.taken_up, lease.due) = (lease.required_entry, true);
        }
        if !lease.due || lease.renewing || lease.lost || matches!(self.stage, Stage::Over(_)) {
            return None;
        }
        (lease.due, lease.renewing) = (false, true);
        Some(Action::Renew(lease.notice.clone()))
    }

    fn work(&mut self, working: &mut Working, now: DateTime<Utc>) -> Option<Action> {
        let permit = working.permit.clone().filter(|_| self.stop.is_none())?;
        let stale = working.plan.entry < self.lease.required_entry;
        if stale && working.passes.deleting() == 0 && !working.replanning {
            working.replanning = true;
            return Some(Action::Replan(working.plan.clone()));
        }
        if working.ticks_since_record >= TICKS_PER_ENTRY * working.books.entries_owed() && !working.recording {
            (working.ticks_since_record, working.recording) = (0, true);
            return Some(Action::RecordDetails(working.summary.id.clone(), working.books.unrecorded(&working.plan)));
        }
        let trusted = |at: DateTime<Utc>| (now - at).to_std().is_ok_and(|age| age < TRUSTED_FOR);
        let cleared = !stale && self.lease.renewed_at.is_some_and(trusted);
        loop {
            working.pace.turn_to(working.passes.open(&self.limits, &working.plan, working.books.spent)?);
            if let Some(failure) = working.pace.exhausted(now) {
                self.stop = Some(Stop::Failed(failure));
                return None;
            }
            if let Some(store) = working.pace.lag_to_probe() {
                return Some(Action::ProbeLag(store));
            }
            let permit = Some(&permit).filter(|_| cleared && working.pace.allows(now));
            if let Some((pass, work)) = working.passes.next(&working.plan, permit) {
                working.pace.spend(work.rows(), now);
                return Some(Action::Work(pass, work));
            }
            working.passes.take_finished()?.close(&mut working.books);
        }
    }

    fn conclude(&mut self, mut working: Working) -> Action {
        let unfinished = !working.passes.is_finished();
        working.passes.close(&mut working.books);
        let cancelled = matches!(self.stop, Some(Stop::Cancelled)) && unfinished;
        match self.stop.take() {
            Some(Stop::Failed(failure)) => working.books.fail(failure),
            // A tenant that sees none of the failures must not take the run for a success.
            _ if cancelled && working.books.has_failed() => {
                working.books.fail(Failure::new("cancelled", "the run was cancelled with work left"));
            }
            _ => {}
        }
        let Working { summary, plan, mut books, .. } = working;
        let unrecorded = books.unrecorded(&plan);
        let failed_batches = books.failed_batches;
        let mut report = books.into_report(summary, &plan);
        if cancelled && report.summary.status != RunStatus::Failed {
            report.summary.status = RunStatus::Cancelled;
        }
        Action::Conclude(Box::new(report), unrecorded, Conclusion { plan, failed_batches })
    }

    pub(super) fn handle(&mut self, event: Event) {
        match (event, std::mem::replace(&mut self.stage, Stage::Concluding)) {
            (Event::Prepared(Err(error)) | Event::IntentRecorded(Err(error)), _) => {
                self.stage = Stage::Over(Box::new(Err(error)))
            }
            (Event::Concluded(report), _) => self.stage = Stage::Over(Box::new(Ok(*report))),
            (Event::Prepared(Ok(agenda)), _) => self.stage = Stage::Prepared(agenda),
            (Event::IntentRecorded(Ok((summary, permit))), Stage::Intending(agenda)) => {
                let permit = permit.map_err(|failure| self.fail(failure)).ok();
                self.lease.notice.run.clone_from(&summary.id);
                self.stage = Stage::Working(Box::new(Working::new(*agenda, *summary, permit, &self.limits)));
            }
            (event, mut stage) => {
                let working = if let Stage::Working(working) = &mut stage { Some(&mut **working) } else { None };
                self.handle_within_stage(event, working);
                self.stage = stage;
            }
        }
    }

    fn handle_within_stage(&mut self, event: Event, working: Option<&mut Working>) {
        match (event, working) {
            (Event::Cancelled, _) => _ = self.stop.get_or_insert(Stop::Cancelled),
            (Event::Tick, working) => {
                self.lease.due = true;
                if let Some(working) = working {
                    working.ticks_since_record += 1;
                    working.pace.tick();
                }
            }
            (Event::Renewed(renewal), _) => {
                let lease = &mut self.lease;
                (lease.renewing, lease.renewed_at) = (false, None);
                match renewal {
                    Ok(Some(renewal)) => {
                        (lease.renewed_at, lease.failures) = (Some(renewal.asked_at), 0);
                        lease.required_entry = lease.required_entry.max(renewal.last_change);
                    }
                    Ok(None) => {
                        lease.lost = true;
                        self.fail(Failure::new("lease_lost", "this process stalled and another took over the lease"));
                    }
                    Err(Error::Dependency { .. }) if lease.failures < MAX_FAILED_RENEWALS => lease.failures += 1,
                    Err(error) => self.fail(error.into()),
                }
            }
            (Event::Replanned(plan), Some(working)) => {
                working.replanning = false;
                match plan {
                    Ok(plan) => {
                        working.books.replan(&working.plan, &plan);
                        working.plan = plan;
                    }
                    Err(error) => self.fail(error.into()),
                }
            }
            (Event::DetailsRecorded(recorded), Some(working)) => {
                working.recording = false;
                if let Err(error) = recorded {
                    working.books.exact = false;
                    self.fail(error.into());
                }
            }
            (Event::LagProbed(lag), Some(working)) => working.pace.observe(lag),
            (Event::Worked(pass, done), Some(Working { passes, books, .. })) => {
                passes.handle(pass, done, books);
                self.lease.notice.deleted = books.deleted;
            }
            _ => unreachable!("a stage is left only when its actions have answered"),
        }
    }

    fn fail(&mut self, failure: Failure) {
        if !matches!(self.stop, Some(Stop::Failed(_))) {
            self.stop = Some(Stop::Failed(failure));
        }
    }
}

impl Working {
    fn new(agenda: Agenda, summary: RunSummary, permit: Option<Permit>, limits: &Limits) -> Self {
        let Agenda { plan, opened, allowance, .. } = agenda;
        Self {
            pace: Pace::new(*limits, summary.started_at),
            books: Books::new(&plan, opened.failures, opened.notes),
            passes: Passes::new(opened.jobs, allowance),
            summary,
            permit,
            plan,
            replanning: false,
            recording: false,
            ticks_since_record: 0,
        }
    }

    fn is_idle(&self) -> bool {
        !self.replanning && !self.recording && !self.pace.is_probing() && self.passes.is_idle()
    }
}
