//! All tenants' rules as one condition, for the peers that serve every tenant at once.

use std::collections::BTreeMap;

use crate::dataset::{Dataset, KINDS, Rule};
use crate::workload::Workload;

pub(crate) enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Tenants(Vec<i64>),
    TenantBelow(i64),
    TenantFrom(i64),
    Kind(&'static str),
    Before(i64),
    From(i64),
}

impl Filter {
    pub(crate) fn expired(data: &Dataset) -> Self {
        let rules = data.rules();
        let latest = Self::Before(rules.iter().map(|rule| rule.before).max().unwrap_or(0));
        if data.workload == Workload::OnePeriod { latest } else { Self::All(vec![latest, Self::matching(&rules)]) }
    }

    /// A few set tests where tenants share their cutoffs, and a binary search by tenant where they do not.
    /// `rules` are sorted by tenant.
    fn matching(rules: &[Rule]) -> Self {
        let mut groups = BTreeMap::<_, Vec<i64>>::new();
        for rule in rules {
            groups.entry((rule.kind, rule.from, rule.before)).or_default().push(rule.tenant);
        }
        if groups.len() > 8 {
            let middle = rules[rules.len() / 2].tenant;
            let (low, high) = rules.split_at(rules.partition_point(|rule| rule.tenant < middle));
            return Self::Any(vec![
                Self::All(vec![Self::TenantBelow(middle), Self::matching(low)]),
                Self::All(vec![Self::TenantFrom(middle), Self::matching(high)]),
            ]);
        }
        let group = |((kind, from, before), tenants): ((usize, i64, i64), _)| {
            let mut tests = vec![Self::Before(before), Self::Tenants(tenants), Self::Kind(KINDS[kind])];
            tests.extend((from > 0).then_some(Self::From(from)));
            Self::All(tests)
        };
        Self::Any(groups.into_iter().map(group).collect())
    }
}
