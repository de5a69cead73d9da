//! The rows that refer to a table's rows: children that go with them, and referrers that keep them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use retention_core::{
    Finding, Row, Severity,
    ports::{StoreError, StoreResult},
    source::STATE_TABLES,
};

use super::{KeyId, SqlPart};
use crate::{
    dialect::{Cells, Session, join},
    mapping::Mapping,
    shape::{ForeignKey, Relation, Shape},
};

/// Chains of foreign keys are followed up to this many.
const MAX_LINKS: usize = 500;

/// Parents before their children.
pub(super) struct Family(Vec<Link>);

/// One chain of foreign keys, from the source's table to a table that refers to it. Statements call the first `r` and
/// the last `t`, so that the last one's column expressions apply.
#[derive(Clone)]
pub(super) struct Link {
    chain: Vec<ForeignKey>,
    /// The names under which `children` lists the tables of the chain.
    listed_as: Vec<String>,
    /// The last table's shape, if some source lists it.
    pub(super) child: Option<Arc<Shape>>,
    /// How reports name the last table.
    pub(super) label: Arc<str>,
}

impl Family {
    pub(super) async fn read(session: &mut dyn Session, mapping: &Mapping) -> StoreResult<Self> {
        let Mapping { dialect, shape: root, table, .. } = mapping;
        let listed: Vec<_> = table.sources().iter().flat_map(|source| &source.children).collect();
        let names = |name: &str, table: &Relation| {
            let equal = |own: &str| own == name || (root.columns[0].untyped && own.eq_ignore_ascii_case(name));
            equal(&table.named_from(&root.relation)) || equal(&format!("{}.{}", table.schema, table.name))
        };
        let start =
            Link { chain: Vec::new(), listed_as: Vec::new(), child: Some(Arc::new(root.clone())), label: "".into() };
        let (mut links, mut next) = (vec![start], 0);
        while let Some(parent) = links.get(next).cloned() {
            next += 1;
            for key in parent.child.iter().flat_map(|shape| &shape.referrers) {
                // A cycle is never followed, so it keeps its rows.
                let mut visited = parent.chain.iter().map(|key| &key.child).chain([&root.relation]);
                let is_new = visited.all(|table| table.identity != key.child.identity)
                    && !STATE_TABLES.contains(&&*key.child.name);
                let mut link =
                    Link { child: None, label: key.child.named_from(&root.relation).into(), ..parent.clone() };
                link.chain.push(key.clone());
                if let Some(name) = listed.iter().find(|name| is_new && names(name, &key.child)) {
                    link.listed_as.push((*name).clone());
                    link.child = Some(Arc::new(dialect.shape(session, &key.child).await?));
                }
                links.push(link);
            }
            if links.len() > MAX_LINKS {
                return Err(StoreError::misconfigured(format!(
                    "more than {MAX_LINKS} chains of foreign keys lead to it; list fewer children"
                )));
            }
        }
        links.remove(0);
        match listed.iter().find(|name| !links.iter().any(|link| link.child.is_some() && names(name, link.table()))) {
            Some(stray) if names(stray, &root.relation) => {
                Err(StoreError::misconfigured("a table cannot be its own child; remove it from `children`"))
            }
            Some(stray) => Err(StoreError::misconfigured(format!(
                "`children` lists {stray:?}, but no foreign key leads from it to this table or to another child; the tables that do refer are: {}",
                join(links.iter().map(|link| link.label.to_string()))
            ))),
            None => Ok(Self(links)),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn children(&self) -> impl DoubleEndedIterator<Item = &Link> {
        self.0.iter().filter(|link| link.child.is_some())
    }

    /// Of every table that refers to the source's, or only of its children.
    pub(super) fn identities(&self, children_only: bool) -> Vec<String> {
        let links = self.0.iter().filter(|link| link.child.is_some() || !children_only);
        links.flat_map(|link| link.table().leaf_identities.iter().chain([&link.table().identity]).cloned()).collect()
    }

    pub(super) fn findings(&self) -> impl Iterator<Item = Finding> {
        self.0.iter().filter(|link| link.child.is_none()).map(|link| {
            Finding::new(
                Severity::Note,
                format!("a row stays for as long as a row of {} refers to it or to its children", link.label),
            )
        })
    }
}

impl Link {
    pub(super) fn table(&self) -> &Relation {
        &self.chain[self.chain.len() - 1].child
    }

    /// Whether the first `tables` of the chain go with this row.
    fn is_listed_for(&self, mapping: &Mapping, row: &Row, tables: usize) -> bool {
        let children = mapping.table.children(row.matched);
        self.listed_as.get(..tables).is_some_and(|names| names.iter().all(|name| children.contains(&name.as_str())))
    }

    /// Joins the first `tables` of the chain to `rows`, and returns `FROM … WHERE …`.
    fn joined(&self, mapping: &Mapping, rows: &[&Row], tables: usize) -> String {
        let mut from = format!("FROM {} AS r", mapping.shape.relation.from);
        for (at, key) in self.chain[..tables].iter().enumerate() {
            let (parent, child) = (self.alias(at), self.alias(at + 1));
            let equal = key.columns.iter().map(|(own, referred)| format!("{parent}.{referred} = {child}.{own}"));
            from += &format!(" JOIN {} AS {child} ON {}", key.child.from, equal.collect::<Vec<_>>().join(" AND "));
        }
        format!("{from} WHERE {}", mapping.is_one_of("r", rows))
    }

    fn alias(&self, depth: usize) -> String {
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

impl SqlPart {
    /// A row is referenced if a chain leads from it, through children that go with it, to a row that does not.
    pub(super) async fn is_referenced(&self, session: &mut dyn Session, rows: &[&Row]) -> StoreResult<Vec<bool>> {
        let (mapping, mut referenced) = (&self.mapping, HashSet::new());
        for link in &self.family.0 {
            let depth = link.chain.len();
            let is_kept_by_it =
                |row: &&Row| link.is_listed_for(mapping, row, depth - 1) && !link.is_listed_for(mapping, row, depth);
            let rows: Vec<_> = rows.iter().copied().filter(is_kept_by_it).collect();
            if !rows.is_empty() {
                referenced.extend(link.count(session, mapping, &rows).await?.into_keys());
            }
        }
        let freed = self.freed.lock().expect("no panic under the lock");
        Ok(rows
            .iter()
            .map(|row| (&row.key).into())
            .map(|key| referenced.contains(&key) || freed.contains(&key))
            .collect())
    }

    /// Remembers the rows of this same table that `rows` refer to.
    pub(super) async fn note_freed(&self, session: &mut dyn Session, rows: &[&Row]) -> StoreResult<()> {
        let mapping = &self.mapping;
        for key in mapping.shape.referrers.iter().filter(|key| key.child.identity == mapping.shape.relation.identity) {
            let equal = key
                .columns
                .iter()
                .map(|(own, referred)| format!("r.{referred} = t.{own}"))
                .collect::<Vec<_>>()
                .join(" AND ");
            let (parents, table) = (join(mapping.key.columns("r")), &mapping.shape.relation.from);
            let sql = format!(
                "SELECT {parents} FROM {table} AS t JOIN {table} AS r ON {equal} WHERE {}",
                mapping.is_one_of("t", rows)
            );
            let parents = session
                .fetch(&sql)
                .await?
                .into_iter()
                .map(|cells| KeyId::from(&mapping.take_key(&mut cells.into_iter())));
            self.freed.lock().expect("no panic under the lock").extend(parents);
        }
        Ok(())
    }
}
