//! Counts rows by what becomes of them. Preview, check and the executor all sift rows here, so they agree.

use chrono::{DateTime, Utc};
use foldhash::HashMap;
use futures::TryStreamExt;

use crate::{
    Party, Predicate, Row, Scope, Standing, TenantId, Verdict,
    ports::{Expired, IAuditQueryPort, RowStream, StoreResult},
    search::Group,
    time::Readings,
    words::agreeing,
};

/// Rows by tenant and scope.
#[derive(Clone, Debug, Default)]
pub struct Survey {
    pub(crate) tallies: HashMap<(TenantId, Scope), Tally>,
    pub(crate) unmatched: u64,
    pub(crate) unknown_tenant: u64,
    pub(crate) unknown_time: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    /// Rows that would go, without their children.
    pub(crate) expired: u64,
    pub(crate) children: u64,
    pub(crate) oldest: Option<DateTime<Utc>>,
    pub(crate) newest: Option<DateTime<Utc>>,
    pub(crate) held: u64,
    /// Of `held`, those that no hold of the tenant's own covers.
    pub(crate) held_by_platform: u64,
    pub(crate) referenced: u64,
    pub(crate) retained_by_other_scope: u64,
    /// Of the rows seen, whatever their standing.
    pub(crate) oldest_seen: Option<DateTime<Utc>>,
}

/// Of the rows that were looked at, those that stay although they may be old enough to go.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stayed {
    held: u64,
    pub(crate) referenced: u64,
    unreadable: u64,
}

impl Stayed {
    pub(crate) fn and(self, other: Self) -> Self {
        let (held, referenced) = (self.held + other.held, self.referenced + other.referenced);
        Self { held, referenced, unreadable: self.unreadable + other.unreadable }
    }

    pub(crate) fn notes(self, table: &str) -> impl Iterator<Item = String> {
        let note = |rows, one, many| (rows > 0).then(|| format!("{table}: {}", agreeing(rows, one, many)));
        let notes = [
            note(self.held, "expired row stays under a legal hold", "expired rows stay under a legal hold"),
            note(
                self.referenced,
                "expired row stays because another row refers to it",
                "expired rows stay because other rows refer to them",
            ),
            note(
                self.unreadable,
                "row stays because its time or tenant cannot be read; `retention check` counts all such rows",
                "rows stay because their time or tenant cannot be read; `retention check` counts all such rows",
            ),
        ];
        notes.into_iter().flatten()
    }
}

pub(crate) fn earliest<T: Ord>(a: Option<T>, b: Option<T>) -> Option<T> {
    a.into_iter().chain(b).min()
}

impl Tally {
    pub(crate) fn add_expired(&mut self, time: Readings, rows: u64) {
        self.expired += rows;
        self.oldest = earliest(self.oldest, Some(time.earliest));
        self.newest = self.newest.max(Some(time.latest));
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.expired += other.expired;
        self.children += other.children;
        self.oldest = earliest(self.oldest, other.oldest);
        self.newest = self.newest.max(other.newest);
        self.held += other.held;
        self.held_by_platform += other.held_by_platform;
        self.referenced += other.referenced;
        self.retained_by_other_scope += other.retained_by_other_scope;
        self.oldest_seen = earliest(self.oldest_seen, other.oldest_seen);
    }
}

impl Survey {
    /// Judges and counts every row of the stream.
    pub async fn of(
        mut rows: RowStream,
        predicate: &Predicate,
        query: &(impl IAuditQueryPort + ?Sized),
    ) -> StoreResult<Self> {
        let mut survey = Self::default();
        let has_children = predicate.table().sources().iter().any(|source| !source.children.is_empty());
        while let Some(page) = rows.try_next().await? {
            let expired = survey.sift(page, predicate, query).await?;
            if has_children {
                let children =
                    query.count_children(&expired.iter().map(|expired| &expired.row).collect::<Vec<_>>()).await?;
                for (expired, children) in expired.into_iter().zip(children) {
                    survey.tally(expired.tenant, expired.scope).children += children;
                }
            }
        }
        Ok(survey)
    }

    /// Counts groups that the store has summed up, if that settles every row: a group that may go only in part does not.
    pub(crate) fn of_groups(groups: Vec<Group>, predicate: &Predicate) -> Option<Self> {
        let mut survey = Self::default();
        for Group { oldest, newest, rows } in groups {
            match predicate.judge_span(&oldest, &newest) {
                Verdict::Known { tenant, scope, time, standing: Standing::Expired } => {
                    survey.see(tenant, scope, time).add_expired(time, rows)
                }
                Verdict::UnknownTenant => survey.unknown_tenant += rows,
                Verdict::OutOfReach => {}
                _ => return None,
            }
        }
        Some(survey)
    }

    /// Counts a page, and returns the rows of it that may go.
    pub(crate) async fn sift(
        &mut self,
        page: Vec<Row>,
        predicate: &Predicate,
        query: &(impl IAuditQueryPort + ?Sized),
    ) -> StoreResult<Vec<Expired>> {
        let (mut expired, mut times) = (Vec::with_capacity(page.len()), Vec::with_capacity(page.len()));
        for row in page {
            match predicate.judge(&row) {
                Verdict::Unmatched => self.unmatched += 1,
                Verdict::UnknownTenant => self.unknown_tenant += 1,
                Verdict::UnknownTime => self.unknown_time += 1,
                Verdict::OutOfReach => {}
                Verdict::Known { tenant, scope, time, standing: Standing::Expired } => {
                    expired.push(Expired { row, archived: None, tenant, scope });
                    times.push(time);
                }
                Verdict::Known { tenant, scope, time, standing } => {
                    let tally = self.see(tenant, scope, time);
                    tally.held += u64::from(matches!(standing, Standing::Held(_)));
                    tally.held_by_platform += u64::from(standing == Standing::Held(Party::Platform));
                    tally.retained_by_other_scope += u64::from(standing == Standing::RetainedByOtherScope);
                }
            }
        }
        let referenced = query.referenced(&expired.iter().map(|expired| &expired.row).collect::<Vec<_>>()).await?;
        let mut facts = times.into_iter().zip(referenced);
        expired.retain(|expired| {
            facts.next().is_some_and(|(time, referenced)| {
                let tally = self.see(expired.tenant.clone(), expired.scope, time);
                if referenced {
                    tally.referenced += 1;
                } else {
                    tally.add_expired(time, 1);
                }
                !referenced
            })
        });
        Ok(expired)
    }

    fn see(&mut self, tenant: TenantId, scope: Scope, time: Readings) -> &mut Tally {
        let tally = self.tally(tenant, scope);
        tally.oldest_seen = earliest(tally.oldest_seen, Some(time.earliest));
        tally
    }

    pub(crate) fn tally(&mut self, tenant: TenantId, scope: Scope) -> &mut Tally {
        self.tallies.entry((tenant, scope)).or_default()
    }

    pub(crate) fn total(&self) -> Tally {
        self.tallies.values().fold(Tally::default(), |mut total, tally| {
            total.merge(tally);
            total
        })
    }

    pub(crate) fn stayed(&self) -> Stayed {
        let Tally { held, referenced, .. } = self.total();
        Stayed { held, referenced, unreadable: self.unknown_tenant + self.unknown_time }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        for ((tenant, scope), tally) in &other.tallies {
            self.tally(tenant.clone(), *scope).merge(tally);
        }
        self.unmatched += other.unmatched;
        self.unknown_tenant += other.unknown_tenant;
        self.unknown_time += other.unknown_time;
    }
}
