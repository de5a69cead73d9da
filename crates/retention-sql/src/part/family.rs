//! The rows that refer to a table's rows: children that go with them, and referrers that keep them.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use retention_core::{
    Finding, Row, Severity, Value,
    ports::{StoreError, StoreResult},
    source::STATE_TABLES,
};

use super::{KeyId, SqlPart, link::Link};
use crate::{
    dialect::{Session, join},
    mapping::Mapping,
    shape::Relation,
};

/// Chains of foreign keys are followed up to this many.
const MAX_LINKS: usize = 500;

/// Parents before their children.
pub(super) struct Family(Vec<Link>);

impl Family {
    pub(super) async fn read(session: &mut dyn Session, mapping: &Mapping) -> StoreResult<Self> {
        let Mapping { dialect, shape: root, table, .. } = mapping;
        let listed: Vec<_> = table.sources().iter().flat_map(|source| &source.children).collect();
        let names = |name: &str, table: &Relation| {
            let equal = |own: &str| own == name || (root.columns[0].untyped && own.eq_ignore_ascii_case(name));
            equal(&table.named_from(&root.relation)) || equal(&format!("{}.{}", table.schema, table.name))
        };
        let shape = Arc::new(root.clone());
        let start = Link {
            chain: Vec::new(),
            listed_as: Vec::new(),
            parent: shape.clone(),
            child: Some(shape),
            label: "".into(),
        };
        let (mut links, mut next) = (vec![start], 0);
        while let Some(parent) = links.get(next).cloned() {
            next += 1;
            let Some(shape) = &parent.child else { continue };
            for key in &shape.referrers {
                // A cycle is never followed, so it keeps its rows.
                let mut visited = parent.chain.iter().map(|key| &key.child).chain([&root.relation]);
                let is_new = visited.all(|table| table.identity != key.child.identity)
                    && !STATE_TABLES.contains(&&*key.child.name);
                let mut link = Link {
                    parent: shape.clone(),
                    child: None,
                    label: key.child.named_from(&root.relation).into(),
                    ..parent.clone()
                };
                link.chain.push(key.clone());
                if let Some(name) = listed.iter().find(|name| is_new && names(name, &key.child)) {
                    if key.is_ambiguous || shape.referrers.iter().filter(|other| other.child == key.child).count() > 1 {
                        return Err(StoreError::misconfigured(format!(
                            "a row of {name} can belong to several rows of {}, of which one may have to stay; remove it from `children`",
                            shape.relation.name
                        )));
                    }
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

    pub(super) async fn findings(&self, session: &mut dyn Session, mapping: &Mapping) -> StoreResult<Vec<Finding>> {
        let (dialect, mut findings) = (&*mapping.dialect, Vec::new());
        for link @ Link { label, .. } in &self.0 {
            if link.child.is_none() {
                let message = format!("a row stays for as long as a row of {label} refers to it or to its children");
                findings.push(Finding::new(Severity::Note, message));
            }
            let own = || link.last_key().columns.iter().map(|(own, _)| own);
            if dialect.shape(session, link.table()).await?.index_on(dialect, own()).is_none() {
                let finding = Finding::new(
                    Severity::Warning,
                    format!("the foreign key of {label} is not indexed, so every delete reads that whole table"),
                );
                findings.push(finding.fixed_by(dialect.create_index(link.table(), &join(own().cloned()))));
            }
        }
        Ok(findings)
    }

    /// Each `FROM … WHERE …` to lock, parents first, so that nothing can come to refer to `rows` or their children.
    pub(super) fn to_lock(&self, mapping: &Mapping, rows: &[&Row]) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(move |link| {
            let (key, depth) = (link.last_key(), link.chain.len() - 1);
            let referred = |alias: &str| join(key.columns.iter().map(|(_, referred)| format!("{alias}.{referred}")));
            // A new child locks the entry of the index that it refers to, and not the row.
            let index = link.parent.index_on(&*mapping.dialect, key.columns.iter().map(|(_, referred)| referred));
            let entries = format!(
                "FROM {} AS locked {} WHERE ({}) IN (SELECT {} {})",
                link.parent.relation.from,
                index.map_or("", |index| &index.hint),
                referred("locked"),
                referred(&link.alias(depth)),
                link.joined(mapping, rows, depth),
            );
            [entries].into_iter().chain(link.child.is_some().then(|| link.joined_to(mapping, rows)))
        })
    }

    /// How many children go with each of `rows`. One that two chains lead to counts once.
    pub(super) async fn count_children(
        &self,
        session: &mut dyn Session,
        mapping: &Mapping,
        rows: &[&Row],
    ) -> StoreResult<HashMap<KeyId, u64>> {
        let (mut totals, mut counted) = (HashMap::new(), HashSet::new());
        for link in self.children() {
            let has_twin = self.children().filter(|other| other.table() == link.table()).count() > 1;
            let Some(Ok(own_key)) = link.child.as_ref().map(|shape| &shape.key).filter(|_| has_twin) else {
                link.count(session, mapping, rows)
                    .await?
                    .into_iter()
                    .for_each(|(key, children)| *totals.entry(key).or_default() += children);
                continue;
            };
            let keys = join(mapping.key.columns("r").into_iter().chain(own_key.columns("t")));
            for cells in session.fetch(&format!("SELECT {keys} {}", link.joined_to(mapping, rows))).await? {
                let cells = &mut cells.into_iter();
                let total = totals.entry((&mapping.take_key(cells)).into()).or_default();
                *total += u64::from(counted.insert((&link.label, KeyId::from(&Value::List(cells.collect())))));
            }
        }
        Ok(totals)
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
