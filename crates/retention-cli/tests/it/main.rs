//! Runs the real binary, as a user or a script would.

mod archive;
mod configuration;
mod first_steps;
mod layouts;
mod ledger;
mod policies;
mod prune;
mod runs;
mod serve;
mod servers;
mod site;
