use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::{Actor, Error, PolicyOrigin, Scope, TenantId, ports::StoreError, ports::StoreErrorKind};

/// How a run or prune stands.
#[derive(Clone, Debug, Copy, Eq, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum RunStatus {
    /// It did its whole job.
    Succeeded,
    /// Automatic cleanup is switched off.
    Disabled,
    /// A limit stopped it with work left. The next run goes on.
    Incomplete,
    /// Something went wrong; the failures say what.
    Failed,
    /// It was asked to stop, and did so between batches.
    Cancelled,
    /// Another run or prune holds the lease, so this one did nothing.
    Busy,
    /// Its process died. Its count is a lower bound.
    Interrupted,
    /// It has an intent and no outcome yet.
    Running,
}

impl fmt::Display for RunStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The authority of a manual prune.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct PruneAuthority {
    /// The ticket.
    pub ticket: String,
    /// The scopes that it covers.
    pub scopes: Vec<Scope>,
    /// Rows strictly before this go.
    pub cutoff: DateTime<Utc>,
    /// Whether an approval port confirmed the ticket. Outside production a host may do without.
    pub confirmed: bool,
    /// Who asked for the ticket.
    pub requester: Option<Actor>,
    /// Who approved it.
    pub approver: Option<Actor>,
}

/// What the engine found after a prune.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    /// Rows before the cutoff that could still go.
    pub left_deletable: u64,
    /// Rows before the cutoff that stay under a legal hold.
    pub left_held: u64,
    /// Of those, the rows that only the platform holds. A tenant sees neither them nor this number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_held_by_platform: Option<u64>,
    /// Rows before the cutoff that another row refers to.
    pub left_referenced: u64,
    /// Rows before the cutoff that another scope keeps.
    pub left_in_other_scopes: u64,
    /// The time of the tenant's oldest remaining row in the pruned scopes.
    pub oldest_remaining: Option<DateTime<Utc>>,
    /// Batches that failed.
    pub failed_batches: u64,
    /// How far the slowest replica was behind, where that could be read.
    pub replica_lag_seconds: Option<f64>,
}

/// A run or prune in brief, as history lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    /// Its id; empty if it was disabled or busy, and so left no trace.
    pub id: String,
    /// How it stands.
    pub status: RunStatus,
    /// Rows removed, children included.
    pub deleted: u64,
    /// If not, every count is a lower bound or may include rows that someone else removed.
    pub exact: bool,
    /// Who started it.
    pub actor: Actor,
    /// When it started, by the host's clock.
    pub started_at: DateTime<Utc>,
    /// When its outcome was recorded.
    pub finished_at: Option<DateTime<Utc>>,
    /// The instant that its cutoffs count back from.
    pub now: DateTime<Utc>,
    /// The version of the active rules.
    pub rules_version: u64,
    /// The tenants that it was limited to.
    pub only_tenants: Option<Vec<TenantId>>,
    /// For a prune, its authority.
    pub prune: Option<PruneAuthority>,
    /// For a prune, what was left.
    pub verification: Option<Verification>,
    /// The first failure.
    pub error: Option<Failure>,
    /// The ledger entry of its intent.
    pub intent_entry: u64,
    /// The ledger entry of its outcome.
    pub outcome_entry: Option<u64>,
}

/// Rows removed for one tenant and scope from one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct RunResult {
    /// Whose they were.
    pub tenant: TenantId,
    /// Their scope; for children, their parents'.
    pub scope: Scope,
    /// The store's name.
    pub store: String,
    /// The table.
    pub table: String,
    /// How many.
    pub deleted: u64,
    /// They were strictly older than this.
    pub cutoff: DateTime<Utc>,
    /// The version of the tenant's policy; 0 for the defaults.
    pub policy_version: u64,
}

/// One thing that went wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// A stable name for its cause, such as `policy_unreadable`.
    pub code: String,
    /// The cause and the cure.
    pub message: String,
    /// The table, if it concerns one.
    pub table: Option<String>,
    /// The tenant, if it concerns only one.
    pub tenant: Option<TenantId>,
}

/// Rows that could have gone, and that the cap left for the next run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Backlog {
    /// Whose they are.
    pub tenant: TenantId,
    /// The table.
    pub table: String,
    /// How many.
    pub rows: u64,
}

/// What a run did for one tenant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct TenantOutcome {
    /// The tenant.
    pub tenant: TenantId,
    /// Where its periods came from.
    pub policy: PolicyOrigin,
    /// Rows removed.
    pub deleted: u64,
}

/// The details of a run. The ledger holds them in pieces of bounded size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct RunDetails {
    /// Rows removed, by tenant, scope and table.
    pub results: Vec<RunResult>,
    /// All that went wrong, the first first.
    pub failures: Vec<Failure>,
    /// What the cap left.
    pub backlog: Vec<Backlog>,
    /// The ids of the legal holds in force.
    pub holds: Vec<String>,
    /// What stayed and why, and other things that are no failure.
    pub notes: Vec<String>,
}

/// A run or prune in full.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
// Tests are exempt: they judge a run by the rows that it leaves.
#[cfg_attr(not(feature = "testing"), must_use = "the run may have failed; call `ensure_ok`, or read its status")]
pub struct RunReport {
    /// Its status and total.
    #[serde(flatten)]
    pub summary: RunSummary,
    /// Its results and failures.
    #[serde(flatten)]
    pub details: RunDetails,
    /// Every tenant that has a policy, is in the directory, or had rows looked at. History does not keep this list.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tenants: Vec<TenantOutcome>,
}

impl Failure {
    pub(crate) const LIMIT_REACHED: &str = "limit_reached";

    pub(crate) fn new(code: &str, message: impl ToString) -> Self {
        Self { code: code.to_owned(), message: message.to_string(), table: None, tenant: None }
    }

    pub(crate) fn on(self, table: &str) -> Self {
        Self { table: Some(table.to_owned()), ..self }
    }

    pub(crate) fn of(self, tenant: &TenantId) -> Self {
        Self { tenant: Some(tenant.clone()), ..self }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        let code = match error.kind {
            StoreErrorKind::Conflict => "store_conflict",
            StoreErrorKind::Timeout => "store_timeout",
            StoreErrorKind::Rejected => "delete_rejected",
            StoreErrorKind::Misconfigured => "source_invalid",
            StoreErrorKind::Unavailable => "store_unavailable",
        };
        Self::new(code, error)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error.code(), error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table.iter().try_for_each(|table| write!(f, "{table}: "))?;
        self.tenant.iter().try_for_each(|tenant| write!(f, "tenant {tenant}: "))?;
        f.write_str(&self.message)
    }
}

impl RunDetails {
    pub(crate) const PIECE: usize = 1000;

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// The status of a run that nobody cancelled.
    pub(crate) fn status(&self) -> RunStatus {
        match &self.failures[..] {
            [] => RunStatus::Succeeded,
            failures if failures.iter().all(|failure| failure.code == Failure::LIMIT_REACHED) => RunStatus::Incomplete,
            _ => RunStatus::Failed,
        }
    }

    pub(crate) fn deleted(&self) -> u64 {
        self.results.iter().map(|result| result.deleted).sum()
    }

    pub(crate) fn append(&mut self, other: Self) {
        self.results.extend(other.results);
        self.failures.extend(other.failures);
        self.backlog.extend(other.backlog);
        self.holds.extend(other.holds);
        self.notes.extend(other.notes);
    }

    /// Pieces small enough for one ledger entry each.
    pub(crate) fn pieces(&self) -> impl Iterator<Item = Self> {
        fn piece<T: Clone>(items: &[T], at: usize) -> Vec<T> {
            items.chunks(RunDetails::PIECE).nth(at).unwrap_or_default().to_vec()
        }
        (0..)
            .map(|at| Self {
                results: piece(&self.results, at),
                failures: piece(&self.failures, at),
                backlog: piece(&self.backlog, at),
                holds: piece(&self.holds, at),
                notes: piece(&self.notes, at),
            })
            .take_while(|piece| !piece.is_empty())
    }

    /// Sorts the results, and adds up those that were recorded in instalments.
    pub(crate) fn consolidate(&mut self) {
        fn key(result: &RunResult) -> (&TenantId, Scope, &str, &str, u64, DateTime<Utc>) {
            (&result.tenant, result.scope, &result.store, &result.table, result.policy_version, result.cutoff)
        }
        self.results.sort_by(|a, b| key(a).cmp(&key(b)));
        self.results.dedup_by(|later, kept| {
            let same = key(later) == key(kept);
            kept.deleted += if same { later.deleted } else { 0 };
            same
        });
    }
}

impl RunSummary {
    /// A run that has not yet recorded its intent.
    pub(crate) fn unstarted(status: RunStatus, actor: Actor, now: DateTime<Utc>) -> Self {
        Self {
            id: String::new(),
            status,
            deleted: 0,
            exact: true,
            actor,
            started_at: now,
            finished_at: None,
            now,
            rules_version: 0,
            only_tenants: None,
            prune: None,
            verification: None,
            error: None,
            intent_entry: 0,
            outcome_entry: None,
        }
    }

    pub(crate) fn covers(&self, tenant: &TenantId) -> bool {
        self.only_tenants.as_ref().is_none_or(|only| only.contains(tenant))
    }
}

impl From<RunSummary> for RunReport {
    fn from(summary: RunSummary) -> Self {
        Self { summary, details: RunDetails::default(), tenants: Vec::new() }
    }
}
