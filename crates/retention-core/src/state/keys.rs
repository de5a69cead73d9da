use crate::TenantId;

/// The layout of the key-value store.
pub(crate) struct Key;

impl Key {
    pub(crate) const CURSOR: &str = "cursor";
    pub(crate) const LEASE: &str = "lease";
    pub(crate) const RULES: &str = "rules";
    /// Of the runs over all tenants: the newest, the newest that ran to its end, and the newest that succeeded.
    pub(crate) const LAST_RUN: &str = "last-run";
    pub(crate) const LAST_ENDED: &str = "last-ended";
    pub(crate) const LAST_SUCCESS: &str = "last-success";
    pub(crate) const POLICIES: &str = "policy/";
    pub(crate) const FLOORS: &str = "floors/";
    pub(crate) const HOLDS: &str = "hold/";
    pub(crate) const TICKETS: &str = "ticket/";
    pub(crate) const RUNS: &str = "run/";

    /// Spellings of one integer sort together, so that one read finds a tenant and its namesakes.
    pub(crate) fn of_tenant(kind: &str, tenant: &TenantId) -> String {
        let spelling = if tenant.by_value() == *tenant { String::new() } else { tenant.to_string() };
        Self::of_namesakes(kind, tenant) + &spelling
    }

    pub(crate) fn of_namesakes(kind: &str, tenant: &TenantId) -> String {
        format!("{kind}{}\t", tenant.by_value())
    }

    pub(crate) fn tenant(key: &str) -> Option<TenantId> {
        let (by_value, spelling) = key.split_once('/')?.1.split_once('\t')?;
        TenantId::read(if spelling.is_empty() { by_value } else { spelling })
    }

    /// Holds, tickets and runs are numbered by their first ledger entry, and sort newest first.
    pub(crate) fn numbered(kind: &str, number: u64) -> String {
        format!("{kind}{:020}", u64::MAX - number)
    }

    /// Under this, one [`Locator`](super::Locator) for each ledger entry with details of the run.
    pub(crate) fn details_of(run: &str) -> String {
        format!("details/{run}/")
    }

    /// The id that users see, such as `hold-12`.
    pub(crate) fn id(kind: &str, number: u64) -> String {
        format!("{}-{number}", kind.trim_end_matches('/'))
    }

    pub(crate) fn of_id(kind: &str, id: &str) -> Option<String> {
        let number = id.rsplit_once('-')?.1.parse().ok()?;
        Self::id(kind, number).eq_ignore_ascii_case(id).then(|| Self::numbered(kind, number))
    }

    /// The first key after all that start with `prefix`, which ends in an ASCII character.
    pub(crate) fn after_all(prefix: &str) -> String {
        let (stem, last) = prefix.split_at(prefix.len() - 1);
        format!("{stem}{}", char::from(last.as_bytes()[0] + 1))
    }
}
