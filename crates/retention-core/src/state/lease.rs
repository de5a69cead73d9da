//! One run at a time, across all processes.
//!
//! No two clocks are compared. A holder rewrites the lease several times a second, and a contender takes it only after
//! watching it stand still for [`TERM`]. A holder starts batches only within [`TRUSTED_FOR`] of a renewal.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{Journal, Key, unavailable, view::json};
use crate::{Result, ports::Record};

pub(crate) const TICK: Duration = Duration::from_millis(200);
pub(crate) const TRUSTED_FOR: Duration = Duration::from_secs(5);
const TERM: Duration = Duration::from_secs(10);
/// A holder that is alive may need this long to finish a slow batch.
const CONFIRMATION: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(50);

/// What a holder tells other processes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Notice {
    /// Every batch in flight or to come respects the ledger up to this entry.
    pub(crate) taken_up: u64,
    /// The run's id and its count so far, which outlive a crash.
    pub(crate) run: String,
    pub(crate) deleted: u64,
}

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    /// The version at which the holder took it; `None` while it is free.
    holder: Option<u64>,
    #[serde(flatten)]
    notice: Notice,
}

#[derive(Clone)]
pub(crate) struct Lease {
    journal: Journal,
    holder: u64,
    /// From before it was taken, so that a stall just after that is not mistaken for a fresh lease.
    pub(crate) asked_at: DateTime<Utc>,
}

async fn read(journal: &Journal) -> Result<(u64, Stored)> {
    // An unreadable lease counts as held, by nobody who will answer.
    let stored = |value| serde_json::from_str(value).unwrap_or(Stored { holder: Some(0), notice: Notice::default() });
    Ok(journal
        .get(Key::LEASE)
        .await?
        .as_ref()
        .map(|record| (record.version, stored(&record.value)))
        .unwrap_or_default())
}

async fn write(journal: &Journal, version: u64, stored: &Stored) -> Result<bool> {
    journal.port.put(&[Record { key: Key::LEASE.to_owned(), version, value: json(stored) }]).await.map_err(unavailable)
}

impl Lease {
    /// Takes the lease, with its last holder's notice; `None` if someone else has it and is alive.
    pub(crate) async fn take(journal: &Journal) -> Result<Option<(Self, Notice)>> {
        let (version, last) = read(journal).await?;
        if last.holder.is_some() {
            tracing::info!("the lease is held; waiting up to {TERM:?} to see whether its holder is alive");
            for _ in 0..TERM.as_millis() / POLL.as_millis() {
                journal.clock.sleep(POLL).await;
                if read(journal).await?.0 != version {
                    return Ok(None);
                }
            }
        }
        let (holder, asked_at) = (version + 1, journal.clock.now());
        let taken = write(journal, holder, &Stored { holder: Some(holder), notice: Notice::default() }).await?;
        Ok(taken.then(|| (Self { journal: journal.clone(), holder, asked_at }, last.notice)))
    }

    /// Returns whether it is still ours.
    pub(crate) async fn renew(&self, notice: Notice) -> Result<bool> {
        self.replace(Stored { holder: Some(self.holder), notice }).await
    }

    pub(crate) async fn release(&self, notice: Notice) {
        if let Err(error) = self.replace(Stored { holder: None, notice }).await {
            tracing::warn!(%error, "the lease could not be released; the next run waits {TERM:?} for it");
        }
    }

    async fn replace(&self, stored: Stored) -> Result<bool> {
        let (version, current) = read(&self.journal).await?;
        Ok(current.holder == Some(self.holder) && write(&self.journal, version + 1, &stored).await?)
    }
}

/// The rows that `run` has removed so far, as its last renewal said.
pub(crate) async fn progress(journal: &Journal, run: &str) -> Result<u64> {
    let notice = read(journal).await?.1.notice;
    Ok(if notice.run == run { notice.deleted } else { 0 })
}

/// Waits until no batch that ignores ledger entry `entry` can commit, and returns whether that is so.
///
/// The entry was appended before this reads the lease, and a holder takes the lease before it reads the ledger. So either
/// the holder sees the entry, or this sees the holder.
pub(crate) async fn confirm(journal: &Journal, entry: u64) -> bool {
    let (mut last_version, mut silence) = (0, Duration::ZERO);
    for _ in 0..CONFIRMATION.as_millis() / POLL.as_millis() {
        silence += POLL;
        match read(journal).await {
            Ok((_, lease)) if lease.holder.is_none() || lease.notice.taken_up >= entry => return true,
            Ok((version, _)) if version != last_version => (last_version, silence) = (version, Duration::ZERO),
            _ if silence >= TRUSTED_FOR => break,
            _ => {}
        }
        journal.clock.sleep(POLL).await;
    }
    false
}
