//! A naive reading of the rules, in plain integers, that shares no code with the engine.

#[derive(Clone, Debug)]
pub(super) struct World {
    pub(super) rows: Vec<Evidence>,
    /// Days for requests, exceptions, message consumers and background jobs.
    pub(super) defaults: [u32; 4],
    pub(super) floor: u32,
    pub(super) policies: std::collections::BTreeMap<i64, [u32; 4]>,
    pub(super) holds: Vec<Freeze>,
}

#[derive(Clone, Debug)]
pub(super) struct Evidence {
    pub(super) tenant: Option<i64>,
    pub(super) hours_old: Option<i64>,
    pub(super) kind: Option<&'static str>,
    pub(super) level: Option<i64>,
}

#[derive(Clone, Debug)]
pub(super) struct Freeze {
    pub(super) tenant: Option<i64>,
    pub(super) exceptions_only: bool,
    pub(super) at_least_hours_old: Option<i64>,
    pub(super) at_most_hours_old: Option<i64>,
}

impl World {
    /// Kinds that start with `http` are requests, a level of 3 or more is an exception, and the kind `job` is communication.
    pub(super) fn keeps(&self, row: &Evidence) -> bool {
        let (Some(tenant), Some(age)) = (row.tenant, row.hours_old) else { return true };
        let [request, exception, consumer, job] = *self.policies.get(&tenant).unwrap_or(&self.defaults);
        let is_exception = row.level.is_some_and(|level| level >= 3);
        let mut periods = Vec::new();
        if row.kind.is_some_and(|kind| kind.starts_with("http")) {
            periods.push(request);
        }
        if is_exception {
            periods.push(exception);
        }
        if row.kind == Some("job") {
            periods.extend([consumer, job]);
        }
        let held = self.holds.iter().any(|hold| {
            hold.tenant.unwrap_or(tenant) == tenant
                && (is_exception || !hold.exceptions_only)
                && (hold.at_least_hours_old.unwrap_or(i64::MIN)..=hold.at_most_hours_old.unwrap_or(i64::MAX))
                    .contains(&age)
        });
        held || periods.is_empty()
            || periods.iter().any(|days| *days == 0 || age <= 24 * i64::from(*days.max(&self.floor)))
    }
}
