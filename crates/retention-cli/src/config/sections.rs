//! The shape of `retention.toml`.

use std::{collections::BTreeMap, fmt, path::PathBuf, time::Duration};

use retention_core::{
    Limits, Periods, Profile, Scope, Source,
    policy::Field,
    time::{Zone, parse_duration},
};
use serde::{Deserialize, Deserializer, de};

use crate::serve::HttpSection;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Sections {
    pub(crate) enabled: Option<bool>,
    #[serde(default)]
    pub(crate) schedule: ScheduleSection,
    #[serde(default)]
    pub(crate) state: Connection,
    #[serde(default)]
    pub(crate) ledger: LedgerSection,
    #[serde(default)]
    pub(crate) stores: BTreeMap<String, Connection>,
    #[serde(default)]
    pub(crate) defaults: PeriodsSection,
    #[serde(default)]
    pub(crate) floors: PeriodsSection,
    #[serde(default)]
    pub(crate) limits: LimitsSection,
    #[serde(default)]
    pub(crate) sources: Vec<Source>,
    pub(crate) archive: Option<ArchiveSection>,
    #[serde(default)]
    pub(crate) http: HttpSection,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `cron` and `zone`")]
pub(crate) struct ScheduleSection {
    pub(crate) cron: Option<String>,
    pub(crate) zone: Option<Zone>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `url` or `url_env`, as under [stores.app] or [state]")]
pub(crate) struct Connection {
    pub(crate) url: Option<String>,
    pub(crate) url_env: Option<String>,
    /// Only for a MySQL store.
    #[serde(default)]
    pub(crate) replicas: Vec<String>,
    #[serde(default)]
    pub(crate) replicas_env: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `key_file` or `key_env`")]
pub(crate) struct LedgerSection {
    pub(crate) key_file: Option<PathBuf>,
    pub(crate) key_env: Option<String>,
    pub(crate) checkpoint_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `url`")]
pub(crate) struct ArchiveSection {
    pub(crate) url: String,
    pub(crate) scopes: Option<Vec<Scope>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of days, such as `request = 400`")]
pub(crate) struct PeriodsSection {
    request: Option<Whole>,
    activity: Option<Whole>,
    entity_change: Option<Whole>,
    security: Option<Whole>,
    exception: Option<Whole>,
    external_request: Option<Whole>,
    cap_consumer: Option<Whole>,
    background_job: Option<Whole>,
    /// Only for floors.
    pub(crate) profiles: Option<Vec<Profile>>,
}

impl PeriodsSection {
    pub(crate) fn over(&self, mut periods: Periods) -> Periods {
        let written = [
            self.request,
            self.activity,
            self.entity_change,
            self.security,
            self.exception,
            self.external_request,
            self.cap_consumer,
            self.background_job,
        ];
        for (field, days) in Field::ALL.into_iter().zip(written) {
            periods[field] = days.map_or(periods[field], |days| days.0);
        }
        self.profiles.iter().flatten().fold(periods, |floors, profile| floors.raised_by(profile.floors()))
    }
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table of limits, such as `batch_size = 1000`")]
pub(crate) struct LimitsSection {
    batch_size: Option<Whole>,
    max_batches: Option<Whole>,
    lanes: Option<Whole>,
    rows_per_second: Option<Whole>,
    max_runtime: Option<Span>,
    max_replica_lag: Option<Span>,
}

impl LimitsSection {
    pub(crate) fn over(&self, limits: Limits) -> Limits {
        Limits {
            batch_size: self.batch_size.map_or(limits.batch_size, |rows| rows.0 as usize),
            max_batches: self.max_batches.map_or(limits.max_batches, |batches| batches.0.into()),
            lanes: self.lanes.map_or(limits.lanes, |lanes| lanes.0 as usize),
            rows_per_second: self.rows_per_second.map(|rate| rate.0.into()),
            max_runtime: self.max_runtime.map(|span| span.0),
            max_replica_lag: self.max_replica_lag.map(|span| span.0),
        }
    }
}

/// A `u32` whose errors speak to people.
#[derive(Clone, Copy)]
struct Whole(u32);

impl<'de> Deserialize<'de> for Whole {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let cure = |_| de::Error::custom("expected a whole number from 0 to 4,294,967,295, with no quotes or unit");
        u32::deserialize(deserializer).map(Self).map_err(cure)
    }
}

#[derive(Clone, Copy)]
struct Span(Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Visitor;
        impl de::Visitor<'_> for Visitor {
            type Value = Span;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a duration such as \"30m\", or a whole number of seconds")
            }
            fn visit_str<E: de::Error>(self, text: &str) -> Result<Span, E> {
                parse_duration(text).map(Span).map_err(E::custom)
            }
            fn visit_i64<E: de::Error>(self, seconds: i64) -> Result<Span, E> {
                self.visit_str(&format!("{seconds}s"))
            }
        }
        deserializer.deserialize_any(Visitor)
    }
}
