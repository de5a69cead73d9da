//! How long each kind of evidence is kept.

mod document;
mod floors;

use std::ops::{Index, IndexMut};

pub use document::{PolicyChange, floors_from_json};
pub use floors::Profile;
use serde::{Deserialize, Serialize};

use crate::{Scope, Violation};

/// The longest period, in days. 0 keeps forever.
pub const MAX_DAYS: u32 = 365_000;

/// One of the eight periods of a policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "named like the fields of Periods")]
pub enum Field {
    Request,
    Activity,
    EntityChange,
    Security,
    Exception,
    ExternalRequest,
    CapConsumer,
    BackgroundJob,
}

impl Field {
    /// Every field, in the order of a policy.
    pub const ALL: [Self; 8] = [
        Self::Request,
        Self::Activity,
        Self::EntityChange,
        Self::Security,
        Self::Exception,
        Self::ExternalRequest,
        Self::CapConsumer,
        Self::BackgroundJob,
    ];

    fn describe(self) -> (&'static str, &'static str, Scope) {
        match self {
            Self::Request => ("request", "requestRetentionDays", Scope::HttpRequest),
            Self::Activity => ("activity", "activityRetentionDays", Scope::Activity),
            Self::EntityChange => ("entity_change", "entityChangeRetentionDays", Scope::EntityChange),
            Self::Security => ("security", "securityRetentionDays", Scope::Security),
            Self::Exception => ("exception", "exceptionRetentionDays", Scope::Exception),
            Self::ExternalRequest => ("external_request", "externalRequestRetentionDays", Scope::ExternalRequest),
            Self::CapConsumer => ("cap_consumer", "capConsumerRetentionDays", Scope::Communication),
            Self::BackgroundJob => ("background_job", "backgroundJobRetentionDays", Scope::Communication),
        }
    }

    /// Its key in a configuration file.
    pub fn key(self) -> &'static str {
        self.describe().0
    }

    /// Its name in a policy document.
    pub fn json_name(self) -> &'static str {
        self.describe().1
    }

    /// The scope that it governs.
    pub fn scope(self) -> Scope {
        self.describe().2
    }
}

/// Eight numbers of days: a policy, the defaults, or floors. As a period, 0 keeps forever; as a floor, 0 is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Periods {
    /// Incoming HTTP requests.
    #[serde(rename = "requestRetentionDays")]
    pub request: u32,
    /// Business activity.
    #[serde(rename = "activityRetentionDays")]
    pub activity: u32,
    /// Changes to entities.
    #[serde(rename = "entityChangeRetentionDays")]
    pub entity_change: u32,
    /// Security events.
    #[serde(rename = "securityRetentionDays")]
    pub security: u32,
    /// Exceptions.
    #[serde(rename = "exceptionRetentionDays")]
    pub exception: u32,
    /// Outgoing requests.
    #[serde(rename = "externalRequestRetentionDays")]
    pub external_request: u32,
    /// Message consumers. Communication keeps the longer of this and `background_job`.
    #[serde(rename = "capConsumerRetentionDays")]
    pub cap_consumer: u32,
    /// Background jobs.
    #[serde(rename = "backgroundJobRetentionDays")]
    pub background_job: u32,
}

impl Periods {
    /// The periods of a tenant with no policy, unless the host sets others.
    pub const DEFAULTS: Self = Self::new([180, 0, 0, 0, 365, 180, 90, 90]);
    /// The shortest periods allowed, unless the host sets others.
    pub const FLOORS: Self = Self::new([30, 180, 180, 180, 30, 30, 7, 7]);
    /// As periods, keeps everything forever; as floors, demands nothing.
    pub const ZERO: Self = Self::new([0; 8]);

    /// From days in the order of [`Field::ALL`].
    pub const fn new(days: [u32; 8]) -> Self {
        let [request, activity, entity_change, security, exception, external_request, cap_consumer, background_job] =
            days;
        Self { request, activity, entity_change, security, exception, external_request, cap_consumer, background_job }
    }

    fn merge(self, other: Self, pick: impl Fn(u32, u32) -> u32) -> Self {
        Self::new(Field::ALL.map(|field| pick(self[field], other[field])))
    }

    /// The period of a scope. Communication takes the longer of its two.
    pub fn days(&self, scope: Scope) -> u32 {
        self.fields(scope).reduce(longer).unwrap_or(0)
    }

    /// The floor of a scope.
    pub fn floor(&self, scope: Scope) -> u32 {
        self.fields(scope).max().unwrap_or(0)
    }

    fn fields(&self, scope: Scope) -> impl Iterator<Item = u32> {
        Field::ALL.into_iter().filter(move |field| field.scope() == scope).map(|field| self[field])
    }

    /// As floors: the higher of each pair.
    pub fn raised_by(self, floors: Self) -> Self {
        self.merge(floors, u32::max)
    }

    /// As periods: none below its floor. Forever stays forever.
    pub(crate) fn lifted_to(self, floors: Self) -> Self {
        self.merge(floors, |days, floor| if days == 0 { 0 } else { days.max(floor) })
    }

    pub(crate) fn longest(self, other: Self) -> Self {
        self.merge(other, longer)
    }

    pub(crate) fn violations(self, floors: Self) -> Vec<Violation> {
        Field::ALL.into_iter().filter_map(|field| violation(field, self[field], floors[field])).collect()
    }
}

fn violation(field: Field, days: u32, floor: u32) -> Option<Violation> {
    let message = match days {
        _ if days > MAX_DAYS => format!("{days} is over the limit of 365,000 days; use 0 to keep forever"),
        1.. if days < floor => {
            format!("{days} is below the floor of {floor} days; use at least {floor}, or 0 to keep forever")
        }
        _ => return None,
    };
    Some(Violation::new(field.json_name(), message))
}

/// Forever, written 0, is the longest period.
fn longer(a: u32, b: u32) -> u32 {
    if a == 0 || b == 0 { 0 } else { a.max(b) }
}

pub(crate) fn is_lengthened(was: u32, is: u32) -> bool {
    longer(was, is) != was
}

macro_rules! field {
    ($periods:ident, $field:ident, $($borrow:tt)+) => {
        match $field {
            Field::Request => $($borrow)+ $periods.request,
            Field::Activity => $($borrow)+ $periods.activity,
            Field::EntityChange => $($borrow)+ $periods.entity_change,
            Field::Security => $($borrow)+ $periods.security,
            Field::Exception => $($borrow)+ $periods.exception,
            Field::ExternalRequest => $($borrow)+ $periods.external_request,
            Field::CapConsumer => $($borrow)+ $periods.cap_consumer,
            Field::BackgroundJob => $($borrow)+ $periods.background_job,
        }
    };
}

impl Index<Field> for Periods {
    type Output = u32;

    fn index(&self, field: Field) -> &u32 {
        field!(self, field, &)
    }
}

impl IndexMut<Field> for Periods {
    fn index_mut(&mut self, field: Field) -> &mut u32 {
        field!(self, field, &mut)
    }
}

/// A policy as it is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SavedPolicy {
    pub(crate) version: u64,
    pub(crate) periods: Periods,
}

/// A tenant's policy as it is read back. Edited, its JSON can be saved again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    /// Whose policy it is.
    pub tenant: crate::TenantId,
    /// The saved periods, or else the defaults lifted to the floors.
    #[serde(flatten)]
    pub periods: Periods,
    /// How often it was saved; 0 while the tenant is on the defaults.
    pub version: u64,
    /// The same number, under the name that saving takes.
    pub expected_version: u64,
    /// Whether the tenant has no saved policy.
    pub is_default: bool,
    /// The floors that bind this tenant.
    pub floors: Periods,
}
