//! How the opened tables bear on one another.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::{Job, Opened};
use crate::{ports::StoreError, source::Table};

impl Opened {
    /// The longest period wins only among the sources of one [`Table`]. Two that reach the same rows would each delete
    /// what the other keeps, and so would a parent whose child is a source.
    ///
    /// A `broken` table could not be opened in full, so it is compared by name.
    pub(super) fn refuse_overlaps(&mut self, broken: &[&Arc<Table>]) {
        let mut owners: HashMap<&str, Vec<&Arc<Job>>> = HashMap::new();
        for job in &self.jobs {
            job.parts.iter().for_each(|part| owners.entry(&part.identity).or_default().push(job));
        }
        let fault = |job: &Arc<Job>| {
            let broken = || broken.iter().copied().filter(|table| !Arc::ptr_eq(table, &job.table));
            let mut twins = job.parts.iter().flat_map(|part| &owners[&*part.identity]);
            let twin = twins.find(|other| !Arc::ptr_eq(other, job)).map(|other| &other.table).or_else(|| {
                let names = || job.parts.iter().map(|part| &part.name).chain([&job.name]);
                broken().find(|table| table.is_near(&job.table) && names().any(|name| table.answers_to(name)))
            });
            if let Some(twin) = twin {
                let (name, store) = (twin.label(twin.name()), twin.store());
                return Some(format!(
                    "it is also reached as {name} in store {store}; name it one way in all its sources"
                ));
            }
            let mut children = job.parts.iter().flat_map(|part| &part.children);
            let child = children.find_map(|child| Some(&owners.get(&**child)?[0].table)).or_else(|| {
                let is_listed = |table: &Table| job.table.listed_children().any(|child| table.answers_to(child));
                broken().find(|table| table.store() == job.table.store() && is_listed(table))
            })?;
            Some(format!("{} is a source itself, so it cannot be a child; remove it from `children`", child.name()))
        };
        let faults: Vec<_> = self.jobs.iter().map(fault).collect();
        for (job, fault) in std::mem::take(&mut self.jobs).into_iter().zip(faults) {
            match fault {
                Some(fault) => self.failures.push(job.failure(StoreError::misconfigured(fault))),
                None => self.jobs.push(job),
            }
        }
    }

    /// A parent is visited while its referrers are still there, so a run deletes what its preview counted.
    pub(super) fn put_parents_first(&mut self) {
        let mut waiting = std::mem::take(&mut self.jobs);
        while !waiting.is_empty() {
            let referrers: HashSet<_> = waiting
                .iter()
                .flat_map(|job| &job.parts)
                .flat_map(|part| part.referrers.iter().filter(|id| **id != part.identity))
                .cloned()
                .collect();
            let is_referrer = |job: &Arc<Job>| job.parts.iter().any(|part| referrers.contains(&part.identity));
            let (later, first): (Vec<_>, Vec<_>) = waiting.into_iter().partition(is_referrer);
            // In a cycle no table comes first.
            let (first, later) = if first.is_empty() { (later, first) } else { (first, later) };
            self.jobs.extend(first);
            waiting = later;
        }
    }
}
