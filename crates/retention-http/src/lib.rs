//! The HTTP API and console of Retention.

mod certificate;

pub use certificate::certificate_page;
