use futures::{TryStreamExt, future::ready, stream::BoxStream};

use super::Retention;
use crate::{
    Error, Result, RootCrossTenantOperation,
    ledger::{Checkpoint, Entry, Event, PublicKey, SigningKey, Verified, Verifier},
    ports::ArchivedObject,
    state::{View, unavailable},
};

impl Retention {
    /// Creates the state and the ledger's first entry, and returns whether it did. Harmless when repeated.
    ///
    /// Call it on purpose, not at every start-up: on a lost disk it would replace "no holds can be read" by "no holds".
    pub async fn init_state(&self, root: &RootCrossTenantOperation) -> Result<bool> {
        let public_key = self.journal.key.as_ref().ok_or(Error::KeyMissing)?.public_key();
        self.journal.port.create().await.map_err(unavailable)?;
        loop {
            let mut view = View::load(&self.journal).await?;
            if view.head().seq > 0 {
                return view.signing_key().map(|_| false);
            }
            if view.append(&root.actor, &Event::StateCreated { public_key }).await?.is_some() {
                view.save().await;
                return Ok(true);
            }
        }
    }

    /// Verifies the whole ledger, and rewrites every policy, hold, ticket and run from it.
    pub async fn repair_state(&self, root: &RootCrossTenantOperation) -> Result<()> {
        // A ledger that lost its tail would replay cleanly, without the holds that were in the tail.
        match self.journal.view().await {
            Ok(_) | Err(Error::StateDamaged(_)) => {}
            Err(error) => return Err(error),
        }
        loop {
            let mut view = View::replay(&self.journal).await?;
            if let Some(appended) = view.append(&root.actor, &Event::StateRepaired).await? {
                return view.save_at(Some(appended.0)).await;
            }
        }
    }

    /// The key that verifies the ledger and certificates from now on.
    pub async fn public_key(&self) -> Result<PublicKey> {
        self.journal.view().await?.public_key()
    }

    /// Hands the ledger over to a new key. From then on only an engine built with `new` can write, so store it first.
    pub async fn rotate_key(&self, root: &RootCrossTenantOperation, new: &SigningKey) -> Result<()> {
        loop {
            let mut view = self.journal.view().await?;
            let rotation = Event::rotation(view.signing_key()?, new.public_key(), view.head());
            if view.append_signed(&root.actor, &rotation, new).await?.is_some() {
                view.save().await;
                return Ok(());
            }
        }
    }

    /// Every line of the ledger, as stored, even if it no longer verifies.
    pub async fn export_ledger(&self, _root: &RootCrossTenantOperation) -> Result<BoxStream<'static, Result<String>>> {
        self.journal.must_exist().await?;
        Ok(self.journal.lines(1, None))
    }

    /// The ledger's last line. Kept elsewhere, it is a [`Checkpoint`].
    pub async fn ledger_checkpoint(&self, _root: &RootCrossTenantOperation) -> Result<String> {
        self.journal.line(self.journal.view().await?.head().seq).await?.ok_or(Error::StateMissing)
    }

    /// Verifies the stored ledger against `trusted`, or else this engine's key; and against `checkpoint`, or else the
    /// newest one kept elsewhere, or else the state's own record of the last entry.
    pub async fn verify_ledger(
        &self,
        root: &RootCrossTenantOperation,
        trusted: Option<PublicKey>,
        checkpoint: Option<Checkpoint>,
    ) -> Result<Verified> {
        let checkpoint = match checkpoint {
            Some(given) => Some(given),
            None => self.newest_checkpoint().await?.map(|(_, checkpoint)| checkpoint),
        };
        let mut verifier = Verifier::new(trusted.or(self.journal.key.as_ref().map(SigningKey::public_key)), checkpoint);
        let lines = self.export_ledger(root).await?;
        lines.try_for_each(|line| ready(verifier.push(&line).map_err(Error::from))).await?;
        let verified = verifier.finish()?;
        self.journal.view().await.map(|_| verified)
    }

    /// Every archived object that the ledger records, oldest first. The ledger is verified on the way.
    pub async fn archived_objects(
        &self,
        root: &RootCrossTenantOperation,
    ) -> Result<BoxStream<'static, Result<ArchivedObject>>> {
        let mut verifier = Verifier::new(self.journal.key.as_ref().map(SigningKey::public_key), None);
        let mut lines = self.export_ledger(root).await?;
        Ok(Box::pin(async_stream::try_stream! {
            while let Some(line) = lines.try_next().await? {
                verifier.push(&line)?;
                if line.contains(r#""type":"archived""#)
                    && let Ok((Entry { event: Event::Archived { objects, .. }, .. }, _)) = Entry::parse(&line)
                {
                    for object in objects {
                        yield object;
                    }
                }
            }
            verifier.finish()?;
        }))
    }
}
