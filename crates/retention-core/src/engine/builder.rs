use std::{collections::BTreeMap, sync::Arc};

use super::{Retention, Wiring, approval::Approvals};
use crate::{
    Error, Limits, Periods, Result, Rules, Schedule, Scope, Source,
    ledger::SigningKey,
    ports::{
        IActivityLogPort, IArchivePort, IAuditStorePort, ICheckpointPort, IClockPort, ISensitiveOperationApprovalPort,
        IStatePort, ITenantDirectoryPort,
    },
    source::Table,
    state::Journal,
};

/// Wires a [`Retention`]. Only a store and a source are required, and a key for anything that writes.
///
/// Every port may also be given as an `Arc`, `dyn` or not.
#[must_use]
pub struct RetentionBuilder(Wiring);

impl RetentionBuilder {
    pub(super) fn new(port: Arc<dyn IStatePort>, clock: Arc<dyn IClockPort>) -> Self {
        Self(Wiring {
            journal: Journal { port, clock, key: None },
            rules: Rules {
                defaults: Periods::DEFAULTS,
                floors: Periods::FLOORS,
                sources: Vec::new(),
                archived: Vec::new(),
            },
            tables: Vec::new(),
            stores: BTreeMap::new(),
            limits: Limits::default(),
            enabled: true,
            schedule: Schedule::default(),
            directory: None,
            activity_log: None,
            approvals: Approvals::BuiltIn,
            archive: None,
            checkpoints: None,
        })
    }

    /// The key that signs the ledger. Replicas share one. Without it the engine can only read.
    pub fn signing_key(mut self, key: SigningKey) -> Self {
        self.0.journal.key = Some(key);
        self
    }

    /// A database of audit tables, under the name that sources use for it.
    pub fn store(mut self, name: &str, store: impl IAuditStorePort + 'static) -> Self {
        self.0.stores.insert(name.to_owned(), Arc::new(store));
        self
    }

    /// Adds a source.
    pub fn source(self, source: Source) -> Self {
        self.sources([source])
    }

    /// Adds several sources.
    pub fn sources(mut self, sources: impl IntoIterator<Item = Source>) -> Self {
        self.0.rules.sources.extend(sources);
        self
    }

    /// Replaces [`Periods::DEFAULTS`].
    pub fn defaults(mut self, defaults: Periods) -> Self {
        self.0.rules.defaults = defaults;
        self
    }

    /// Replaces [`Periods::FLOORS`]. For a profile, pass `Periods::FLOORS.raised_by(profile.floors())`.
    pub fn floors(mut self, floors: Periods) -> Self {
        self.0.rules.floors = floors;
        self
    }

    /// Replaces the default limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.0.limits = limits;
        self
    }

    /// With `false`, runs do nothing and say so. Manual prunes still work.
    pub fn enabled(mut self, enabled: bool) -> Self {
        self.0.enabled = enabled;
        self
    }

    /// When [`Retention::run_on_schedule`] runs, and when history calls a run overdue.
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.0.schedule = schedule;
        self
    }

    /// The host's list of tenants.
    pub fn directory(mut self, directory: impl ITenantDirectoryPort + 'static) -> Self {
        self.0.directory = Some(Arc::new(directory));
        self
    }

    /// The host's activity log, which then also records every manual prune.
    pub fn activity_log(mut self, log: impl IActivityLogPort + 'static) -> Self {
        self.0.activity_log = Some(Arc::new(log));
        self
    }

    /// Has the host's own service confirm tickets, in place of the built-in approval.
    pub fn approval(mut self, port: impl ISensitiveOperationApprovalPort + 'static) -> Self {
        self.0.approvals = Approvals::External(Arc::new(port));
        self
    }

    /// Lets any well-formed ticket prune, unconfirmed, and says so in the ledger. Never for production.
    pub fn without_approval_outside_production(mut self) -> Self {
        self.0.approvals = Approvals::NotRequired;
        self
    }

    /// Stores each row of these scopes before it is deleted.
    pub fn archive(mut self, archive: impl IArchivePort + 'static, scopes: &[Scope]) -> Self {
        self.0.archive = Some(Arc::new(archive));
        self.0.rules.archived = Scope::ALL.into_iter().filter(|scope| scopes.contains(scope)).collect();
        self
    }

    /// Copies the ledger to a second place after each run, prune, hold, policy and floor, and refuses to run on one that
    /// has fallen behind it.
    pub fn checkpoints(mut self, checkpoints: impl ICheckpointPort + 'static) -> Self {
        self.0.checkpoints = Some(Arc::new(checkpoints));
        self
    }

    /// Checks what can be checked without any I/O.
    ///
    /// # Errors
    /// [`Error::Invalid`] for limits or periods out of range, no source, or a source that names an unknown store or one
    /// of the engine's own tables.
    pub fn build(mut self) -> Result<Retention> {
        let Wiring { rules, limits, stores, archive, .. } = &self.0;
        rules.validate()?;
        limits.validate()?;
        if let Some(source) = rules.sources.iter().find(|source| !stores.contains_key(&source.store)) {
            let known = stores.keys().cloned().collect::<Vec<_>>().join(", ");
            return Err(Error::invalid(
                "sources",
                format!("{} names the store {:?}; the stores are: {known}", source.table, source.store),
            ));
        }
        if archive.is_some() && rules.archived.is_empty() {
            return Err(Error::invalid(
                "archive.scopes",
                "is empty; name a scope, or leave the list out to archive all",
            ));
        }
        self.0.tables = Table::group(&rules.sources);
        Ok(Retention(Arc::new(self.0)))
    }
}
