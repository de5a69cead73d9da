//! Wires the engine from a configuration.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use retention_archive::{Archive, Checkpoints};
use retention_core::{
    Error, Limits, Periods, Retention, RootCrossTenantOperation, Scope,
    ledger::{PublicKey, SigningKey},
};
use retention_runtime::{SystemClock, key_file};

use crate::{Result, config::Config, database::Database, keys::KeyStore, problem::Problem};

/// What a command works with.
pub(crate) struct Installation {
    pub(crate) engine: Retention,
    pub(crate) root: RootCrossTenantOperation,
    pub(crate) parts: Parts,
    /// The signing key, or why it cannot be read.
    pub(crate) key: Result<SigningKey, String>,
}

/// Everything that an engine is built from, but its key.
pub(crate) struct Parts {
    pub(crate) config: Config,
    pub(crate) keys: KeyStore,
    pub(crate) archive: Option<Archive>,
    checkpoints: Option<Arc<Checkpoints>>,
    state: Arc<Database>,
    stores: BTreeMap<String, Arc<Database>>,
}

impl Installation {
    /// Opens the installation that the file at `path` describes, does `work`, and closes its databases.
    pub(crate) async fn with<T>(
        path: &Path,
        root: RootCrossTenantOperation,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let parts = Parts::of(Config::read(path)?)?;
        let key = parts.keys.read();
        let mut this = Self { engine: parts.engine(key.clone().ok())?, root, parts, key };
        this.follow_unfinished_rotation().await?;
        let result = work(&mut this).await.map_err(|problem| this.explain(problem));
        let databases = this.parts.stores.values().chain([&this.parts.state]);
        futures::future::join_all(databases.map(|database| database.close())).await;
        result
    }

    pub(crate) fn sign_with(&mut self, key: SigningKey) -> Result<()> {
        (self.engine, self.key) = (self.parts.engine(Some(key.clone()))?, Ok(key));
        Ok(())
    }

    /// The public key, if this installation's key is the one that the ledger accepts.
    pub(crate) async fn signer(&self) -> Result<PublicKey> {
        let accepted = self.engine.public_key().await?;
        match &self.key {
            Ok(key) if key.public_key() == accepted => Ok(accepted),
            Ok(_) => Err(Error::KeyMismatch(accepted.to_string()).into()),
            Err(_) => Err(Error::KeyMissing.into()),
        }
    }

    /// A rotation that was killed after the ledger took the new key must not stop the night's run.
    async fn follow_unfinished_rotation(&mut self) -> Result<()> {
        match self.parts.keys.successor().and_then(|path| key_file::read(path).ok()) {
            Some(next) if self.engine.public_key().await.ok() == Some(next.public_key()) => self.sign_with(next),
            _ => Ok(()),
        }
    }

    fn explain(&self, mut problem: Problem) -> Problem {
        if let ("key_missing", Err(cause)) = (problem.error_code, &self.key)
            && !problem.message.contains(cause)
        {
            problem.message = format!(
                "the signing key cannot be read ({cause}). The ledger accepts no other key, so restore it from your backup"
            );
        }
        problem
    }
}

impl Parts {
    fn of(config: Config) -> Result<Self> {
        Ok(Self {
            keys: config.key_store()?,
            archive: config.archive()?,
            checkpoints: config.checkpoints()?.map(Arc::new),
            state: Database::at(config.state()?),
            stores: config.stores()?.into_iter().map(|(name, address)| (name, Database::at(address))).collect(),
            config,
        })
    }

    fn engine(&self, key: Option<SigningKey>) -> Result<Retention> {
        let Config { document, sections } = &self.config;
        let mut builder = Retention::builder(self.state.clone(), SystemClock)
            .enabled(sections.enabled.unwrap_or(true))
            .schedule(self.config.schedule()?)
            .defaults(sections.defaults.over(Periods::DEFAULTS))
            .floors(sections.floors.over(Periods::FLOORS))
            .limits(sections.limits.over(Limits::default()))
            .sources(sections.sources.clone());
        for (name, store) in &self.stores {
            builder = builder.store(name, store.clone());
        }
        if let (Some(archive), Some(section)) = (&self.archive, &sections.archive) {
            builder = builder.archive(archive.clone(), section.scopes.as_deref().unwrap_or(&Scope::ALL));
        }
        if let Some(checkpoints) = &self.checkpoints {
            builder = builder.checkpoints(checkpoints.clone());
        }
        if let Some(key) = key {
            builder = builder.signing_key(key);
        }
        builder.build().map_err(|error| document.locate(error))
    }
}
