use std::sync::Arc;

use super::{Shard, Source, TenantMapping, TimeMapping};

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

    /// Whether the two could be one table under different spellings.
    pub(crate) fn resembles(&self, other: &Self) -> bool {
        let same_schema = self.schema().zip(other.schema()).is_none_or(|(a, b)| a.eq_ignore_ascii_case(b));
        self.store() == other.store() && same_schema && self.name().eq_ignore_ascii_case(other.name())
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
        let mut tests = self.sources.iter().flat_map(|source| source.filter.tests());
        tests
            .find_map(|(column, test)| Some(format!("where {column}: {}", test.fault()?)))
            .or_else(|| first.shard?.template_fault(&first.table))
    }
}
