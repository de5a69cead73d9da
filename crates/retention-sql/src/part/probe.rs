//! Reaches rows through an index, for nights with little to delete.

use std::sync::Arc;

use async_stream::try_stream;
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use futures::{FutureExt, future::try_join_all};
use retention_core::{
    Predicate, Row, Value,
    ports::{ColumnKind, RowStream, StoreResult},
    search::{Forced, Group, IRowSearchPort, Index as Lead, Probe},
};

use super::SqlPart;
use crate::{
    dialect::{Cells, Mode, join},
    mapping::{Mapping, resumable},
    shape::Index,
};

/// A longer list costs more to send with every window than the rows that it spares.
const MOST_TENANTS_IN_A_WINDOW: usize = 4_000;
const MOST_TENANTS_IN_A_STATEMENT: usize = 40_000;

const FEWEST_TENANTS_TO_SPLIT: usize = 500;
const ANY: &str = "IS NOT NULL";

pub(super) struct Searcher {
    part: Arc<SqlPart>,
    index: Option<(Lead, Index)>,
}

/// What an index is good for, and how good: higher is better.
fn rate(mapping: &Mapping, index: &Index, few_tenants: bool) -> Option<(u8, Lead)> {
    let is_pinned = |name: &String| mapping.is_pinned(name);
    let tenant = mapping.tenant.as_ref().filter(|tenant| tenant.round_trips()).map(|tenant| &tenant.column.name);
    match mapping.before_time(index) {
        _ if !mapping.time.round_trips() => None,
        Some([first, between @ ..]) if Some(first) == tenant => {
            Some((if between.iter().all(is_pinned) { 6 } else { 4 }, Lead::Tenant))
        }
        _ if few_tenants && tenant.is_some() && index.columns.first() == tenant => Some((3, Lead::Tenant)),
        Some(leading) if leading.iter().all(is_pinned) => Some((if tenant.is_none() { 6 } else { 2 }, Lead::Time)),
        _ => None,
    }
}

pub(super) fn is_well_indexed(mapping: &Mapping) -> bool {
    mapping.shape.indexes.iter().filter_map(|index| rate(mapping, index, false)).any(|(rating, _)| rating >= 4)
}

impl Searcher {
    pub(super) fn new(part: Arc<SqlPart>, predicate: &Predicate) -> Self {
        let rated = part
            .mapping
            .shape
            .indexes
            .iter()
            .filter_map(|index| Some((rate(&part.mapping, index, predicate.tenants().is_some())?, index)));
        // Of equals, the one that pins more of the filter.
        let index = rated
            .max_by_key(|((rating, _), index)| (*rating, index.columns.len()))
            .map(|((_, lead), index)| (lead, index.clone()));
        Self { part, index }
    }

    fn table(&self) -> String {
        self.part.mapping.hinted(self.index.as_ref().map_or("", |(_, index)| &index.hint))
    }

    /// The tenant column as the index orders it, and its exact form if that order merges different tenants.
    fn tenant(&self) -> (String, Option<&String>) {
        let column = &self.part.mapping.tenant.as_ref().expect("only a tenant column leads to tenants").column;
        match self.index.as_ref().and_then(|(_, index)| index.collation.as_ref()) {
            Some(collation) => (format!("{} COLLATE {collation}", column.sql), None),
            None => (column.sql.clone(), column.text.as_ref().filter(|_| column.loose)),
        }
    }

    /// A literal that parts the tenants in two, where they are enough to be worth reading on two connections.
    fn middle_tenant(&self, predicate: &Predicate) -> Option<String> {
        let (mapping, mut named) = (&self.part.mapping, Vec::from_iter(predicate.named_tenants()));
        let count = named.len();
        if count < if self.part.store.search == Forced::No { FEWEST_TENANTS_TO_SPLIT } else { 1 } {
            return None;
        }
        let middle = mapping.spelling(named.select_nth_unstable(count / 2).1)?;
        // A typed column may refuse to be compared with text that its enum or character set lacks.
        let is_safe = !matches!(middle, Value::Text(_)) || mapping.tenant.as_ref()?.column.untyped;
        is_safe.then(|| mapping.dialect.literal(&middle))
    }

    /// One `FROM … WHERE …` for each run of probes with the same bound.
    fn ranges(&self, source: usize, probes: &[Probe]) -> Vec<String> {
        let mapping = &self.part.mapping;
        let is_null = |probe: &Probe| probe.tenant == Some(Value::Null);
        let range = |probes: &[Probe]| {
            let tenants = match &probes[0].tenant {
                None => "TRUE".to_owned(),
                Some(Value::Null) => format!("{} IS NULL", self.tenant().0),
                Some(_) => {
                    let tenants: Vec<_> = probes.iter().filter_map(|probe| probe.tenant.clone()).collect();
                    let (indexed, exact) = self.tenant();
                    let tests =
                        [&indexed].into_iter().chain(exact).map(|column| mapping.dialect.one_of(column, &tenants));
                    tests.collect::<Vec<_>>().join(" AND ")
                }
            };
            format!(
                "FROM {} WHERE {tenants} AND {} AND {}",
                self.table(),
                mapping.filters[source],
                mapping.may_be_before(probes[0].before)
            )
        };
        probes.chunk_by(|a, b| a.before == b.before && !is_null(a) && !is_null(b)).map(range).collect()
    }
}

#[async_trait]
impl IRowSearchPort for Searcher {
    fn index(&self) -> Option<Lead> {
        self.index.as_ref().map(|(lead, _)| *lead)
    }

    async fn estimate_rows(&self) -> StoreResult<u64> {
        Ok(self.part.size().await?.rows)
    }

    async fn tenants(&self, predicate: &Predicate, limit: usize) -> StoreResult<Vec<Value>> {
        let mapping = &self.part.mapping;
        let field = mapping.tenant.as_ref().expect("only a tenant column leads to tenants");
        // Text that compares exactly may be an enum, which refuses a value that it lacks.
        let takes_any_literal = !field.column.untyped && (field.column.kind != ColumnKind::Text || field.column.loose);
        if predicate.tenants().is_some()
            && takes_any_literal
            && let Some(spelt) = predicate.named_tenants().map(|tenant| mapping.spelling(tenant)).collect()
        {
            return Ok(spelt);
        }
        let (read, lists) = match self.tenant() {
            // Jumping would miss all but one of the tenants that the index takes for equal.
            (_, Some(exact)) => {
                ("value".to_owned(), vec![format!("(SELECT DISTINCT {exact} AS value FROM {})", self.table())])
            }
            (indexed, None) => {
                let list = |range: [&str; 2]| mapping.dialect.distinct(&indexed, &self.table(), range);
                let lists = match self.middle_tenant(predicate) {
                    Some(middle) => vec![list([ANY, &format!("< {middle}")]), list([&format!(">= {middle}"), ANY])],
                    None => vec![list([ANY, ANY])],
                };
                (field.column.read.replace(&field.column.sql, "value"), lists)
            }
        };
        let fetch = async |list: &String| {
            let rest = format!("FROM {list} AS tenants WHERE value IS NOT NULL LIMIT {}", limit + 1);
            self.part.store.begin(Mode::Read).await?.fetch_columns(&[&read], &rest).await
        };
        let fetches: Vec<_> = lists.iter().map(|list| fetch(list).boxed()).collect();
        Ok(try_join_all(fetches)
            .await?
            .into_iter()
            .flatten()
            .flatten()
            .map(|tenant| field.decode(tenant))
            .chain(field.column.nullable.then_some(Value::Null))
            .collect())
    }

    async fn probe(&self, _: &Predicate, source: usize, probes: &[Probe], limit: usize) -> StoreResult<Vec<Row>> {
        let (session, mut rows) = (&mut *self.part.store.begin(Mode::Read).await?, Vec::new());
        for range in self.ranges(source, probes) {
            if rows.len() < limit {
                rows.extend(self.part.mapping.rows(session, &format!("{range} LIMIT {}", limit - rows.len())).await?);
            }
        }
        Ok(rows)
    }

    async fn count(&self, _: &Predicate, source: usize, probes: &[Probe], limit: u64) -> StoreResult<u64> {
        let (session, mut rows) = (&mut *self.part.store.begin(Mode::Read).await?, 0);
        for range in self.ranges(source, probes) {
            if rows < limit {
                let sql = format!("SELECT COUNT(*) FROM (SELECT 1 AS one {range} LIMIT {}) AS found", limit - rows);
                rows += session.fetch(&sql).await?[0].number(0) as u64;
            }
        }
        Ok(rows)
    }

    /// Resumes at the last time and key, so that rows which stay are not read again and no tie is skipped.
    fn range(self: Arc<Self>, _: Predicate, source: usize, probe: Probe, page: usize) -> RowStream {
        Box::pin(try_stream! {
            let (mapping, range) = (&self.part.mapping, self.ranges(source, &[probe]).concat());
            let (time, key) = (&mapping.time.column.sql, join(mapping.key_columns.clone()));
            // Times before this are unset, and some have no literal to resume at.
            let is_calendar = matches!(mapping.time.column.kind, ColumnKind::Instant | ColumnKind::Local | ColumnKind::Date);
            let mut after = if is_calendar { format!("{time} >= '1979-01-01'") } else { "TRUE".to_owned() };
            loop {
                let rows = self.part.read(&format!("{range} AND {after} ORDER BY {time}, {key} LIMIT {page}")).await?;
                let Some(last) = rows.get(page - 1) else {
                    yield rows;
                    return;
                };
                let (last_time, later_key) = (resumable(mapping.dialect.literal(&last.time))?, mapping.is_after(&last.key)?);
                after = format!("{time} >= {last_time} AND ({time} > {last_time} OR {later_key}) IS TRUE");
                yield rows;
            }
        })
    }

    fn sweep(self: Arc<Self>, predicate: &Predicate, before: DateTime<Utc>) -> RowStream {
        let mapping = &self.part.mapping;
        self.part.clone().sweep(
            mapping
                .expired_by_tenant(predicate, MOST_TENANTS_IN_A_WINDOW)
                .unwrap_or_else(|| mapping.may_expire(before)),
        )
    }

    async fn groups(&self, predicate: &Predicate) -> StoreResult<Option<Vec<Group>>> {
        let Self { part, .. } = self;
        if !part.family.is_empty() {
            return Ok(None);
        }
        let Some(expired) = part.mapping.expired_by_tenant(predicate, MOST_TENANTS_IN_A_STATEMENT) else {
            return Ok(None);
        };
        // PostgreSQL takes no hint, and shares a scan among its own workers.
        let is_split = part.mapping.covering_index().is_some_and(|(index, _)| !index.hint.is_empty());
        let conditions = match is_split.then(|| self.middle_tenant(predicate)).flatten() {
            Some(middle) => {
                let tenant = self.tenant().0;
                let halves =
                    [format!("{tenant} < {middle}"), format!("{tenant} >= {middle}"), format!("{tenant} IS NULL")];
                halves.map(|half| format!("{half} AND {expired}")).into()
            }
            None => vec![expired],
        };
        let groups = async |condition: String| part.groups(&mut *part.store.begin(Mode::Scan).await?, &condition).await;
        let sums: Vec<_> = conditions.into_iter().map(|condition| groups(condition).boxed()).collect();
        Ok(try_join_all(sums).await?.into_iter().collect::<Option<Vec<_>>>().map(|groups| groups.concat()))
    }
}
