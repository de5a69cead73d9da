//! Small applications that embed Retention. Each module stands alone, so that it can be copied.

pub mod json_lines_store;
pub mod mongodb_host;
pub mod postgres_host;
pub mod ticket_service;

/// Any failure.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
