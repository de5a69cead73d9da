//! Runs the real binary, as a user or a script would.

mod archive;
mod configuration;
#[allow(dead_code, reason = "shared with the other test binary")]
mod database;
mod first_steps;
mod layouts;
mod ledger;
mod policies;
mod prune;
mod runs;
mod scratch;
mod serve;
mod servers;
mod site;
