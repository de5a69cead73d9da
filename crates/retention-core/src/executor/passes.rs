//! The tables of a run, in order. Two shards of one table may be under way at once, so that the lanes stay busy while
//! the next shard's rows are found.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use super::{Done, Work, books::Books, pass::Pass};
use crate::{Limits, engine::Job, plan::Plan, ports::Permit};

const AT_ONCE: usize = 2;

pub(super) struct Passes {
    waiting: VecDeque<(usize, Arc<Job>)>,
    under_way: BTreeMap<usize, Pass>,
    /// For a prune, the rows that were confirmed.
    allowance: Option<u64>,
}

impl Passes {
    pub(super) fn new(jobs: Vec<Arc<Job>>, allowance: Option<u64>) -> Self {
        Self { waiting: jobs.into_iter().enumerate().collect(), under_way: BTreeMap::new(), allowance }
    }

    /// Begins the passes that may begin, and returns their store; `None` once no table is left.
    pub(super) fn open(&mut self, limits: &Limits, plan: &Arc<Plan>, spent: u64) -> Option<&str> {
        while self.waiting.front().is_some_and(|(_, job)| self.may_begin(job)) {
            let (number, job) = self.waiting.pop_front()?;
            let allowed = self.allowance.map_or(u64::MAX, |rows| rows.saturating_sub(spent));
            self.under_way.insert(number, Pass::new(job, limits, allowed, plan));
        }
        self.under_way.values().next().map(|pass| pass.job.table.store())
    }

    /// An allowance goes to one table at a time, a parent must be done before the tables that refer to it, and rows on
    /// their way to the archive take much memory.
    fn may_begin(&self, job: &Job) -> bool {
        let is_sibling = |pass: &Pass| {
            Arc::ptr_eq(&pass.job.table, &job.table) && pass.job.parts.iter().all(|part| part.referrers.is_empty())
        };
        let may_overlap = self.under_way.len() < AT_ONCE && self.allowance.is_none() && job.archived == 0;
        self.under_way.is_empty() || (may_overlap && self.under_way.values().all(is_sibling))
    }

    /// The next step, and the number of its pass. The oldest has first call on the lanes.
    pub(super) fn next(&mut self, plan: &Arc<Plan>, permit: Option<&Permit>) -> Option<(usize, Work)> {
        // A count is one long read, and in SQLite's rollback journal no batch can commit beside it.
        let permit = permit.filter(|_| !self.under_way.values().any(Pass::is_about_to_count));
        let lanes_taken = self.deleting();
        self.under_way.iter_mut().find_map(|(number, pass)| Some((*number, pass.next(plan, permit, lanes_taken)?)))
    }

    pub(super) fn handle(&mut self, number: usize, done: Done, books: &mut Books) {
        self.under_way.get_mut(&number).expect("a pass ends only when its work has answered").handle(done, books);
    }

    pub(super) fn take_finished(&mut self) -> Option<Pass> {
        self.under_way.extract_if(.., |_, pass| pass.is_finished()).next().map(|(_, pass)| pass)
    }

    pub(super) fn close(&mut self, books: &mut Books) {
        std::mem::take(&mut self.under_way).into_values().for_each(|pass| pass.close(books));
    }

    /// Batches and drops in flight.
    pub(super) fn deleting(&self) -> usize {
        self.under_way.values().map(|pass| pass.deleting).sum()
    }

    pub(super) fn is_idle(&self) -> bool {
        self.under_way.values().all(Pass::is_idle)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.waiting.is_empty() && self.under_way.values().all(Pass::is_finished)
    }
}
