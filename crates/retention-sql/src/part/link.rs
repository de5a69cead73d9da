//! The SQL that follows one chain of foreign keys.

use std::{collections::HashMap, sync::Arc};

use retention_core::{Row, ports::StoreResult};

use super::KeyId;
use crate::{
    dialect::{Cells, Session, join},
    mapping::Mapping,
    shape::{ForeignKey, Key, Relation, Shape},
};

/// One chain of foreign keys, from the source's table to a table that refers to it. Statements call the first `r` and
/// the last `t`, so that the last one's column expressions apply.
#[derive(Clone)]
pub(super) struct Link {
    pub(super) chain: Vec<ForeignKey>,
    /// The names under which `children` lists the tables of the chain.
    pub(super) listed_as: Vec<String>,
    /// The shape of the table that the last key refers to.
    pub(super) parent: Arc<Shape>,
    /// The last table's shape, if some source lists it.
    pub(super) child: Option<Arc<Shape>>,
    /// How reports name the last table.
    pub(super) label: Arc<str>,
}

impl Link {
    pub(super) fn last_key(&self) -> &ForeignKey {
        &self.chain[self.chain.len() - 1]
    }

    pub(super) fn table(&self) -> &Relation {
        &self.last_key().child
    }

    /// Whether the first `tables` of the chain go with this row.
    pub(super) fn is_listed_for(&self, mapping: &Mapping, row: &Row, tables: usize) -> bool {
        let children = mapping.table.children(row.matched);
        self.listed_as.get(..tables).is_some_and(|names| names.iter().all(|name| children.contains(&name.as_str())))
    }

    /// Joins the first `tables` of the chain to `rows`, and returns `FROM … WHERE …`.
    pub(super) fn joined(&self, mapping: &Mapping, rows: &[&Row], tables: usize) -> String {
        let mut from = format!("FROM {} AS r", mapping.shape.relation.from);
        for (at, key) in self.chain[..tables].iter().enumerate() {
            let (parent, child) = (self.alias(at), self.alias(at + 1));
            let equal = key.columns.iter().map(|(own, referred)| format!("{parent}.{referred} = {child}.{own}"));
            from += &format!(" JOIN {} AS {child} ON {}", key.child.from, equal.collect::<Vec<_>>().join(" AND "));
        }
        format!("{from} WHERE {}", mapping.is_one_of("r", rows))
    }

    pub(super) fn alias(&self, depth: usize) -> String {
        match depth {
            0 => "r".to_owned(),
            _ if depth == self.chain.len() => "t".to_owned(),
            _ => format!("c{depth}"),
        }
    }

    pub(super) fn joined_to(&self, mapping: &Mapping, rows: &[&Row]) -> String {
        self.joined(mapping, rows, self.chain.len())
    }

    /// How many rows at the end of the chain belong to each of `rows`.
    pub(super) async fn count(
        &self,
        session: &mut dyn Session,
        mapping: &Mapping,
        rows: &[&Row],
    ) -> StoreResult<HashMap<KeyId, u64>> {
        let key = mapping.key.columns("r");
        let selected: Vec<_> = key.iter().map(String::as_str).chain(["COUNT(*)"]).collect();
        let mut columns = session
            .fetch_columns(&selected, &format!("{} GROUP BY {}", self.joined_to(mapping, rows), key.join(", ")))
            .await?;
        let counts = columns.pop().unwrap_or_default();
        let mut columns: Vec<_> = columns.into_iter().map(Vec::into_iter).collect();
        let mut next_key = || (&mapping.take_key(&mut columns.iter_mut().filter_map(Iterator::next))).into();
        Ok((0..counts.len()).map(|at| (next_key(), counts.number(at) as u64)).collect())
    }

    pub(super) fn delete(&self, mapping: &Mapping, rows: &[&Row]) -> String {
        if mapping.dialect.words().delete_names_its_target {
            return format!("DELETE t {}", self.joined_to(mapping, rows));
        }
        // SQLite would compare the `IN` further down under the child's collation, and a foreign key follows the parent's.
        if let Some(Ok(key @ Key::Columns { .. })) = self.child.as_ref().map(|shape| &shape.key) {
            let (table, key) = (&self.table().from, join(key.columns("t")));
            return format!(
                "DELETE FROM {table} AS t WHERE ({key}) IN (SELECT {key} {})",
                self.joined_to(mapping, rows)
            );
        }
        let depth = self.chain.len() - 1;
        let (key, parent) = (&self.chain[depth], self.alias(depth));
        let own = join(key.columns.iter().map(|(own, _)| own.clone()));
        let referred = join(key.columns.iter().map(|(_, referred)| format!("{parent}.{referred}")));
        format!(
            "DELETE FROM {} WHERE ({own}) IN (SELECT {referred} {})",
            key.child.from,
            self.joined(mapping, rows, depth)
        )
    }
}
