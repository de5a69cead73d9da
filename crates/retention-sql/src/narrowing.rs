//! Puts each tenant's own cutoff into a sweep, so that the server sends few rows that must stay.
//!
//! It only ever spares work: whatever comes back is still judged in core.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use retention_core::{Predicate, TenantId, Value, ports::ColumnKind};

use crate::{dialect::join, mapping::Mapping};

/// A row is tested against one list of tenants after another.
const MOST_LISTS: usize = 12;

type Cutoffs = Vec<Option<DateTime<Utc>>>;

impl Mapping {
    /// Holds at least for every row that the predicate could judge expired or held. `None` if it would be too long.
    pub(crate) fn expired_by_tenant(&self, predicate: &Predicate, most_tenants: usize) -> Option<String> {
        let latest = self.may_be_before(predicate.latest_cutoff()?);
        let Some(tenant) = &self.tenant else {
            return Some(format!("({}) IS TRUE", self.before(&self.stored_cutoffs(predicate, &Value::Null))));
        };
        if predicate.named_tenants().len() > most_tenants || !tenant.is_native {
            return None;
        }
        // Whoever cannot be listed must be covered by the last branch. The platform has many spellings.
        let mut others = predicate.cutoffs(None);
        let mut cover =
            |tenant| others.iter_mut().zip(predicate.cutoffs(Some(tenant))).for_each(|(all, own)| *all = own.max(*all));
        let platform = TenantId::PLATFORM;
        cover(&platform);
        let mut lists: BTreeMap<Cutoffs, Vec<String>> = BTreeMap::new();
        for id in predicate.named_tenants() {
            match (tenant.column.kind, id.as_uuid(), id.to_string()) {
                (ColumnKind::Uuid, Some(uuid), _) => self.list(&mut lists, predicate, Value::Uuid(uuid)),
                (ColumnKind::Text, None, text) => self.list(&mut lists, predicate, Value::Text(text)),
                (ColumnKind::Integer, None, text)
                    if let Some(integer) = text.parse::<i64>().ok().filter(|integer| integer.to_string() == text) =>
                {
                    self.list(&mut lists, predicate, integer.into());
                }
                _ => cover(id),
            }
        }
        lists.remove(&others);
        let mut lists = Vec::from_iter(lists);
        lists.sort_by_key(|(_, tenants)| std::cmp::Reverse(tenants.len()));
        let exact = tenant
            .column
            .text
            .as_ref()
            .filter(|_| tenant.column.kind == ColumnKind::Text)
            .unwrap_or(&tenant.column.sql);
        let branch =
            |(cutoffs, tenants)| format!("WHEN {exact} IN ({}) THEN {} ", join(tenants), self.before(&cutoffs));
        match lists.len() {
            0 => Some(format!("({}) IS TRUE", self.before(&others))),
            1..=MOST_LISTS => {
                let branches: String = lists.into_iter().map(branch).collect();
                Some(format!("({latest} AND CASE {branches}ELSE {} END) IS TRUE", self.before(&others)))
            }
            _ => None,
        }
    }

    fn list(&self, lists: &mut BTreeMap<Cutoffs, Vec<String>>, predicate: &Predicate, stored: Value) {
        lists.entry(self.stored_cutoffs(predicate, &stored)).or_default().push(self.dialect.literal(&stored));
    }

    fn stored_cutoffs(&self, predicate: &Predicate, stored: &Value) -> Cutoffs {
        (0..self.filters.len()).map(|source| predicate.cutoff_of(source, stored)).collect()
    }

    fn before(&self, cutoffs: &Cutoffs) -> String {
        let tests = cutoffs
            .iter()
            .zip(&self.filters)
            .filter_map(|(cutoff, filter)| Some(format!("({} AND {filter}) OR ", self.may_be_before((*cutoff)?))));
        format!("({}FALSE)", tests.collect::<String>())
    }
}
