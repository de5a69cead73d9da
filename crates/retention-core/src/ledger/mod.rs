//! The append-only, hash-chained, signed record of every change and every deletion.
//!
//! [`Verifier`] checks an export with the public key alone. `docs/ledger.md` specifies the format.

mod certificate;
mod entry;
mod event;
mod keys;
mod verify;

pub use certificate::{Certificate, CertificateBody, Citation};
pub use entry::Checkpoint;
pub(crate) use entry::{Appended, Entry, FORMAT};
pub(crate) use event::{Event, PolicySave};
pub use keys::{PublicKey, SigningKey};
pub(crate) use verify::Link;
pub use verify::{BrokenLedger, Verified, Verifier};
