//! What a pass makes of the store's answers.

use std::{
    collections::{BTreeMap, HashMap},
    mem,
};

use super::{Pass, Phase, Scan};
use crate::{
    Backlog, Failure, Survey,
    executor::{Attempt, Done, books::Books},
    ports::{Batch, Deletion, Demolition, Expired, Fate, RowStream, StoreError, StoreErrorKind},
    survey::Stayed,
    words::agreeing,
};

const MAX_RETRIES: u32 = 3;
/// A table is given up once a hundred tenants in a row are refused, or three time out.
const MAX_STRIKES: u32 = 100;
const TIMEOUT_STRIKES: u32 = 34;
/// If this many rows all differ by the time of their delete, they would every night, and the table is not being purged.
const TOO_MANY_FOR_CHANCE: u64 = 100;

impl Pass {
    pub(in crate::executor) fn handle(&mut self, done: Done, books: &mut Books) {
        self.deleting -= usize::from(matches!(done, Done::Deleted(..) | Done::Dropped(_)));
        self.busy &= matches!(done, Done::Deleted(..));
        match done {
            Done::Deleted(batch, attempt, Ok(deletion)) if deletion.fates.len() != batch.rows.len() => {
                let error = StoreError::unavailable("the store did not say what became of every row of a batch");
                self.batch_failed(batch, attempt, error, books);
            }
            Done::Deleted(batch, attempt, Ok(deletion)) => self.deleted(batch, attempt, deletion, books),
            Done::Deleted(batch, attempt, Err(error)) => self.batch_failed(batch, attempt, error, books),
            _ if self.phase == Phase::Finished => {}
            Done::Found(Ok(Some((rows, survey, stream)))) => {
                books.see(&survey);
                self.found(rows, survey.stayed(), stream);
            }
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
            Done::Archived(_, Err(error)) => self.give_up(self.job.failure(error), books),
            Done::Dropped(dropped) => self.dropped(dropped, books),
        }
    }

    fn found(&mut self, rows: Vec<Expired>, stayed: Stayed, stream: RowStream) {
        self.scan = Scan::Open(stream);
        if let (Phase::Delete, Some(so_far)) = (self.phase, &mut self.stayed[self.at]) {
            *so_far = so_far.and(stayed);
        }
        for expired in rows {
            if self.has_given_up_on(&expired) {
                continue;
            }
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
            books.see(&survey);
            self.stayed[at] = Some(survey.stayed());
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
        books.exact &= deletion.exact;
        let store = self.job.table.store();
        let mut removed = Vec::with_capacity(batch.rows.len());
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        for (Expired { tenant, scope, .. }, fate) in batch.rows.into_iter().zip(deletion.fates) {
            match (fate, &mut self.stayed[attempt.part]) {
                (Fate::Removed(counts), _) => {
                    for (table, rows) in counts {
                        children.entry(table).or_default().push(((tenant.clone(), scope), rows));
                    }
                    removed.push(((tenant, scope), 1));
                    continue;
                }
                (Fate::Referenced, Some(stayed)) => stayed.referenced += 1,
                _ => self.changed += 1,
            }
            self.budget.refund(1);
        }
        self.has_removed |= !removed.is_empty();
        books.spent += books.credit(store, &self.job.label, removed.into_iter());
        for (table, rows) in children {
            books.credit(store, &table, rows.into_iter());
        }
    }

    /// A batch mixes tenants, so after a refusal each tenant and scope is tried alone, and only the culprit is skipped.
    fn batch_failed(&mut self, batch: Batch, attempt: Attempt, error: StoreError, books: &mut Books) {
        let kind = error.kind;
        if kind == StoreErrorKind::Unavailable {
            books.exact = false;
            books.spent += batch.rows.len() as u64;
        }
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
        let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for expired in batch.rows {
            groups.entry((expired.tenant.clone(), expired.scope)).or_default().push(expired);
        }
        // Only a culprit counts, and only once: several lanes can all meet one tenant's locks.
        let culprit = groups.keys().next().filter(|whose| groups.len() == 1 && self.failed.insert((*whose).clone()));
        self.strikes += match (kind, culprit) {
            (StoreErrorKind::Misconfigured | StoreErrorKind::Unavailable, _) => MAX_STRIKES,
            (_, None) => 0,
            (StoreErrorKind::Rejected, _) => 1,
            (StoreErrorKind::Conflict | StoreErrorKind::Timeout, _) => TIMEOUT_STRIKES,
        };
        if self.strikes >= MAX_STRIKES {
            return self.give_up(failure, books);
        }
        if let Some((tenant, _)) = culprit {
            books.fail(failure.of(tenant));
        }
        // A culprit's rows are refunded when their turn comes.
        groups.into_values().for_each(|rows| self.queue.push_front((rows, attempt)));
    }

    fn dropped(&mut self, dropped: Result<Option<Demolition>, StoreError>, books: &mut Books) {
        let at = self.at - 1;
        let name = self.job.table.label(&self.job.parts[at].name);
        match dropped {
            Ok(None) => {}
            Ok(Some(Demolition { survey, .. })) => {
                let rows = survey.tallies.into_iter().map(|(whose, tally)| (whose, tally.expired));
                let rows = books.credit(self.job.table.store(), &self.job.label, rows);
                books.spent += rows;
                self.budget.take_many(rows);
                self.stayed[at] = None;
                books.pending.notes.push(format!("{name}: dropped whole"));
            }
            Err(error) if error.kind == StoreErrorKind::Unavailable => {
                books.exact = false;
                books.spent += self.budget.left();
                self.give_up(self.failure(error, at), books);
            }
            Err(error) => books.pending.notes.push(format!("{name}: not dropped, so its rows go in batches: {error}")),
        }
    }

    fn failure(&self, error: StoreError, part: usize) -> Failure {
        self.job.table.failure(&self.job.parts[part].name, error)
    }

    fn give_up(&mut self, failure: Failure, books: &mut Books) {
        books.fail(failure);
        self.queue.clear();
        self.phase = Phase::Finished;
    }

    pub(in crate::executor) fn close(self, books: &mut Books) {
        let label = &*self.job.label;
        if self.capped {
            let message = "the limit of rows for one run was reached with expired rows left; the next run goes on";
            books.fail(self.job.failure(Failure::new(Failure::LIMIT_REACHED, message)));
        }
        books.pending.notes.extend(self.stayed.into_iter().flatten().fold(Stayed::default(), Stayed::and).notes(label));
        let changed = agreeing(self.changed, "row changed after it was found", "rows changed after they were found");
        if self.changed >= TOO_MANY_FOR_CHANCE && !self.has_removed {
            let cure = "stop whatever else updates or deletes its old rows";
            books
                .fail(self.job.failure(Failure::new("store_conflict", format!("nothing went, and {changed}; {cure}"))));
        } else if self.changed > 0 {
            books.pending.notes.push(format!("{label}: {changed}; the next run looks again"));
        }
    }
}
