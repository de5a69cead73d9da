//! The one place that decides what may be deleted.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use chrono::{DateTime, TimeDelta, Utc};

use crate::{
    Failure, Hold, Party, Periods, PolicyOrigin, RootCrossTenantOperation, Row, Rules, Scope, TenantId, Value,
    policy::SavedPolicy, shield::Shield, source::Table, time::Readings, words::counted,
};

/// The tenants that a plan covers.
#[derive(Clone, Debug)]
pub(crate) enum Reach {
    Tenant(TenantId),
    /// The listed tenants, or with no list all of them.
    Across(#[expect(dead_code, reason = "held as proof of authority")] RootCrossTenantOperation, Option<Vec<TenantId>>),
}

impl Reach {
    pub(crate) fn only(&self) -> Option<&TenantId> {
        if let Self::Tenant(tenant) = self { Some(tenant) } else { None }
    }

    pub(crate) fn listed(&self) -> Option<&[TenantId]> {
        match self {
            Self::Tenant(tenant) => Some(std::slice::from_ref(tenant)),
            Self::Across(_, listed) => listed.as_deref(),
        }
    }
}

/// What the state store says about the tenants in reach, as of one ledger entry.
#[derive(Clone, Debug, Default)]
pub(crate) struct Facts {
    pub(crate) entry: u64,
    /// An error says why the tenant's policy or floors cannot be read.
    pub(crate) policies: foldhash::HashMap<TenantId, Result<SavedPolicy, String>>,
    pub(crate) floors: HashMap<TenantId, Periods>,
    pub(crate) holds: Vec<Arc<Hold>>,
    pub(crate) directory: Vec<TenantId>,
}

/// A ticket's scopes, and the cutoff that replaces their periods.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Override {
    pub(crate) scopes: Vec<Scope>,
    pub(crate) cutoff: DateTime<Utc>,
}

/// What binds one tenant.
#[derive(Clone, Debug)]
pub(crate) struct Terms {
    /// After lifting to the floors.
    pub(crate) periods: Periods,
    pub(crate) floors: Periods,
    pub(crate) lifted: bool,
    pub(crate) policy_version: u64,
    pub(crate) unreadable: Option<String>,
    /// By scope. `None` keeps forever.
    cutoffs: [Option<DateTime<Utc>>; 7],
    /// The holds that name the tenant.
    shield: Shield,
}

impl Terms {
    pub(crate) fn cutoff(&self, scope: Scope) -> Option<DateTime<Utc>> {
        self.cutoffs[scope as usize]
    }
}

/// Policies, floors and holds, resolved to cutoffs at one instant.
#[derive(Debug)]
pub(crate) struct Plan {
    pub(crate) now: DateTime<Utc>,
    pub(crate) entry: u64,
    pub(crate) reach: Reach,
    pub(crate) ticket: Option<Override>,
    /// Tenants with equal terms share them, which keeps a hundred thousand small and in the processor's cache.
    pub(crate) named: foldhash::HashMap<TenantId, Arc<Terms>>,
    /// The terms of every tenant that is not named.
    pub(crate) defaults: Arc<Terms>,
    /// The holds on any tenant in reach, oldest first.
    pub(crate) holds: Vec<Arc<Hold>>,
    /// The holds on all tenants.
    shield: Shield,
    /// By scope, over all tenants in reach.
    latest: [Option<DateTime<Utc>>; 7],
}

pub(crate) fn days_before(now: DateTime<Utc>, days: u32) -> DateTime<Utc> {
    now - TimeDelta::days(days.into())
}

impl Plan {
    pub(crate) fn new(
        rules: &Rules,
        facts: &Facts,
        now: DateTime<Utc>,
        reach: Reach,
        ticket: Option<Override>,
    ) -> Arc<Self> {
        let mut holds_of: HashMap<Option<&TenantId>, Vec<Arc<Hold>>> = HashMap::new();
        for hold in &facts.holds {
            holds_of.entry(hold.tenant.as_ref()).or_default().push(hold.clone());
        }
        let protected = || facts.policies.keys().chain(facts.floors.keys()).chain(holds_of.keys().flatten().copied());
        let namesakes = namesakes(rules, protected());

        let mut holds: BTreeMap<_, _> =
            holds_of.get(&None).into_iter().flatten().map(|hold| (hold.placed.entry, hold.clone())).collect();
        let shield = Shield::new(holds.values());

        let mut shared = foldhash::HashMap::<_, Arc<Terms>>::default();
        let mut terms = |tenant: Option<&TenantId>| {
            let own = tenant.and_then(|tenant| facts.policies.get(tenant)).and_then(|policy| policy.as_ref().ok());
            let mut periods = own.map_or(rules.defaults, |policy| policy.periods);
            let (mut floors, mut unreadable) = (rules.floors, None);
            let mut own_holds = Vec::new();
            for id in tenant.into_iter().chain(tenant.and_then(|tenant| namesakes.get(tenant)).into_iter().flatten()) {
                match facts.policies.get(id) {
                    Some(Ok(policy)) if own.is_none() => periods = periods.longest(policy.periods),
                    Some(Err(cause)) => unreadable = Some(cause.clone()),
                    _ => {}
                }
                floors = floors.raised_by(facts.floors.get(id).copied().unwrap_or(Periods::ZERO));
                own_holds.extend(holds_of.get(&Some(id)).into_iter().flatten().cloned());
            }
            let policy_version = own.map_or(0, |policy| policy.version);
            let alike = (own_holds.is_empty() && unreadable.is_none()).then_some((periods, floors, policy_version));
            if let Some(terms) = alike.and_then(|alike| shared.get(&alike)) {
                return terms.clone();
            }
            let shield = Shield::new(&own_holds);
            holds.extend(own_holds.into_iter().map(|hold| (hold.placed.entry, hold)));
            let lifted = periods.lifted_to(floors);
            let cutoffs = Scope::ALL.map(|scope| match &ticket {
                _ if unreadable.is_some() => None,
                Some(ticket) if ticket.scopes.contains(&scope) => {
                    Some(ticket.cutoff.min(days_before(now, floors.floor(scope))))
                }
                _ => Some(lifted.days(scope)).filter(|days| *days > 0).map(|days| days_before(now, days)),
            });
            let (periods, lifted) = (lifted, lifted != periods);
            let terms = Arc::new(Terms { periods, floors, lifted, policy_version, unreadable, cutoffs, shield });
            shared.extend(alike.map(|alike| (alike, terms.clone())));
            terms
        };

        let entry = |tenant: &TenantId| (tenant.clone(), terms(Some(tenant)));
        let named: foldhash::HashMap<_, _> = match reach.listed() {
            Some(listed) => listed.iter().map(entry).collect(),
            None => protected().chain(namesakes.keys()).chain(&facts.directory).map(entry).collect(),
        };
        let defaults = terms(None);
        let in_reach = || named.values().chain(reach.listed().is_none().then_some(&defaults));
        let latest = Scope::ALL.map(|scope| in_reach().filter_map(|terms| terms.cutoff(scope)).max());
        let holds = holds.into_values().collect();
        Arc::new(Self { now, entry: facts.entry, reach, ticket, named, defaults, holds, shield, latest })
    }

    /// A plan under which every row of a tenant is a candidate, whatever its age. It serves counting only.
    pub(crate) fn census(rules: &Rules, facts: &Facts, tenant: &TenantId) -> Arc<Self> {
        let cutoff = DateTime::from_timestamp_nanos(i64::MAX);
        let holds_only = Facts { holds: facts.holds.clone(), ..Facts::default() };
        Self::new(
            &Rules { floors: Periods::ZERO, ..rules.clone() },
            &holds_only,
            cutoff,
            Reach::Tenant(tenant.clone()),
            Some(Override { scopes: Scope::ALL.into(), cutoff }),
        )
    }

    pub(crate) fn terms(&self, tenant: &TenantId) -> Option<&Terms> {
        self.named.get(tenant).or_else(|| self.reach.listed().is_none().then_some(&self.defaults)).map(|terms| &**terms)
    }

    /// Whether rows are deleted as this scope. A prune deletes only as its ticket's scopes.
    pub(crate) fn deletes_as(&self, scope: Scope) -> bool {
        self.ticket.as_ref().is_none_or(|ticket| ticket.scopes.contains(&scope))
    }

    pub(crate) fn origin(&self, tenant: &TenantId) -> PolicyOrigin {
        match self.terms(tenant) {
            Some(Terms { unreadable: Some(_), .. }) => PolicyOrigin::Unreadable,
            Some(Terms { policy_version: 1.., .. }) => PolicyOrigin::Saved,
            _ => PolicyOrigin::Default,
        }
    }

    /// One for each tenant whose policy cannot be read.
    pub(crate) fn failures(&self) -> Vec<Failure> {
        let unreadable: BTreeMap<_, _> =
            self.named.iter().filter_map(|(tenant, terms)| Some((tenant, terms.unreadable.as_ref()?))).collect();
        let failure = |(tenant, cause)| {
            Failure::new("policy_unreadable", format!("nothing of it is deleted, because {cause}")).of(tenant)
        };
        unreadable.into_iter().map(failure).collect()
    }

    /// Reports the periods that were lifted to a floor.
    pub(crate) fn notes(&self) -> Vec<String> {
        let defaults = (self.defaults.lifted && self.reach.listed().is_none())
            .then(|| "a default is below its floor, and was lifted to it".to_owned());
        let own_cause = |terms: &Terms| terms.policy_version > 0 || defaults.is_none();
        let mut lifted: Vec<_> =
            self.named.iter().filter(|(_, terms)| terms.lifted && own_cause(terms)).map(|(tenant, _)| tenant).collect();
        lifted.sort();
        let first = crate::error::list(&lifted[..lifted.len().min(20)]);
        let tenants = (!lifted.is_empty()).then(|| {
            format!("a period was lifted to its floor for {}: {first}", counted(lifted.len() as u64, "tenant"))
        });
        defaults.into_iter().chain(tenants).collect()
    }

    pub(crate) fn on(self: &Arc<Self>, table: &Arc<Table>) -> Predicate {
        Predicate { plan: self.clone(), table: table.clone() }
    }
}

/// For each tenant, the other ids under which someone may have meant to protect it: `007` for `7`, and the stored
/// ids that a source takes for the platform.
fn namesakes<'a>(rules: &Rules, protected: impl Iterator<Item = &'a TenantId>) -> HashMap<TenantId, Vec<TenantId>> {
    let mut namesakes: HashMap<_, Vec<_>> = HashMap::new();
    let platform_ids: Vec<_> = rules.sources.iter().flat_map(|source| source.tenant.platform_ids()).collect();
    for id in protected {
        let meant = if platform_ids.contains(id) { TenantId::PLATFORM } else { id.by_value() };
        if meant != *id {
            namesakes.entry(meant).or_default().push(id.clone());
        }
    }
    namesakes
}

/// What may be deleted from one table. Adapters use its bounds to find a superset; [`judge`](Self::judge) decides.
#[derive(Clone, Debug)]
pub struct Predicate {
    pub(crate) plan: Arc<Plan>,
    table: Arc<Table>,
}

/// The predicate's answer for one row.
#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    /// No source matches the row.
    Unmatched,
    /// The tenant cannot be read.
    UnknownTenant,
    /// The time cannot be read.
    UnknownTime,
    /// The row is another tenant's, or in none of a ticket's scopes.
    OutOfReach,
    /// The row is understood.
    Known {
        /// Whose it is.
        tenant: TenantId,
        /// The matching scope that keeps it longest.
        scope: Scope,
        /// Its time.
        time: Readings,
        /// What becomes of it.
        standing: Standing,
    },
}

/// What becomes of a row that is understood.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    /// It may go.
    Expired,
    /// Its period has not ended, or never does.
    Retained,
    /// A ticket covers it, but so does another scope, whose period has not ended.
    RetainedByOtherScope,
    /// It has expired under a legal hold: the tenant's own if there is one, or else the platform's.
    Held(Party),
}

impl Predicate {
    /// The table's sources and mappings.
    pub fn table(&self) -> &Arc<Table> {
        &self.table
    }

    /// The tenants covered, unless all are.
    pub fn tenants(&self) -> Option<&[TenantId]> {
        self.plan.reach.listed()
    }

    /// No row at or after this time may go. `None` if nothing may.
    pub fn latest_cutoff(&self) -> Option<DateTime<Utc>> {
        (0..self.table.sources().len()).filter_map(|source| self.latest_cutoff_of(source)).max()
    }

    /// The same, for the rows that one source answers for.
    pub fn latest_cutoff_of(&self, source: usize) -> Option<DateTime<Utc>> {
        self.plan.latest[self.deleting_scope(source)? as usize]
    }

    /// The same, for the rows that one source answers for and that hold this value as their tenant.
    pub fn cutoff_of(&self, source: usize, tenant: &Value) -> Option<DateTime<Utc>> {
        self.cutoff_for(source, Some(&self.tenant(tenant)?))
    }

    /// The tenants with terms of their own, or that the predicate is limited to.
    pub fn named_tenants(&self) -> impl ExactSizeIterator<Item = &TenantId> {
        self.plan.named.keys()
    }

    /// One source's cutoff for a tenant, or with `None` for every tenant that is not named.
    pub fn cutoff_for(&self, source: usize, tenant: Option<&TenantId>) -> Option<DateTime<Utc>> {
        let terms =
            tenant.map_or(self.tenants().is_none().then_some(&*self.plan.defaults), |tenant| self.plan.terms(tenant));
        terms?.cutoff(self.deleting_scope(source)?)
    }

    /// The one source that answers for a row, so that searching source by source finds no row twice.
    pub fn answering_source(&self, row: &Row) -> Option<usize> {
        (0..self.table.sources().len())
            .find(|source| row.matched >> source & 1 == 1 && self.deleting_scope(*source).is_some())
    }

    fn deleting_scope(&self, source: usize) -> Option<Scope> {
        Some(self.table.sources()[source].scope).filter(|scope| self.plan.deletes_as(*scope))
    }

    pub(crate) fn tenant(&self, stored: &Value) -> Option<TenantId> {
        self.table.tenant().read(stored, |tenant| self.plan.named.contains_key(tenant))
    }

    /// Decides a row's fate, apart from rows that refer to it.
    pub fn judge(&self, row: &Row) -> Verdict {
        match self.table.time().read(&row.time) {
            _ if row.matched == 0 => Verdict::Unmatched,
            Some(time) => self.judge_at(row, time),
            None if self.tenant(&row.tenant).is_some_and(|tenant| self.plan.terms(&tenant).is_none()) => {
                Verdict::OutOfReach
            }
            None => Verdict::UnknownTime,
        }
    }

    /// Judges rows that differ only in time, from the oldest and the newest. `Expired` holds for all between them.
    pub fn judge_span(&self, oldest: &Row, newest: &Value) -> Verdict {
        match (self.table.time().read(&oldest.time), self.table.time().read(newest)) {
            (Some(first), Some(last)) => {
                self.judge_at(oldest, Readings { earliest: first.earliest, latest: last.latest })
            }
            _ => Verdict::UnknownTime,
        }
    }

    fn judge_at(&self, row: &Row, time: Readings) -> Verdict {
        let scopes = self.table.matching(row.matched).map(|source| source.scope);
        let Some(tenant) = self.tenant(&row.tenant) else { return Verdict::UnknownTenant };
        let Some(terms) = self.plan.terms(&tenant) else { return Verdict::OutOfReach };
        // `None`, which keeps forever, sorts before every cutoff.
        let longest = scopes
            .clone()
            .filter(|scope| self.plan.deletes_as(*scope))
            .min_by_key(|scope| (terms.cutoff(*scope), *scope));
        let Some(scope) = longest else { return Verdict::OutOfReach };

        let has_expired = |scope| terms.cutoff(scope).is_some_and(|cutoff| time.latest < cutoff);
        let standing = if !has_expired(scope) {
            Standing::Retained
        } else if !scopes.clone().all(has_expired) {
            Standing::RetainedByOtherScope
        } else if self.plan.holds.is_empty() {
            Standing::Expired
        } else {
            let holds = |party: &Party| {
                let mut shields = [&terms.shield, &self.plan.shield].into_iter();
                shields.any(|shield| scopes.clone().any(|scope| shield.covers(scope, *party, time)))
            };
            [Party::Tenant, Party::Platform].into_iter().find(holds).map_or(Standing::Expired, Standing::Held)
        };
        Verdict::Known { tenant, scope, time, standing }
    }
}
