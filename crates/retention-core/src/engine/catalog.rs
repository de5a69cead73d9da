//! Opens the tables that a plan applies to, and runs the checks that come before every deletion.

use std::{collections::BTreeMap, sync::Arc};

use chrono::{DateTime, Utc};
use futures::{StreamExt, stream};

use super::Retention;
use crate::{
    Error, Failure, Predicate, Result, Row, Survey, Value,
    plan::{Facts, Override, Plan, Reach},
    ports::{IAuditStorePort, Part, StoreError, StoreResult},
    source::{Period, Table},
    state::View,
    words::counted,
};

/// Opening a shard is mostly waiting for the catalog.
const OPENED_AT_ONCE: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    Read,
    /// Also checks the right to delete, and that a sample can be read.
    Delete,
    /// The same, and opens the shards after the cutoff too.
    Check,
}

/// A table or one date shard, with its partitions: what one cap applies to.
pub(crate) struct Job {
    pub(crate) table: Arc<Table>,
    pub(crate) name: String,
    pub(crate) label: Arc<str>,
    pub(crate) parts: Vec<Part>,
    /// The sources whose rows are archived, as in [`Row::matched`].
    pub(crate) archived: u64,
    /// If not, it was opened only to be compared with the others.
    due: bool,
}

#[derive(Default)]
pub(crate) struct Opened {
    pub(crate) jobs: Vec<Arc<Job>>,
    pub(crate) failures: Vec<Failure>,
    pub(crate) notes: Vec<String>,
}

/// A plan and the tables under it. Preview, check, run and prune all start from one.
pub(crate) struct Standpoint {
    pub(crate) plan: Arc<Plan>,
    pub(crate) opened: Opened,
}

/// The stores whose clock could not be read.
pub(crate) type Unreachable = BTreeMap<String, StoreError>;

impl Job {
    pub(crate) fn failure(&self, cause: impl Into<Failure>) -> Failure {
        self.table.failure(&self.name, cause)
    }

    /// One survey for each part: of what the plan could delete, or of every row.
    pub(crate) async fn survey(&self, plan: &Arc<Plan>, every_row: bool) -> Result<Vec<Survey>, Failure> {
        let (predicate, mut surveys) = (plan.on(&self.table), Vec::new());
        for Part { query, .. } in &self.parts {
            let survey = if every_row {
                Survey::of(query.clone().all(), &predicate, &**query).await
            } else {
                query.clone().summarize(predicate.clone()).await
            };
            surveys.push(survey.map_err(|error| self.failure(error))?);
        }
        Ok(surveys)
    }
}

impl Retention {
    /// The earliest of the host's and the stores' clocks, so that a clock that jumped ahead deletes nothing early.
    pub(crate) async fn now(&self) -> (DateTime<Utc>, Unreachable) {
        let (mut now, mut unreachable) = (self.journal.clock.now(), Unreachable::new());
        for (name, store) in
            self.stores.iter().filter(|(name, _)| self.tables.iter().any(|table| table.store() == *name))
        {
            match store.now().await {
                Ok(theirs) => now = now.min(theirs),
                Err(error) => _ = unreachable.insert(name.clone(), error),
            }
        }
        (chrono::SubsecRound::trunc_subsecs(now, 6), unreachable)
    }

    /// `suppose` may change the facts first, as previewing an unsaved policy does.
    pub(crate) async fn stand(
        &self,
        view: &View,
        reach: Reach,
        ticket: Option<Override>,
        purpose: Purpose,
        suppose: impl FnOnce(&mut Facts),
    ) -> Result<Standpoint> {
        let (facts, (now, unreachable)) =
            futures::join!(self.facts(view, reach.only().filter(|_| purpose == Purpose::Read)), self.now());
        let mut facts = facts?;
        suppose(&mut facts);
        let mut directory_failure = None;
        if let (Some(directory), None) = (&self.directory, reach.listed()) {
            match directory.tenants().await {
                Ok(tenants) => facts.directory = tenants,
                Err(error) => {
                    directory_failure =
                        Some(Failure::new("directory_unavailable", Error::of("the tenant directory")(error)))
                }
            }
        }
        let plan = Plan::new(&self.rules, &facts, now, reach, ticket);
        let mut opened = self.open(&plan, purpose, &unreachable).await;
        opened.failures.extend(directory_failure);
        Ok(Standpoint { plan, opened })
    }

    pub(crate) async fn open(&self, plan: &Arc<Plan>, purpose: Purpose, unreachable: &Unreachable) -> Opened {
        let mut opened = Opened::default();
        let mut broken = Vec::new();
        for table in &self.tables {
            let known_failures = opened.failures.len();
            let result = match table
                .fault()
                .map(StoreError::misconfigured)
                .or_else(|| unreachable.get(table.store()).cloned())
            {
                Some(error) => Err(error),
                None => self.open_table(&plan.on(table), purpose, &mut opened).await,
            };
            if let Err(error) = result {
                opened.jobs.retain(|job| !Arc::ptr_eq(&job.table, table));
                opened.failures.push(table.failure(table.name(), error));
            }
            broken.extend((opened.failures.len() > known_failures).then_some(table));
        }
        opened.refuse_overlaps(&broken);
        opened.jobs.retain(|job| job.due);
        opened.failures.retain(|failure| failure.tenant.as_ref().is_none_or(|tenant| plan.terms(tenant).is_some()));
        opened.put_parents_first();
        opened
    }

    async fn open_table(&self, predicate: &Predicate, purpose: Purpose, opened: &mut Opened) -> StoreResult<()> {
        let (table, store) = (predicate.table(), &self.stores[predicate.table().store()]);
        let mut names = vec![(table.name().to_owned(), None)];
        if let Some(shard) = table.shard() {
            let all = store.table_names(table.schema().map(str::to_owned)).await?;
            let dated = |name: String| {
                Some((name.clone(), Some(shard.period(table.name(), &name, table.time().zone.as_ref())?)))
            };
            names = all.into_iter().filter_map(dated).collect();
            names.sort_by_key(|(_, period)| period.map(|period| period.start));
            if names.is_empty() {
                let message = "no table fits this template; check its spelling and letter case, and the shard period";
                if purpose == Purpose::Check {
                    return Err(StoreError::misconfigured(message));
                }
                opened.notes.push(format!("{}: {message}", table.label(table.name())));
            }
        }

        let in_reach = table.owner().is_none_or(|tenant| predicate.plan.terms(tenant).is_some());
        let latest = predicate.latest_cutoff().filter(|_| in_reach);
        let archived = table
            .sources()
            .iter()
            .rev()
            .fold(0, |bits, source| bits << 1 | u64::from(self.rules.archived.contains(&source.scope)));
        let mut openings = Vec::new();
        for (name, period) in names {
            let has_begun = |latest| period.is_none_or(|period: Period| period.start <= latest);
            let due = purpose == Purpose::Check || latest.is_some_and(has_begun);
            if due || period.is_none() || self.is_named_elsewhere(table, &name) {
                let check_rights = due && purpose != Purpose::Read;
                openings
                    .push(async move { (open_parts(&**store, table, &name, period, check_rights).await, name, due) });
            }
        }
        let mut sample = Sample::default();
        for (parts, name, due) in stream::iter(openings).buffered(OPENED_AT_ONCE).collect::<Vec<_>>().await {
            let parts = async {
                let parts = parts?;
                for part in parts.iter().filter(|_| due) {
                    if !sample.is_readable() {
                        sample.add(predicate, part.query.sample().await?);
                    }
                }
                Ok::<_, StoreError>(parts)
            };
            match parts.await {
                Ok(parts) => {
                    let (table, label) = (table.clone(), table.label(&name).into());
                    opened.jobs.push(Arc::new(Job { table, name, label, parts, archived, due }));
                }
                Err(error) => opened.failures.push(table.failure(&name, error)),
            }
        }
        sample.fault().map_or(Ok(()), |fault| Err(StoreError::misconfigured(fault)))
    }

    /// Whether the sources of another table could reach this shard, and delete what its own sources keep.
    fn is_named_elsewhere(&self, table: &Arc<Table>, shard: &str) -> bool {
        self.tables.iter().any(|other| {
            other.listed_children().any(|child| child.eq_ignore_ascii_case(shard))
                || (!Arc::ptr_eq(other, table) && other.answers_to(shard))
        })
    }
}

async fn open_parts(
    store: &dyn IAuditStorePort,
    table: &Arc<Table>,
    name: &str,
    period: Option<Period>,
    check_rights: bool,
) -> StoreResult<Vec<Part>> {
    let mut parts = store.open(table, name).await?;
    if let [whole] = &mut parts[..]
        && whole.name == name
    {
        whole.period = period;
    }
    for part in parts.iter().filter(|_| check_rights) {
        part.delete.check_rights().await?;
    }
    Ok(parts)
}

/// Shows a wrong column, unit or zone, which would otherwise look like a table with nothing to delete.
#[derive(Default)]
struct Sample {
    rows: usize,
    readable_tenant: bool,
    readable_time: bool,
}

impl Sample {
    fn add(&mut self, predicate: &Predicate, mut rows: Vec<Row>) {
        if rows.iter().any(|row| row.matched != 0) {
            rows.retain(|row| row.matched != 0);
        }
        // A plan for some tenants does not know the others, which raw bytes need.
        let could_be_another = |row: &Row| predicate.tenants().is_some() && matches!(row.tenant, Value::Bytes(_));
        self.rows += rows.len();
        self.readable_tenant |= rows.iter().any(|row| predicate.tenant(&row.tenant).is_some() || could_be_another(row));
        self.readable_time |= rows.iter().any(|row| predicate.table().time().read(&row.time).is_some());
    }

    fn is_readable(&self) -> bool {
        self.readable_tenant && self.readable_time
    }

    fn fault(&self) -> Option<String> {
        let (what, cure) = match (self.readable_time, self.readable_tenant) {
            _ if self.rows == 0 => return None,
            (false, _) => {
                ("time", "check the column, the `unit` of numbers, and the `zone` of text and zoneless values")
            }
            (_, false) => (
                "tenant",
                "check the column, and whether it needs `null = \"platform\"` or the `byte_order` of binary UUIDs",
            ),
            _ => return None,
        };
        Some(format!("no {what} can be read in a sample of {}; {cure}", counted(self.rows as u64, "row")))
    }
}
