use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::{Hold, Party, Scope, time::Readings};

/// Holds as sorted, disjoint spans of time, so that judging a row costs about the same under one hold or a thousand.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shield(Vec<Span>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Span {
    of: (Scope, Party),
    from: DateTime<Utc>,
    until: DateTime<Utc>,
}

impl Shield {
    pub(crate) fn new<'a>(holds: impl IntoIterator<Item = &'a Arc<Hold>>) -> Self {
        let mut spans = Vec::new();
        for hold in holds {
            let (from, until) =
                (hold.from.unwrap_or(DateTime::<Utc>::MIN_UTC), hold.until.unwrap_or(DateTime::<Utc>::MAX_UTC));
            let scopes = hold.scopes.as_deref().unwrap_or(&Scope::ALL);
            spans.extend(scopes.iter().map(|scope| Span { of: (*scope, hold.party), from, until }));
        }
        spans.sort_unstable();
        spans.dedup_by(|later, kept| {
            let overlaps = later.of == kept.of && later.from <= kept.until;
            if overlaps {
                kept.until = kept.until.max(later.until);
            }
            overlaps
        });
        Self(spans)
    }

    /// Whether a hold that `party` placed covers any reading of `time`.
    pub(crate) fn covers(&self, scope: Scope, party: Party, time: Readings) -> bool {
        let of = (scope, party);
        let first_not_ended = self.0.partition_point(|span| (span.of, span.until) < (of, time.earliest));
        self.0.get(first_not_ended).is_some_and(|span| span.of == of && span.from <= time.latest)
    }
}
