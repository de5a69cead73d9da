use std::sync::Arc;

use super::{Shard, Source, TenantMapping, TimeMapping};
use crate::{Failure, TenantId, Value};

/// The engine's own tables and collections, which no source may name.
pub const STATE_TABLES: [&str; 3] = ["retention_ledger", "retention_state", "retention_migrations"];

/// One bit of [`Row::matched`](crate::Row::matched) for each, in a signed 64-bit integer.
const MAX_SOURCES: usize = 62;

/// All the sources of one table, or of one family of shards: the unit of planning and of failure.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    /// Never empty.
    sources: Vec<Source>,
}

impl Table {
    pub(crate) fn group(sources: &[Source]) -> Vec<Arc<Self>> {
        let mut tables: Vec<Self> = Vec::new();
        for source in sources {
            let place = (source.store.as_str(), source.schema.as_deref(), source.table.as_str());
            match tables.iter_mut().find(|table| (table.store(), table.schema(), table.name()) == place) {
                Some(table) => table.sources.push(source.clone()),
                None => tables.push(Self { sources: vec![source.clone()] }),
            }
        }
        tables.into_iter().map(Arc::new).collect()
    }

    /// The sources, in the order of the bits of [`Row::matched`](crate::Row::matched).
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The [`Row::matched`](crate::Row::matched) of a row whose columns `value_of` reads.
    pub fn matched(&self, value_of: impl Fn(&str) -> Value) -> u64 {
        self.sources.iter().rev().fold(0, |bits, source| bits << 1 | u64::from(source.filter.passes(&value_of)))
    }

    /// The sources whose bit is set.
    pub fn matching(&self, matched: u64) -> impl Iterator<Item = &Source> + Clone {
        self.sources.iter().enumerate().filter(move |(bit, _)| matched >> bit & 1 == 1).map(|(_, source)| source)
    }

    /// The store's name.
    pub fn store(&self) -> &str {
        &self.sources[0].store
    }

    /// The SQL schema, if one is named.
    pub fn schema(&self) -> Option<&str> {
        self.sources[0].schema.as_deref()
    }

    /// The table's name, or the template of its shards.
    pub fn name(&self) -> &str {
        &self.sources[0].table
    }

    /// Where the tenant is.
    pub fn tenant(&self) -> &TenantMapping {
        &self.sources[0].tenant
    }

    /// Where the time is.
    pub fn time(&self) -> &TimeMapping {
        &self.sources[0].time
    }

    /// The children that go with a row: those that every source matching it lists.
    pub fn children(&self, matched: u64) -> Vec<&str> {
        let sources = self.matching(matched);
        let listed = sources.clone().take(1).flat_map(|source| &source.children);
        listed
            .filter(|child| sources.clone().all(|source| source.children.contains(child)))
            .map(String::as_str)
            .collect()
    }

    pub(crate) fn shard(&self) -> Option<Shard> {
        self.sources[0].shard
    }

    pub(crate) fn drops_shards(&self) -> bool {
        self.sources.iter().all(|source| source.drop_shards)
    }

    /// How reports name one of its physical tables.
    pub(crate) fn label(&self, name: &str) -> String {
        self.schema().map_or_else(|| name.to_owned(), |schema| format!("{schema}.{name}"))
    }

    /// Whether `name` could be this table or one of its shards, in any letter case.
    pub(crate) fn answers_to(&self, name: &str) -> bool {
        let fits = |shard: Shard| shard.period(&self.name().to_lowercase(), &name.to_lowercase(), None).is_some();
        self.name().eq_ignore_ascii_case(name) || self.shard().is_some_and(fits)
    }

    /// Whether the two could be in one schema.
    pub(crate) fn is_near(&self, other: &Self) -> bool {
        let same_schema = self.schema().zip(other.schema()).is_none_or(|(a, b)| a.eq_ignore_ascii_case(b));
        self.store() == other.store() && same_schema
    }

    /// The names, without their schemas, that any source lists under `children`.
    pub(crate) fn listed_children(&self) -> impl Iterator<Item = &str> {
        let listed = self.sources.iter().flat_map(|source| &source.children);
        listed.flat_map(|child| [child, child.rsplit('.').next().unwrap_or(child)])
    }

    /// The one tenant that all its rows belong to.
    pub(crate) fn owner(&self) -> Option<&TenantId> {
        let shared = self.sources.iter().all(|source| source.tenant == *self.tenant());
        if let (TenantMapping::Fixed(tenant), true) = (self.tenant(), shared) { Some(tenant) } else { None }
    }

    /// A failure on one of its physical tables. That of one tenant's table is no business of another, even by name.
    pub(crate) fn failure(&self, name: &str, cause: impl Into<Failure>) -> Failure {
        Failure { tenant: self.owner().cloned(), ..cause.into().on(&self.label(name)) }
    }

    /// Why nothing may be deleted here, as far as the sources alone show.
    pub(crate) fn fault(&self) -> Option<String> {
        let first = &self.sources[0];
        if self.sources.len() > MAX_SOURCES {
            return Some(format!("it has more than {MAX_SOURCES} sources; merge some with a list of values"));
        }
        if self
            .sources
            .iter()
            .any(|source| (&source.tenant, &source.time, source.shard) != (&first.tenant, &first.time, first.shard))
        {
            return Some("its sources differ in `tenant`, `time` or `shard`; give them all the same".to_owned());
        }
        first.shard?.template_fault(&first.table)
    }
}
