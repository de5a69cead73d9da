//! Keeps a copy of the ledger elsewhere, and notices when the ledger has fallen behind it.

use futures::{StreamExt, TryStreamExt};

use super::Retention;
use crate::{
    Error, Result, RootCrossTenantOperation,
    error::statement,
    ledger::{Checkpoint, Event},
    ports::{Segment, StoreError},
};

/// A segment ends with the line that takes it past this size.
const SEGMENT_BYTES: usize = 8 << 20;

fn unavailable(error: StoreError) -> Error {
    Error::of("the checkpoint store")(error)
}

impl Retention {
    /// Lets runs go on over a ledger that was cut short or restored, and records who allowed that and what was lost.
    /// First make again the holds, policies and floors that were lost: the checkpoint store still has their entries.
    pub async fn acknowledge_loss(&self, root: &RootCrossTenantOperation, reason: &str) -> Result<()> {
        let reason = statement("reason", reason)?;
        let (number, lost) = match self.newest_checkpoint().await? {
            Some(newest) if !self.ledger_has(&newest.1).await? => newest,
            _ => {
                return Err(Error::WrongState(
                    "the ledger is behind no checkpoint, so there is nothing to acknowledge".to_owned(),
                ));
            }
        };
        self.journal.record(&root.actor, vec![Event::LossAcknowledged { lost, reason }]).await?;
        // Where the two histories part is unknown, so the surviving one is copied whole.
        self.copy_ledger(number, 1).await
    }

    /// The newest segment's number and last entry.
    pub(crate) async fn newest_checkpoint(&self) -> Result<Option<(u64, Checkpoint)>> {
        let Some(port) = &self.checkpoints else { return Ok(None) };
        let Some(Segment { number, lines }) = port.newest().await.map_err(unavailable)? else { return Ok(None) };
        let checkpoint = lines.last().and_then(|line| line.parse().ok());
        Ok(Some((
            number,
            checkpoint.ok_or_else(|| unavailable(StoreError::misconfigured(format!("segment {number} is damaged"))))?,
        )))
    }

    /// The newest checkpoint, if the ledger still has its entry.
    pub(crate) async fn compare_with_checkpoint(&self) -> Result<Option<(u64, Checkpoint)>> {
        match self.newest_checkpoint().await? {
            Some((_, checkpoint)) if !self.ledger_has(&checkpoint).await? => Err(Error::LedgerLost(checkpoint.seq)),
            newest => Ok(newest),
        }
    }

    pub(super) async fn check_checkpoints(&self) -> Result<()> {
        let Some(port) = &self.checkpoints else { return Ok(()) };
        self.compare_with_checkpoint().await?;
        port.check_rights().await.map_err(unavailable)
    }

    async fn ledger_has(&self, checkpoint: &Checkpoint) -> Result<bool> {
        Ok(self.journal.line(checkpoint.seq).await?.and_then(|line| line.parse().ok()).as_ref() == Some(checkpoint))
    }

    pub(crate) async fn publish_checkpoint(&self) -> Result<()> {
        loop {
            let (number, seq) =
                self.compare_with_checkpoint().await?.map_or((0, 0), |(number, checkpoint)| (number, checkpoint.seq));
            match self.copy_ledger(number, seq + 1).await {
                Err(Error::WrongState(_))
                    if self.newest_checkpoint().await?.is_some_and(|(newest, _)| newest > number) => {}
                copied => return copied,
            }
        }
    }

    async fn copy_ledger(&self, mut number: u64, first: u64) -> Result<()> {
        let Some(port) = &self.checkpoints else { return Ok(()) };
        let mut remaining = self.journal.lines(first, None).fuse();
        loop {
            let (mut lines, mut bytes) = (Vec::new(), 0);
            while bytes < SEGMENT_BYTES
                && let Some(line) = remaining.try_next().await?
            {
                bytes += line.len();
                lines.push(line);
            }
            if lines.is_empty() {
                return Ok(());
            }
            number += 1;
            if !port.create(&Segment { number, lines }).await.map_err(unavailable)? {
                return Err(Error::WrongState(format!("another process wrote checkpoint {number} first; try again")));
            }
        }
    }
}
