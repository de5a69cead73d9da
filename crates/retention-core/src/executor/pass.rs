//! The machine's work on one table: drop, find, archive, delete.

use std::{
    collections::{BTreeMap, HashMap, HashSet, VecDeque},
    mem,
    sync::Arc,
};

use super::{Attempt, Done, Work, books::Books, budget::Budget};
use crate::{
    Backlog, Failure, Limits, Predicate, Scope, Standing, Survey, TenantId, Verdict,
    engine::Job,
    plan::Plan,
    ports::{Batch, Deletion, Demolition, Expired, Fate, Permit, RowStream, StoreError, StoreErrorKind},
};

/// Rows archived together. More make fewer objects, and take more memory.
const ARCHIVED_AT_ONCE: usize = 120_000;
/// Finding pauses while this many batches wait.
const BATCHES_AHEAD: usize = 12;
const MAX_RETRIES: u32 = 3;
/// A table is given up after a hundred refusals in a row, or three timeouts.
const MAX_STRIKES: u32 = 100;
const TIMEOUT_STRIKES: u32 = 34;

pub(super) struct Pass {
    job: Arc<Job>,
    batch_size: usize,
    lanes: usize,
    budget: Budget,
    phase: Phase,
    /// The part that the phase has reached.
    at: usize,
    scan: Scan,
    /// By part; `None` once it is dropped.
    seen: Vec<Option<Survey>>,
    to_archive: Vec<Expired>,
    /// Rows of the current part, fewer than a batch.
    loose: Vec<Expired>,
    queue: VecDeque<(Vec<Expired>, Attempt)>,
    /// Whether a find, count, archive or drop is in flight. They go one at a time.
    busy: bool,
    deleting: usize,
    failed: HashSet<(TenantId, Scope)>,
    strikes: u32,
    capped: bool,
    changed: u64,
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
    pub(super) fn new(job: Arc<Job>, limits: &Limits, allowed: u64, plan: &Plan) -> Self {
        let many_tenants = plan.reach.listed().is_none_or(|tenants| tenants.len() > 1);
        Self {
            batch_size: limits.rows_per_second.unwrap_or(u64::MAX).min(limits.batch_size as u64) as usize,
            lanes: job.parts.iter().map(|part| part.max_lanes).fold(limits.lanes, usize::min).max(1),
            budget: Budget::new(limits.rows_per_table().min(allowed), many_tenants),
            phase: if job.archived == 0 { Phase::Drop } else { Phase::Delete },
            at: 0,
            scan: Scan::Fresh,
            seen: vec![Some(Survey::default()); job.parts.len()],
            to_archive: Vec::new(),
            loose: Vec::new(),
            queue: VecDeque::new(),
            busy: false,
            deleting: 0,
            failed: HashSet::new(),
            strikes: 0,
            capped: false,
            changed: 0,
            job,
        }
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.deleting > 0
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.busy && self.deleting == 0
    }

    pub(super) fn is_finished(&self) -> bool {
        self.phase == Phase::Finished && self.is_idle()
    }

    /// The next step. Without a permit, nothing that deletes.
    pub(super) fn next(&mut self, plan: &Arc<Plan>, permit: Option<&Permit>) -> Option<Work> {
        let predicate = plan.on(&self.job.table);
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
                Phase::Count => Some(Work::Count(
                    self.remaining().map(|at| self.job.parts[at].clone()).collect(),
                    predicate.clone(),
                )),
                _ => self.begin(if self.job.archived == 0 { Phase::Finished } else { Phase::DropEmptied }),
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

    fn remaining(&self) -> impl Iterator<Item = usize> {
        (self.at..self.seen.len()).filter(|at| self.seen[*at].is_some())
    }

    /// The only place where a batch is made. Rows are judged again here, since the plan may have changed while they waited.
    fn next_batch(&mut self, predicate: &Predicate, permit: &Permit) -> Option<Work> {
        while self.deleting < self.lanes {
            let (mut rows, attempt) = self.queue.pop_front()?;
            let queued = rows.len();
            rows.retain_mut(|expired| match predicate.judge(&expired.row) {
                Verdict::Known { tenant, scope, standing: Standing::Expired, .. } => {
                    expired.scope = scope;
                    !self.failed.contains(&(tenant, scope))
                }
                _ => false,
            });
            self.budget.refund(queued - rows.len());
            if !rows.is_empty() {
                self.deleting += 1;
                let batch = Batch { _permit: permit.clone(), predicate: predicate.clone(), rows };
                return Some(Work::Delete(self.job.parts[attempt.part].clone(), batch, attempt));
            }
        }
        None
    }

    fn next_drop(&mut self, predicate: &Predicate, permit: &Permit) -> Option<Work> {
        let part = &self.job.parts[self.at];
        self.at += 1;
        if !self.job.table.drops_shards() || part.period?.end > predicate.latest_cutoff()? {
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
            Scan::Fresh if self.seen[self.at].is_some() => return Some(Work::Find(part, predicate.clone(), None)),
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

    pub(super) fn handle(&mut self, done: Done, books: &mut Books) {
        self.deleting -= usize::from(matches!(done, Done::Deleted(..) | Done::Dropped(_)));
        self.busy &= matches!(done, Done::Deleted(..));
        match done {
            Done::Deleted(batch, attempt, Ok(deletion)) => self.deleted(batch, attempt, deletion, books),
            Done::Deleted(batch, attempt, Err(error)) => self.batch_failed(batch, attempt, error, books),
            _ if self.phase == Phase::Finished => {}
            Done::Found(Ok(Some((rows, survey, stream)))) => self.found(rows, &survey, stream),
            Done::Found(ended) => {
                self.scan = Scan::Ended;
                if let Err(error) = ended {
                    books.fail(self.failure(error, self.at));
                }
            }
            Done::Counted(Ok(surveys)) => self.counted(surveys, books),
            Done::Counted(Err(error)) => self.give_up(self.failure(error, self.at), books),
            Done::Archived(handed_over, Ok(rows)) => {
                self.budget.refund(handed_over - rows.len());
                self.changed += (handed_over - rows.len()) as u64;
                rows.into_iter().for_each(|expired| self.enqueue(expired));
            }
            Done::Archived(_, Err(error)) => self.give_up(Failure::from(error).on(&self.job.label), books),
            Done::Dropped(dropped) => self.dropped(dropped, books),
        }
    }

    fn found(&mut self, rows: Vec<Expired>, survey: &Survey, stream: RowStream) {
        self.scan = Scan::Open(stream);
        if let (Phase::Delete, Some(seen)) = (self.phase, &mut self.seen[self.at]) {
            seen.merge(survey);
        }
        for expired in rows {
            if self.budget.take(&expired.tenant) {
                if expired.row.matched & self.job.archived == 0 {
                    self.enqueue(expired)
                } else {
                    self.to_archive.push(expired)
                }
            } else if self.phase == Phase::Delete {
                self.scan = Scan::OutOfBudget;
                return;
            } else {
                self.capped = true;
            }
        }
        if self.capped && self.budget.left() == 0 {
            self.scan = Scan::Ended;
        }
    }

    fn enqueue(&mut self, expired: Expired) {
        self.loose.push(expired);
        if self.loose.len() == self.batch_size {
            self.queue.push_back((mem::take(&mut self.loose), Attempt { part: self.at, earlier_tries: 0 }));
        }
    }

    fn counted(&mut self, surveys: Vec<Survey>, books: &mut Books) {
        let mut wanted = HashMap::new();
        for (at, survey) in self.remaining().collect::<Vec<_>>().into_iter().zip(surveys) {
            for ((tenant, _), tally) in survey.tallies.iter().filter(|(whose, _)| !self.failed.contains(whose)) {
                *wanted.entry(tenant.clone()).or_default() += tally.expired;
            }
            self.seen[at] = Some(survey);
        }
        let backlog = self.budget.share(wanted);
        self.capped = !backlog.is_empty();
        books.pending.backlog.extend(backlog.into_iter().map(|(tenant, rows)| Backlog {
            tenant,
            table: self.job.label.to_string(),
            rows,
        }));
        self.phase = if self.budget.left() == 0 { Phase::Finished } else { Phase::DeleteShares };
    }

    fn deleted(&mut self, batch: Batch, attempt: Attempt, deletion: Deletion, books: &mut Books) {
        self.strikes = 0;
        books.exact &= deletion.exact && deletion.fates.len() == batch.rows.len();
        let store = self.job.table.store();
        let mut removed = Vec::with_capacity(batch.rows.len());
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        for (Expired { tenant, scope, .. }, fate) in batch.rows.into_iter().zip(deletion.fates) {
            match (fate, &mut self.seen[attempt.part]) {
                (Fate::Removed(counts), _) => {
                    for (table, rows) in counts {
                        children.entry(table).or_default().push(((tenant.clone(), scope), rows));
                    }
                    removed.push(((tenant, scope), 1));
                    continue;
                }
                (Fate::Referenced, Some(seen)) => seen.tally(tenant, scope).referenced += 1,
                _ => self.changed += 1,
            }
            self.budget.refund(1);
        }
        books.source_rows += books.credit(store, &self.job.label, removed.into_iter());
        for (table, rows) in children {
            books.credit(store, &table, rows.into_iter());
        }
    }

    /// A batch mixes tenants, so after a refusal each tenant and scope is tried alone, and only the culprit is skipped.
    fn batch_failed(&mut self, batch: Batch, attempt: Attempt, error: StoreError, books: &mut Books) {
        let kind = error.kind;
        books.exact &= kind != StoreErrorKind::Unavailable;
        if self.phase == Phase::Finished {
            books.failed_batches += 1;
            return;
        }
        if kind == StoreErrorKind::Conflict && attempt.earlier_tries < MAX_RETRIES {
            return self
                .queue
                .push_front((batch.rows, Attempt { earlier_tries: attempt.earlier_tries + 1, ..attempt }));
        }
        books.failed_batches += 1;
        let failure = self.failure(error, attempt.part);
        self.strikes += match kind {
            StoreErrorKind::Rejected => 1,
            StoreErrorKind::Conflict | StoreErrorKind::Timeout => TIMEOUT_STRIKES,
            StoreErrorKind::Misconfigured | StoreErrorKind::Unavailable => MAX_STRIKES,
        };
        if self.strikes >= MAX_STRIKES {
            return self.give_up(failure, books);
        }
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for expired in batch.rows {
            groups.entry((expired.tenant.clone(), expired.scope)).or_default().push(expired);
        }
        let alone = groups.len() == 1;
        for (whose, rows) in groups {
            if alone && self.failed.insert(whose.clone()) {
                books.fail(failure.clone().of(&whose.0));
            }
            // The rows of a tenant that has failed are refunded when their turn comes.
            self.queue.push_front((rows, attempt));
        }
    }

    fn dropped(&mut self, dropped: Result<Option<Demolition>, StoreError>, books: &mut Books) {
        let at = self.at - 1;
        let name = self.job.table.label(&self.job.parts[at].name);
        match dropped {
            Ok(None) => {}
            Ok(Some(Demolition { survey, .. })) => {
                let rows = survey.tallies.into_iter().map(|(whose, tally)| (whose, tally.expired));
                let rows = books.credit(self.job.table.store(), &self.job.label, rows);
                books.source_rows += rows;
                self.budget.take_many(rows);
                self.seen[at] = None;
                books.pending.notes.push(format!("{name}: dropped whole"));
            }
            Err(error) if error.kind == StoreErrorKind::Unavailable => {
                books.exact = false;
                self.give_up(self.failure(error, at), books);
            }
            Err(error) => books.pending.notes.push(format!("{name}: not dropped, so its rows go in batches: {error}")),
        }
    }

    fn failure(&self, error: StoreError, part: usize) -> Failure {
        Failure::from(error).on(&self.job.table.label(&self.job.parts[part].name))
    }

    fn give_up(&mut self, failure: Failure, books: &mut Books) {
        books.fail(failure);
        self.queue.clear();
        self.phase = Phase::Finished;
    }

    pub(super) fn close(self, books: &mut Books) {
        let label = &*self.job.label;
        if self.capped {
            let message = "the limit of rows for one run was reached with expired rows left; the next run goes on";
            books.fail(Failure::new(Failure::LIMIT_REACHED, message).on(label));
        }
        let mut seen = Survey::default();
        self.seen.iter().flatten().for_each(|survey| seen.merge(survey));
        books.pending.notes.extend(seen.notes(label));
        if self.changed > 0 {
            books.pending.notes.push(format!(
                "{label}: {} rows changed after they were found, and wait for the next run",
                self.changed
            ));
        }
        books.tenants_seen.extend(seen.tallies.into_keys().map(|(tenant, _)| tenant));
    }
}
