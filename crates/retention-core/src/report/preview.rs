use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};

use crate::{Failure, Scope, TenantId};

/// What a run would delete, as of one instant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Preview {
    /// The "now" of the snapshot. Writes since then change what a run deletes.
    pub snapshot_at: DateTime<Utc>,
    /// The tenant; none for all tenants, and then the periods shown are the defaults.
    pub tenant: Option<TenantId>,
    /// Rows that would go, children included.
    pub expired: u64,
    /// One for each of the seven scopes.
    pub scopes: Vec<ScopePreview>,
    /// Each tenant, if asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tenants: Option<Vec<TenantPreview>>,
    /// Things worth knowing.
    pub notes: Vec<String>,
    /// What could not be counted. With any, the preview is not complete.
    pub failures: Vec<Failure>,
}

/// One scope of a [`Preview`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct ScopePreview {
    /// The scope.
    pub scope: Scope,
    /// Its period; 0 keeps forever.
    pub retention_days: u32,
    /// Rows strictly before this have expired; none if they never do.
    pub cutoff: Option<DateTime<Utc>>,
    /// Rows that would go, children included.
    pub expired: u64,
    /// Expired rows that stay under a legal hold.
    pub held: u64,
    /// Of those, the rows that only the platform holds. A tenant sees neither them nor this number.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by_platform: Option<u64>,
    /// Expired rows that stay because another row refers to them.
    pub referenced: u64,
    /// The time of the oldest row that would go.
    pub oldest: Option<DateTime<Utc>>,
    /// The time of the newest row that would go.
    pub newest: Option<DateTime<Utc>>,
    /// The tables, shards and partitions that would lose rows.
    pub tables: Vec<String>,
    /// Roughly the size of those rows. The database reuses that space, and need not return it to the disk.
    pub estimated_bytes: u64,
    /// For Communication, its two periods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub communication: Option<CommunicationPeriods>,
}

/// The two periods of Communication.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct CommunicationPeriods {
    /// That of message consumers.
    pub cap_consumer_retention_days: u32,
    /// That of background jobs.
    pub background_job_retention_days: u32,
    /// The name of the longer one, which applies.
    pub longer: String,
}

/// Where a tenant's periods come from.
#[derive(Clone, Debug, Copy, Eq, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum PolicyOrigin {
    /// It has no saved policy.
    Default,
    /// It has one.
    Saved,
    /// It has one that cannot be read, so nothing of it is deleted.
    Unreadable,
}

/// One tenant of a [`Preview`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct TenantPreview {
    /// The tenant.
    pub tenant: TenantId,
    /// Where its periods come from.
    pub policy: PolicyOrigin,
    /// Rows that would go.
    pub expired: u64,
    /// Expired rows under a legal hold.
    pub held: u64,
}

/// A tenant's rows of one scope and one day.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct DayCount {
    /// The scope. A row of several scopes counts in each.
    pub scope: Scope,
    /// The day, in UTC.
    pub day: NaiveDate,
    /// All its rows.
    pub rows: u64,
    /// Those under a legal hold.
    pub held: u64,
}
