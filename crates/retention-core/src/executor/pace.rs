//! The limits on time, rate and replica lag.

use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};

use crate::{Failure, Limits, ports::StoreResult, state::lease::TICK};

const TICKS_BETWEEN_PROBES: u32 = 5;
/// A probe that has hung this long no longer stands on the answer before it.
const TICKS_A_PROBE_MAY_TAKE: u32 = 25;
const MAX_FAILED_PROBES: u32 = 5;
/// A probe a second makes this ten minutes.
const MAX_LAGGING_PROBES: u32 = 600;

pub(super) struct Pace {
    limits: Limits,
    started_at: DateTime<Utc>,
    next_batch_at: DateTime<Utc>,
    store: String,
    lag: Lag,
}

#[derive(Default)]
struct Lag {
    /// Only a probe that answers can set this.
    within_limit: bool,
    probing: bool,
    /// A probe of the previous store is in flight, and says nothing of this one.
    outdated: bool,
    ticks_until_probe: u32,
    ticks_probing: u32,
    lagging: u32,
    failed: u32,
    last_error: String,
}

impl Pace {
    pub(super) fn new(limits: Limits, started_at: DateTime<Utc>) -> Self {
        Self { limits, started_at, next_batch_at: started_at, store: String::new(), lag: Lag::default() }
    }

    pub(super) fn turn_to(&mut self, store: &str) {
        if self.store != store {
            self.store = store.to_owned();
            self.lag = Lag { probing: self.lag.probing, outdated: self.lag.probing, ..Lag::default() };
        }
    }

    pub(super) fn tick(&mut self) {
        let lag = &mut self.lag;
        lag.ticks_until_probe = lag.ticks_until_probe.saturating_sub(1);
        lag.ticks_probing = if lag.probing { lag.ticks_probing + 1 } else { 0 };
        lag.within_limit &= lag.ticks_probing < TICKS_A_PROBE_MAY_TAKE;
    }

    pub(super) fn is_probing(&self) -> bool {
        self.lag.probing
    }

    pub(super) fn lag_to_probe(&mut self) -> Option<String> {
        let due = self.limits.max_replica_lag.is_some() && !self.lag.probing && self.lag.ticks_until_probe == 0;
        self.lag.probing |= due;
        due.then(|| self.store.clone())
    }

    pub(super) fn observe(&mut self, probed: StoreResult<Option<Duration>>) {
        let lag = &mut self.lag;
        lag.probing = false;
        if std::mem::take(&mut lag.outdated) {
            return;
        }
        lag.ticks_until_probe = TICKS_BETWEEN_PROBES;
        lag.within_limit = matches!(probed, Ok(behind) if behind <= self.limits.max_replica_lag);
        lag.lagging = if lag.within_limit { 0 } else { lag.lagging + 1 };
        (lag.failed, lag.last_error) =
            probed.map_or_else(|error| (lag.failed + 1, error.message), |_| Default::default());
    }

    pub(super) fn allows(&self, now: DateTime<Utc>) -> bool {
        // No batch is worth more than a second, so a longer wait means that the clock was set back.
        let rested = now >= self.next_batch_at || self.next_batch_at - now > TimeDelta::seconds(1);
        (self.limits.max_replica_lag.is_none() || self.lag.within_limit)
            && (self.limits.rows_per_second.is_none() || rested)
    }

    pub(super) fn spend(&mut self, rows: usize, now: DateTime<Utc>) {
        if let Some(rate) = self.limits.rows_per_second.filter(|_| rows > 0) {
            // The machine may wake a tick late, and that must not lower the rate.
            let from = self.next_batch_at.clamp(now - TICK, now);
            self.next_batch_at = from + TimeDelta::microseconds((rows as u64 * 1_000_000 / rate) as i64);
        }
    }

    /// Why the run cannot go on.
    pub(super) fn exhausted(&self, now: DateTime<Utc>) -> Option<Failure> {
        let stopped = |cause: &str| {
            Failure::new(Failure::LIMIT_REACHED, format!("{cause}; work remains, and the next run goes on"))
        };
        if self
            .limits
            .max_runtime
            .is_some_and(|limit| (now - self.started_at).to_std().is_ok_and(|spent| spent >= limit))
        {
            Some(stopped("max_runtime has passed"))
        } else if self.lag.failed >= MAX_FAILED_PROBES {
            let Self { store, lag, .. } = self;
            Some(Failure::new(
                "replica_lag_unknown",
                format!("max_replica_lag is set, and the lag of {store} cannot be read: {}", lag.last_error),
            ))
        } else {
            (self.lag.lagging >= MAX_LAGGING_PROBES)
                .then(|| stopped("a replica stayed over max_replica_lag for ten minutes"))
        }
    }
}
