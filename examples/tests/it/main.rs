//! Runs every example.

mod hosts;
mod json_lines_store;
mod ticket_service;
