//! MongoDB adapters for Retention, on the host's own client: [`MongoStore`] purges audit collections, and
//! [`MongoState`] keeps policies, holds and the ledger, so that a host needs no other database.
//!
//! ```no_run
//! # use std::sync::Arc;
//! # use retention_core::{Retention, Scope, Source, TenantMapping, TimeMapping, testing::TestClock};
//! use retention_mongo::{MongoState, MongoStore};
//!
//! # async fn wire(clock: Arc<TestClock>) -> Result<(), Box<dyn std::error::Error>> {
//! let database = mongodb::Client::with_uri_str("mongodb://localhost").await?.database("app");
//! let (tenant, time) = (TenantMapping::column("tenant_id"), TimeMapping::column("occurred_at"));
//! let builder = Retention::builder(MongoState::new(database.clone()), clock)
//!     .store("app", MongoStore::new(database))
//!     .source(Source::new("app", Scope::Security, "events", tenant, time));
//! # Ok(()) }
//! ```
//!
//! # Requirements
//!
//! | | |
//! |---|---|
//! | Server | Tested on MongoDB 8.0: standalone, as a replica set and through `mongos`. Written for 4.4.10 and later |
//! | Rights | `find`, `listCollections` and `listIndexes` to preview (the `read` role), and `remove` to delete. The state needs `readWrite`; `max_replica_lag` needs `clusterMonitor`, and does not work through `mongos` |
//! | Driver features | The driver's defaults. With `default-features = false`, the host's own `mongodb` dependency chooses TLS, DNS and bson 2 or 3 |
//! | Connections | One for each lane, at most three, and two for reading. The driver does not tell its pool's size, so lower `lanes` if `maxPoolSize` is under the default of 10 |
//! | Index | `(tenant, filter fields, time)` or `(filter fields, time)`, and not partial, sparse, hidden, hashed or collated. Without one, every run reads the whole collection |
//! | Refused | Views, capped and time-series collections, `schema`, `children`, and field names that start with `$` or hold a dot |
//!
//! # How documents are read
//!
//! | Field | May hold |
//! |---|---|
//! | `_id` | Any type, also mixed |
//! | Tenant | A whole number of any type; text; an ObjectId, named by its lower-case hex; a UUID of subtype 4; one of subtype 3 or 0, with `byte_order` |
//! | Time | A date; ISO 8601 text; a number of any type, with `unit` |
//!
//! A dot always reaches into a nested document. Text compares byte for byte, whatever the collection's collation.
//!
//! Arrays are never searched. A document stays if its tenant, its time or a field in any source's `where` is an array
//! or lies inside one. There are two exceptions in `where`: `null` can test a top-level array, and a number picks one
//! element, so `"EntityChanges.0" = { null = false }` means that the array is not empty.
//!
//! # How documents are deleted
//!
//! A batch is one `deleteMany` by `_id`, split only to stay under the server's 16 MB limit or where two shards hold one
//! `_id`. The server removes a document only if its tenant, time and filter fields are as they were found, or, when it
//! was archived, if all of it is. Numbers compare by value there, so `1` rewritten as `1.0` is no change. The archive
//! gets canonical Extended JSON; a document with invalid UTF-8 or a repeated field name is not deleted with it.
//! Collections are never dropped, and the space freed is reused but not returned until `compact` runs.
//!
//! Whatever the client's settings, everything goes to the primary, and writes wait up to a minute for a majority.
//! On a replica set the state is read with `linearizable`, against a deposed primary hiding a legal hold. The server
//! promises that in full only for a read of one document.
//!
//! A `deleteMany` is neither atomic nor retried. If one fails, as in an election, the run fails with its counts marked
//! inexact, and the next run goes on. They are also inexact if someone else deleted documents of the same batch.
//! Floors and holds cannot bind a TTL index; `check` reports one.
//!
//! No cursor stays open between pages. When a run follows an index, expired documents that share one tenant and one
//! time are read together, so memory grows with the largest such group.
//!
//! # Where things are
//!
//! | For | See |
//! |---|---|
//! | the two adapters | `store`, with `describe` for suggesting sources; `state` |
//! | commands, retries and the wording of errors | `server` |
//! | one collection under one mapping | `collection`; `catalog` for its kind and indexes, `fields` for what is read of a document |
//! | finding documents | `search`, with its queries in `filters` |
//! | deleting them | `delete`, with its statement in `guard` |
//! | BSON as the engine's values, and as text | `values`, `extended_json` |

mod catalog;
mod collection;
mod delete;
mod describe;
mod extended_json;
mod fields;
mod filters;
mod guard;
mod search;
mod server;
mod state;
mod store;
mod values;

pub use state::MongoState;
pub use store::MongoStore;
