//! The machine's work on one table: drop, find, archive, delete.

mod answers;

use std::{
    collections::{HashSet, VecDeque},
    mem,
    sync::Arc,
};

use super::{Attempt, Work, budget::Budget};
use crate::{
    Limits, Predicate, Scope, Standing, Survey, TenantId, Verdict,
    engine::Job,
    plan::Plan,
    ports::{Batch, Demolition, Expired, Permit, RowStream},
    survey::Stayed,
};

/// Rows archived together. More make fewer objects, and take more memory.
const ARCHIVED_AT_ONCE: usize = 120_000;
/// Finding pauses while this many batches wait.
const BATCHES_AHEAD: usize = 12;

pub(super) struct Pass {
    pub(super) job: Arc<Job>,
    /// The plan that it began under.
    first_plan: Arc<Plan>,
    batch_size: usize,
    lanes: usize,
    budget: Budget,
    phase: Phase,
    /// The part that the phase has reached.
    at: usize,
    scan: Scan,
    /// By part; `None` once it is dropped.
    stayed: Vec<Option<Stayed>>,
    to_archive: Vec<Expired>,
    /// Rows of the current part, fewer than a batch.
    loose: Vec<Expired>,
    queue: VecDeque<(Vec<Expired>, Attempt)>,
    /// Whether a find, count, archive or drop is in flight. They go one at a time.
    busy: bool,
    /// Batches and drops in flight.
    pub(super) deleting: usize,
    failed: HashSet<(TenantId, Scope)>,
    strikes: u32,
    capped: bool,
    changed: u64,
    has_removed: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Drop,
    Delete,
    /// The open part of the budget ran out.
    Count,
    DeleteShares,
    /// Archived rows go in batches, so their shards can only be dropped afterwards.
    DropEmptied,
    Finished,
}

enum Scan {
    Fresh,
    Open(RowStream),
    Ended,
    OutOfBudget,
}

impl Work {
    pub(super) fn rows(&self) -> usize {
        if let Self::Delete(_, batch, _) = self { batch.rows.len() } else { 0 }
    }
}

impl Pass {
    pub(super) fn new(job: Arc<Job>, limits: &Limits, allowed: u64, plan: &Arc<Plan>) -> Self {
        let many_tenants = plan.reach.listed().is_none_or(|tenants| tenants.len() > 1);
        Self {
            batch_size: limits.rows_per_second.unwrap_or(u64::MAX).min(limits.batch_size as u64) as usize,
            lanes: job.parts.iter().map(|part| part.max_lanes).fold(limits.lanes, usize::min).max(1),
            budget: Budget::new(limits.rows_per_table().min(allowed), many_tenants),
            phase: if job.archived == 0 && job.table.drops_shards() { Phase::Drop } else { Phase::Delete },
            at: 0,
            scan: Scan::Fresh,
            stayed: vec![Some(Stayed::default()); job.parts.len()],
            to_archive: Vec::new(),
            loose: Vec::new(),
            queue: VecDeque::new(),
            busy: false,
            deleting: 0,
            failed: HashSet::new(),
            strikes: 0,
            capped: false,
            changed: 0,
            has_removed: false,
            first_plan: plan.clone(),
            job,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.busy && self.deleting == 0
    }

    pub(super) fn is_about_to_count(&self) -> bool {
        self.phase == Phase::Count && self.queue.is_empty()
    }

    pub(super) fn is_finished(&self) -> bool {
        self.phase == Phase::Finished && self.is_idle()
    }

    /// The next step. Nothing that deletes without a permit, or while the run's `lanes_taken` are all that it may use.
    pub(super) fn next(&mut self, plan: &Arc<Plan>, permit: Option<&Permit>, lanes_taken: usize) -> Option<Work> {
        let (predicate, permit) = (plan.on(&self.job.table), permit.filter(|_| lanes_taken < self.lanes));
        loop {
            if let Some(batch) = permit.and_then(|permit| self.next_batch(&predicate, permit)) {
                return Some(batch);
            }
            if self.busy || self.queue.len() >= BATCHES_AHEAD {
                return None;
            }
            let drained = self.queue.is_empty() && self.deleting == 0;
            let at_end = self.at == self.job.parts.len();
            let work = match self.phase {
                Phase::Drop if at_end => self.begin(Phase::Delete),
                Phase::DropEmptied if at_end => self.begin(Phase::Finished),
                Phase::Drop | Phase::DropEmptied => self.next_drop(&predicate, permit?),
                Phase::Delete | Phase::DeleteShares if !at_end => self.next_find(&predicate),
                Phase::Finished => return None,
                _ if !drained => return None,
                Phase::Count if lanes_taken > 0 => return None,
                Phase::Count => Some(Work::Count(
                    self.remaining().map(|at| self.job.parts[at].clone()).collect(),
                    predicate.clone(),
                )),
                _ if self.job.archived != 0 && self.job.table.drops_shards() => self.begin(Phase::DropEmptied),
                _ => self.begin(Phase::Finished),
            };
            if work.is_some() {
                self.busy = true;
                return work;
            }
        }
    }

    fn begin(&mut self, phase: Phase) -> Option<Work> {
        (self.phase, self.at) = (phase, 0);
        None
    }

    fn has_given_up_on(&self, expired: &Expired) -> bool {
        !self.failed.is_empty() && self.failed.contains(&(expired.tenant.clone(), expired.scope))
    }

    fn remaining(&self) -> impl Iterator<Item = usize> {
        (self.at..self.stayed.len()).filter(|at| self.stayed[*at].is_some())
    }

    /// The only place where a batch is made. Once the plan has changed, rows are judged again here, since they may have
    /// been found under an older one.
    fn next_batch(&mut self, predicate: &Predicate, permit: &Permit) -> Option<Work> {
        loop {
            let (mut rows, attempt) = self.queue.pop_front()?;
            let queued = rows.len();
            if !Arc::ptr_eq(&predicate.plan, &self.first_plan) {
                rows.retain_mut(|expired| match predicate.judge(&expired.row) {
                    Verdict::Known { scope, standing: Standing::Expired, .. } => {
                        expired.scope = scope;
                        true
                    }
                    _ => false,
                });
            }
            rows.retain(|expired| !self.has_given_up_on(expired));
            self.budget.refund(queued - rows.len());
            if !rows.is_empty() {
                self.deleting += 1;
                let batch = Batch { _permit: permit.clone(), predicate: predicate.clone(), rows };
                return Some(Work::Delete(self.job.parts[attempt.part].clone(), batch, attempt));
            }
        }
    }

    fn next_drop(&mut self, predicate: &Predicate, permit: &Permit) -> Option<Work> {
        let part = &self.job.parts[self.at];
        self.at += 1;
        if part.period?.end > predicate.latest_cutoff()? {
            return None;
        }
        self.deleting += 1;
        let rows_allowed = if self.phase == Phase::Drop { self.budget.left() } else { 0 };
        Some(Work::Drop(
            part.clone(),
            Demolition {
                _permit: permit.clone(),
                predicate: predicate.clone(),
                rows_allowed,
                survey: Survey::default(),
            },
        ))
    }

    fn next_find(&mut self, predicate: &Predicate) -> Option<Work> {
        let stopped = matches!(self.scan, Scan::Ended | Scan::OutOfBudget);
        if self.to_archive.len() >= ARCHIVED_AT_ONCE || (stopped && !self.to_archive.is_empty()) {
            return Some(Work::Archive(self.job.clone(), self.at, predicate.clone(), mem::take(&mut self.to_archive)));
        }
        let part = self.job.parts[self.at].clone();
        match mem::replace(&mut self.scan, Scan::Fresh) {
            Scan::Fresh if self.stayed[self.at].is_some() => return Some(Work::Find(part, predicate.clone(), None)),
            Scan::Open(rows) => return Some(Work::Find(part, predicate.clone(), Some(rows))),
            Scan::OutOfBudget => self.phase = Phase::Count,
            Scan::Fresh | Scan::Ended => {}
        }
        if !self.loose.is_empty() {
            self.queue.push_back((mem::take(&mut self.loose), Attempt { part: self.at, earlier_tries: 0 }));
        }
        self.at += usize::from(self.phase != Phase::Count);
        None
    }
}
