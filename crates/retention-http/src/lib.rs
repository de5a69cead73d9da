//! The HTTP API and console of Retention, as an axum [`Router`] that a host mounts.
//!
//! The host authenticates. Its middleware puts a [`Principal`] into the request's extensions; without one, every API
//! route answers 401.
//!
//! ```
//! use axum::{Router, extract::Request, middleware::map_request};
//! use retention_http::Principal;
//! # fn signed_in_user(_: &Request) -> Option<Principal> { None }
//!
//! async fn authenticate(mut request: Request) -> Request {
//!     if let Some(principal) = signed_in_user(&request) {
//!         request.extensions_mut().insert(principal);
//!     }
//!     request
//! }
//!
//! fn app(engine: retention_core::Retention) -> Router {
//!     Router::new().nest("/retention", retention_http::router(engine)).layer(map_request(authenticate))
//! }
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | mount the API | [`router`], or [`Api`] to drain it at shutdown |
//! | mount the console | `console`, behind the feature of that name |
//! | describe the API | [`openapi()`] |
//! | print a certificate | [`certificate_page`] |
//!
//! Inside, `routes` lists every route with the right that it needs, `access` says who has which right, and `gate`
//! enforces both, and the limits in `load`, before any handler runs. `input` reads requests and `problem` writes errors.
//! The console's scripts and style are in the folder `console`, and the HTML pages in `templates`.

mod access;
mod certificate;
#[cfg(feature = "console")]
mod console;
mod gate;
mod input;
mod load;
mod openapi;
mod problem;
mod routes;

use std::sync::Arc;

pub use access::Principal;
use axum::Router;
pub use certificate::certificate_page;
#[cfg(feature = "console")]
pub use console::console;
use problem::Problem;
use retention_core::Retention;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// The API's routes, under `/api/`. Short for `Api::new(engine).router()`.
pub fn router<S>(engine: Retention) -> Router<S> {
    Api::new(engine).router()
}

/// The OpenAPI document of the API.
pub fn openapi() -> utoipa::openapi::OpenApi {
    routes::all(None).into_openapi()
}

/// The API and the work that it has in progress. Clones share both.
#[derive(Clone)]
pub struct Api {
    engine: Retention,
    tasks: TaskTracker,
    draining: CancellationToken,
    load: Arc<load::Load>,
}

impl Api {
    /// An API on this engine.
    pub fn new(engine: Retention) -> Self {
        Self { engine, tasks: TaskTracker::new(), draining: CancellationToken::new(), load: Arc::default() }
    }

    /// The routes, under `/api/`.
    ///
    /// Its fallback answers unknown paths with a problem document. To merge it into a router that has a fallback
    /// of its own, call [`Router::reset_fallback`] first.
    pub fn router<S>(&self) -> Router<S> {
        Router::from(routes::all(Some(self)))
            .fallback(async || Problem::unknown_route())
            .method_not_allowed_fallback(async || Problem::unknown_method())
            .with_state(self.clone())
    }

    /// Refuses new requests, stops any prune between batches, and waits until all work has recorded its outcome.
    ///
    /// Await it in the future that you give to `with_graceful_shutdown`. A prune that it stops can resume on its ticket.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}
