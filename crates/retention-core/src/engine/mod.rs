//! The use cases. Most files add one family of public methods to [`Retention`].
//!
//! The rest serve those: `facts` reads policies and holds, `catalog` and `overlaps` open the tables, `approval` stands
//! between tickets and prunes, `changes` follows up a change of the state, and `page` cuts lists.

mod activation;
mod approval;
mod builder;
mod catalog;
mod census;
mod certificates;
mod changes;
mod check;
mod checkpoints;
mod facts;
mod history;
mod holds;
mod ledger;
mod overlaps;
mod page;
mod policies;
mod preview;
mod prune;
mod runs;
mod scheduler;
mod tickets;

use std::{collections::BTreeMap, fmt, ops::Deref, sync::Arc};

pub use activation::PendingRules;
pub use builder::RetentionBuilder;
pub(crate) use catalog::{Job, Opened, Purpose, Standpoint};
pub use page::{Page, PageRequest};
pub use policies::Imported;
pub(crate) use prune::Prune;
pub use scheduler::ScheduleStatus;

use crate::{
    Limits, Rules, Schedule,
    ports::{
        IActivityLogPort, IArchivePort, IAuditStorePort, ICheckpointPort, IClockPort, IStatePort, ITenantDirectoryPort,
    },
    source::Table,
    state::Journal,
};

/// The engine. Clones are cheap and share everything. It keeps no state in memory, so replicas agree.
#[derive(Clone)]
pub struct Retention(Arc<Wiring>);

/// What a [`Retention`] is made of. It has nothing public.
pub struct Wiring {
    pub(crate) journal: Journal,
    pub(crate) rules: Rules,
    pub(crate) tables: Vec<Arc<Table>>,
    pub(crate) stores: BTreeMap<String, Arc<dyn IAuditStorePort>>,
    pub(crate) limits: Limits,
    pub(crate) enabled: bool,
    pub(crate) schedule: Schedule,
    pub(crate) directory: Option<Arc<dyn ITenantDirectoryPort>>,
    pub(crate) activity_log: Option<Arc<dyn IActivityLogPort>>,
    approvals: approval::Approvals,
    pub(crate) archive: Option<Arc<dyn IArchivePort>>,
    pub(crate) checkpoints: Option<Arc<dyn ICheckpointPort>>,
}

#[doc(hidden)]
impl Deref for Retention {
    type Target = Wiring;

    fn deref(&self) -> &Wiring {
        &self.0
    }
}

impl Retention {
    /// Starts wiring an engine to the store of its own state and to a clock.
    pub fn builder(state: impl IStatePort + 'static, clock: impl IClockPort + 'static) -> RetentionBuilder {
        RetentionBuilder::new(Arc::new(state), Arc::new(clock))
    }
}

impl fmt::Debug for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Retention").field("rules", &self.rules).finish_non_exhaustive()
    }
}
