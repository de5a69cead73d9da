//! Keeps the ledger's signing key in a file that only its owner can read.
//!
//! ```
//! # use retention_runtime::key_file;
//! # let folder = tempfile::tempdir()?;
//! let path = folder.path().join("retention.key");
//! let key = key_file::read_or_create(&path)?;
//! assert_eq!(key_file::read(&path)?.public_key(), key.public_key());
//! assert!(key_file::create(&path, &key_file::generate()?).is_err(), "a key is never overwritten");
//! # #[cfg(unix)]
//! # assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata()?) & 0o777, 0o600);
//! # Ok::<(), std::io::Error>(())
//! ```

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use retention_core::ledger::SigningKey;

/// A new key from the operating system's randomness.
pub fn generate() -> io::Result<SigningKey> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)?;
    Ok(SigningKey::from_seed(seed))
}

/// Reads a key. A missing file is [`io::ErrorKind::NotFound`]: restore it, and do not make another.
pub fn read(path: impl AsRef<Path>) -> io::Result<SigningKey> {
    let text = fs::read_to_string(path).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => io::Error::new(error.kind(), "the signing key's file does not exist"),
        _ => error,
    })?;
    text.parse().map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
}

/// Reads a key, making one if the file is missing. For setting up only: no new key can continue an existing ledger.
pub fn read_or_create(path: impl AsRef<Path>) -> io::Result<SigningKey> {
    match read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let key = generate()?;
            create(path, &key).map(|()| key)
        }
        read => read,
    }
}

/// Writes a key durably, whole or not at all, and never over an existing file.
pub fn create(path: impl AsRef<Path>, key: &SigningKey) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    // A temporary file is readable by its owner alone from its first moment.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{}", key.reveal())?;
    file.as_file().sync_all()?;
    file.persist_noclobber(&path)?;
    #[cfg(unix)]
    fs::File::open(folder)?.sync_all()?;
    Ok(())
}
