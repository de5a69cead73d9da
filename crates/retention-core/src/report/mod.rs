//! What use cases answer. Each type serialises to the camelCase JSON that the command line and the HTTP API print.

mod check;
mod preview;
mod redaction;
mod run;
mod success;

pub use check::*;
pub use preview::*;
pub use run::*;
pub use success::Unsuccessful;
