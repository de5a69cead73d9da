//! Deletes expired audit records from a multi-tenant application's own tables, and proves it.
//!
//! This crate decides; adapters read and write. It has no driver, runtime or file system, and never reads the clock.
//!
//! | To | Start at |
//! |---|---|
//! | wire an engine | [`Retention::builder`], [`Source`]; [`discovery`] suggests sources |
//! | prepare the first deletion | [`Retention::init_state`], [`Retention::check`], [`Retention::activate`] |
//! | set periods | [`Retention::save_policy`], [`Retention::preview`] |
//! | delete | [`Retention::run`], [`Retention::run_on_schedule`], [`RunReport::ensure_ok`] |
//! | delete one tenant's rows early | [`Retention::request_ticket`], [`Retention::approve_ticket`], [`Retention::prune`] |
//! | protect rows | [`Retention::place_hold`], [`Retention::set_floors`] |
//! | act for a request or a job | [`Caller`], [`RootCrossTenantOperation`] |
//! | prove | [`Retention::history`], [`Retention::certificate`], [`ledger`] |
//! | write an adapter | [`ports`], [`search`], and `testing` behind the feature of that name |
//!
//! Inside, `engine` has the use cases. `plan` decides what may go, `survey` counts it and `executor` deletes it. `state`
//! keeps policies and holds on top of the ledger, and `report` has the answers and what a tenant may see of them.

mod caller;
pub mod discovery;
mod document;
mod engine;
mod error;
mod executor;
mod hold;
pub mod ledger;
mod limits;
mod plan;
pub mod policy;
pub mod ports;
mod report;
mod rules;
mod schedule;
mod scope;
pub mod search;
mod shield;
pub mod source;
mod state;
mod survey;
mod telemetry;
mod tenant;
#[cfg(feature = "testing")]
pub mod testing;
mod ticket;
pub mod time;
mod value;
pub mod words;

pub use caller::{Actor, Caller, Party, RootCrossTenantOperation};
pub use document::Document;
pub use engine::{Imported, Page, PageRequest, PendingRules, Retention, RetentionBuilder, ScheduleStatus};
pub use error::{Error, ErrorKind, Result, Violation};
pub use executor::RunControl;
pub use hold::{Act, Hold, HoldRequest, Recorded};
pub use limits::Limits;
pub use plan::{Predicate, Standing, Verdict};
pub use policy::{Periods, Policy, PolicyChange, Profile};
pub use report::*;
pub(crate) use rules::Rules;
pub use schedule::Schedule;
pub use scope::Scope;
pub use source::{Source, TenantMapping, TimeMapping};
pub use survey::Survey;
pub use tenant::TenantId;
pub use ticket::{Justification, PruneRequest, ScopeCheck, Ticket, TicketStatus};
pub use value::{Row, Value};
