use std::ops::Range;

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::words;
use crate::{
    Value,
    time::{Readings, Zone, parse_stored},
};

/// From 1980 to 3000, in seconds. Outside it a time is a placeholder for "unset", or is read in the wrong unit.
const PLAUSIBLE: Range<i64> = 315_532_800..32_503_680_000;

/// Where a row's time is, and how to read it. Neither zone nor unit is ever guessed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { column = \"created_at\" }")]
pub struct TimeMapping {
    /// The column; a dotted name reaches into JSON or a document.
    pub column: String,
    /// The zone of values that carry none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<Zone>,
    /// The unit of numbers, counted from 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<Unit>,
}

/// The unit of an epoch number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&'static str")]
pub enum Unit {
    /// `s`
    Seconds,
    /// `ms`
    Milliseconds,
    /// `us`
    Microseconds,
    /// `ns`
    Nanoseconds,
}
words!(Unit: "s" => Seconds, "ms" => Milliseconds, "us" => Microseconds, "ns" => Nanoseconds);

impl Unit {
    fn per_second(self) -> i64 {
        match self {
            Self::Seconds => 1,
            Self::Milliseconds => 1_000,
            Self::Microseconds => 1_000_000,
            Self::Nanoseconds => 1_000_000_000,
        }
    }

    fn instant(self, count: i64) -> Option<DateTime<Utc>> {
        let per_second = self.per_second();
        DateTime::from_timestamp(
            count / per_second,
            u32::try_from(count % per_second * (1_000_000_000 / per_second)).ok()?,
        )
    }
}

impl TimeMapping {
    /// A column of instants.
    pub fn column(name: &str) -> Self {
        Self { column: name.to_owned(), zone: None, unit: None }
    }

    /// Declares the zone of zoneless values.
    pub fn in_zone(self, zone: Zone) -> Self {
        Self { zone: Some(zone), ..self }
    }

    /// Declares the unit of numbers.
    pub fn in_unit(self, unit: Unit) -> Self {
        Self { unit: Some(unit), ..self }
    }

    /// What a stored value means, or `None` if it is unknown.
    pub fn read(&self, value: &Value) -> Option<Readings> {
        match value {
            Value::Integer(count) => self.unit?.instant((*count).try_into().ok()?).map(Readings::at),
            Value::Float(count) => Some(Readings {
                earliest: self.unit?.instant(count.floor() as i64)?,
                latest: self.unit?.instant(count.ceil() as i64)?,
            }),
            Value::Text(text) => Readings::of(&parse_stored(text), self.zone.as_ref()),
            other => Readings::of(other, self.zone.as_ref()),
        }
        .filter(|time| PLAUSIBLE.contains(&time.earliest.timestamp()) && PLAUSIBLE.contains(&time.latest.timestamp()))
    }

    /// Every number that reads as before `cutoff` is below this.
    pub fn number_bound(&self, cutoff: DateTime<Utc>) -> Option<i64> {
        let per_second = self.unit?.per_second();
        let fraction = u64::from(cutoff.timestamp_subsec_nanos()).div_ceil(1_000_000_000 / per_second as u64);
        Some(cutoff.timestamp().saturating_mul(per_second).saturating_add(fraction as i64))
    }

    /// Every zoneless time or date that reads as before `cutoff` is below this.
    pub fn local_bound(&self, cutoff: DateTime<Utc>) -> Option<NaiveDateTime> {
        Some(self.zone.as_ref()?.local_bound(cutoff))
    }

    /// Every text that reads as before `cutoff` sorts below this, whatever its offset and separator.
    pub fn text_bound(&self, cutoff: DateTime<Utc>) -> String {
        (cutoff + TimeDelta::hours(18 + 24)).date_naive().to_string()
    }
}
