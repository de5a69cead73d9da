//! The one path to deletion, for scheduled runs and manual prunes alike.
//!
//! [`Machine`] decides and does no I/O: events go in, actions come out. The driver performs the actions, all at once,
//! and feeds back what happened.

mod archive;
mod books;
mod budget;
mod driver;
mod machine;
mod pace;
mod pass;
mod passes;
mod record;

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use chrono::{DateTime, Utc};
pub(crate) use driver::{Order, execute};

use crate::{
    Failure, Predicate, Result, RunDetails, RunReport, RunSummary, Survey,
    engine::{Job, Opened},
    plan::Plan,
    ports::{Batch, Deletion, Demolition, Expired, Part, Permit, RowStream, StoreResult},
    state::lease::Notice,
};

/// Watches and cancels a run or prune from another task. Clones share one run.
#[derive(Clone, Debug, Default)]
pub struct RunControl(Arc<Signals>);

#[derive(Debug, Default)]
struct Signals {
    cancelled: AtomicBool,
    deleted: AtomicU64,
    id: OnceLock<String>,
}

impl RunControl {
    /// Asks the run to stop between batches. It still records its outcome, so await it: never drop it.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::Relaxed);
    }

    /// Whether [`cancel`](Self::cancel) was called.
    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::Relaxed)
    }

    /// Rows removed so far.
    pub fn deleted(&self) -> u64 {
        self.0.deleted.load(Ordering::Relaxed)
    }

    /// The run's id, once its intent is recorded.
    pub fn id(&self) -> Option<&str> {
        self.0.id.get().map(String::as_str)
    }
}

/// What a run has to do.
struct Agenda {
    summary: RunSummary,
    plan: Arc<Plan>,
    opened: Opened,
    /// For a prune, the rows that were confirmed.
    allowance: Option<u64>,
}

enum Action {
    Prepare,
    RecordIntent(Box<RunSummary>),
    Renew(Notice),
    Replan(Arc<Plan>),
    ProbeLag(String),
    RecordDetails(String, RunDetails),
    /// For the pass with this number.
    Work(usize, Work),
    /// The report so far, and the part of its details that the ledger still lacks.
    Conclude(Box<RunReport>, RunDetails, Conclusion),
}

/// What concluding needs beside the report.
struct Conclusion {
    plan: Arc<Plan>,
    failed_batches: u64,
}

enum Event {
    Tick,
    Cancelled,
    Prepared(Result<Box<Agenda>>),
    /// The intent is in the ledger. There is no permit if the host's activity log refused it.
    IntentRecorded(Result<(Box<RunSummary>, Result<Permit, Failure>)>),
    /// `None` if the lease is lost.
    Renewed(Result<Option<Renewal>>),
    Replanned(Result<Arc<Plan>>),
    LagProbed(StoreResult<Option<Duration>>),
    DetailsRecorded(Result<()>),
    Worked(usize, Done),
    Concluded(Box<RunReport>),
}

struct Renewal {
    asked_at: DateTime<Utc>,
    /// The last ledger entry that changed what may be deleted.
    last_change: u64,
}

/// A step on one table.
enum Work {
    /// With no stream, begins one.
    Find(Part, Predicate, Option<RowStream>),
    Count(Vec<Part>, Predicate),
    Archive(Arc<Job>, usize, Predicate, Vec<Expired>),
    Delete(Part, Batch, Attempt),
    Drop(Part, Demolition),
}

enum Done {
    /// `None` at the end of the part.
    Found(StoreResult<Option<(Vec<Expired>, Survey, RowStream)>>),
    Counted(StoreResult<Vec<Survey>>),
    /// How many rows were handed over, and those that are now archived.
    Archived(usize, Result<Vec<Expired>>),
    Deleted(Batch, Attempt, StoreResult<Deletion>),
    Dropped(StoreResult<Option<Demolition>>),
}

#[derive(Clone, Copy)]
struct Attempt {
    part: usize,
    earlier_tries: u32,
}
