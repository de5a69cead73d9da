use chrono::{DateTime, Days, Months, NaiveDate, NaiveTime, Utc};
use serde::{Deserialize, Serialize};

use super::words;
use crate::time::Zone;

/// The period that one date shard covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "&'static str")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Shard {
    Day,
    Week,
    Month,
    Quarter,
    HalfYear,
    Year,
}
words!(Shard: "day" => Day, "week" => Week, "month" => Month, "quarter" => Quarter, "half_year" => HalfYear, "year" => Year);

/// The times that a shard or partition is meant for. Its rows are judged one by one all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// Its first instant.
    pub start: DateTime<Utc>,
    /// The first instant after it.
    pub end: DateTime<Utc>,
}

const PLACEHOLDERS: [(&str, usize); 3] = [("{year}", 4), ("{month}", 2), ("{day}", 2)];

impl Shard {
    fn months(self) -> Option<u32> {
        match self {
            Self::Day | Self::Week => None,
            Self::Month => Some(1),
            Self::Quarter => Some(3),
            Self::HalfYear => Some(6),
            Self::Year => Some(12),
        }
    }

    pub(super) fn template_fault(self, template: &str) -> Option<String> {
        let needed = match self.months() {
            None => 3,
            Some(12) => 1,
            Some(_) => 2,
        };
        PLACEHOLDERS.iter().enumerate().find_map(|(at, (placeholder, _))| match template.matches(placeholder).count() {
            0 if at < needed => Some(format!("shards by {} need {placeholder} in `table`", <&str>::from(self))),
            2.. => Some(format!("{placeholder} may appear only once in `table`")),
            _ => None,
        })
    }

    /// The period of the table called `name`, if the whole name fits the template and holds a period's first day.
    pub fn period(self, template: &str, name: &str, zone: Option<&Zone>) -> Option<Period> {
        let [year, month, day] = fields(template, name)?;
        let first = NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day)?;
        let next = match self.months() {
            None => first + Days::new(if self == Self::Week { 7 } else { 1 }),
            Some(months) if day == 1 && (month - 1) % months == 0 => first + Months::new(months),
            Some(_) => return None,
        };
        let utc = Zone::utc();
        let midnight = |date: NaiveDate| zone.unwrap_or(&utc).readings(date.and_time(NaiveTime::MIN));
        Some(Period { start: midnight(first)?.earliest, end: midnight(next)?.latest })
    }
}

fn fields(mut template: &str, mut name: &str) -> Option<[u32; 3]> {
    let mut fields = [1; 3];
    while let Some(literal) = template.chars().next() {
        if let Some(at) = PLACEHOLDERS.iter().position(|(placeholder, _)| template.starts_with(placeholder)) {
            let (placeholder, width) = PLACEHOLDERS[at];
            let (digits, rest) = name.split_at_checked(width)?;
            fields[at] = digits.parse().ok().filter(|_| digits.bytes().all(|byte| byte.is_ascii_digit()))?;
            (template, name) = (&template[placeholder.len()..], rest);
        } else {
            (template, name) = (&template[literal.len_utf8()..], name.strip_prefix(literal)?);
        }
    }
    name.is_empty().then_some(fields)
}
