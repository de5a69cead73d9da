//! The host's rules, which delete nothing until someone activates them.

use serde::{Deserialize, Serialize};

use crate::{
    Periods, Result, Scope, Source, Violation,
    error::refuse_any,
    policy::{Field, MAX_DAYS},
    source::{Filter, STATE_TABLES},
    words::counted,
};

/// Everything in a host's configuration that decides what is lost.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Rules {
    /// The periods of tenants with no policy, and of the platform.
    pub(crate) defaults: Periods,
    /// The shortest periods allowed.
    pub(crate) floors: Periods,
    /// Where the evidence is.
    pub(crate) sources: Vec<Source>,
    /// The scopes that are archived before deletion. A replica with no archive must not delete them.
    pub(crate) archived: Vec<Scope>,
}

impl Rules {
    pub(crate) fn validate(&self) -> Result<()> {
        let mut faults = Vec::new();
        for (section, periods) in [("defaults", self.defaults), ("floors", self.floors)] {
            let over = Field::ALL.into_iter().filter(|field| periods[*field] > MAX_DAYS);
            faults.extend(over.map(|field| {
                Violation::new(format!("{section}.{}", field.key()), "is over the limit of 365,000 days")
            }));
        }
        if !(1..=1000).contains(&self.sources.len()) {
            faults.push(Violation::new("sources", "give from 1 to 1,000 sources"));
        }
        for source in &self.sources {
            faults.extend(source.filter.fault().map(|fault| Violation::new(&source.table, fault)));
        }
        for name in self.sources.iter().flat_map(|source| source.children.iter().chain([&source.table])) {
            if STATE_TABLES.iter().any(|own| own.eq_ignore_ascii_case(name.rsplit('.').next().unwrap_or(name))) {
                faults.push(Violation::new(
                    "sources",
                    format!("{name} belongs to the engine and is never purged; remove it"),
                ));
            }
        }
        refuse_any(faults)
    }

    /// What differs from `active`, in words. The order of sources does not count.
    pub(crate) fn changes_from(&self, active: Option<&Self>) -> Vec<String> {
        let mut changes = Vec::new();
        let sections = [
            ("default", "forever", self.defaults, active.map(|rules| rules.defaults)),
            ("floor", "none", self.floors, active.map(|rules| rules.floors)),
        ];
        for (section, zero, new, old) in sections {
            let words = |days| if days == 0 { zero.to_owned() } else { counted(u64::from(days), "day") };
            for field in Field::ALL.into_iter().filter(|field| old.is_none_or(|old| old[*field] != new[*field])) {
                let was = old.map(|old| format!(", was {}", words(old[field]))).unwrap_or_default();
                changes.push(format!("{section} {}: {}{was}", field.key(), words(new[field])));
            }
        }
        let new: Vec<_> = self.sources.iter().map(comparable).collect();
        let old: Vec<_> = active.iter().flat_map(|rules| &rules.sources).map(comparable).collect();
        for (verb, these, those) in [("removed", &old, &new), ("added", &new, &old)] {
            let unmatched = these.iter().filter(|(key, _)| those.iter().all(|(other, _)| other != key));
            changes.extend(unmatched.map(|(_, text)| format!("source {verb}: {text}")));
        }
        let was_archived = active.map_or(&[][..], |rules| &rules.archived);
        if self.archived != was_archived {
            changes.push(format!("archived scopes: {:?}, was {was_archived:?}", self.archived));
        }
        changes
    }
}

/// What to compare a source by, and its text. A zone is compared by its name, as JSON has it; a filter is not, since
/// a JSON value forgets all but the last of two like tests.
fn comparable(source: &Source) -> ((serde_json::Value, &Filter), String) {
    let rest = serde_json::json!(Source { filter: Filter::default(), ..source.clone() });
    ((rest, &source.filter), serde_json::to_string(source).expect("a source has only text keys"))
}

/// Rules as the ledger holds them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ActiveRules {
    pub(crate) version: u64,
    pub(crate) at: chrono::DateTime<chrono::Utc>,
    pub(crate) rules: Rules,
}
