//! Every route, with the right that it needs. A handler is reached only through its [`Gate`].

mod holds;
mod policy;
mod prune;
mod runs;
mod session;
mod tickets;

use axum::{Json, http::StatusCode, middleware::from_fn};
use retention_core::{Party, Recorded};
use utoipa_axum::{
    router::{OpenApiRouter, UtoipaMethodRouter},
    routes,
};

use crate::{
    Api, Problem,
    access::Right::{self, *},
    gate::Gate,
    load::Cost::{self, *},
    openapi,
};

type Reply<T> = Result<T, Problem>;

/// Where routes are mounted, and the side that their callers act for.
type Prefix = (&'static str, Party);

const OWN: Prefix = ("/api/audit", Party::Tenant);
const OWN_OPERATIONS: Prefix = ("/api/operations/audit", Party::Tenant);
const OPERATOR: Prefix = ("/api/operations/tenants/{tenant}", Party::Platform);

/// Without an `api` the routes serve only to be described.
pub(crate) fn all(api: Option<&Api>) -> OpenApiRouter<Api> {
    let mut table = Table { api, router: OpenApiRouter::with_openapi(openapi::skeleton()) }
        .add(&[OWN], None, Light, routes!(session::read_session))
        .add(&[OWN], ViewPolicy, Light, routes!(policy::read_policy))
        .add(&[OWN], SavePolicy, Light, routes!(policy::save_policy))
        .add(&[OWN], ViewPolicy, Scan, routes!(policy::preview_policy))
        .add(&[OWN], ViewPolicy, Scan, routes!(policy::read_ages))
        .add(&[OWN], ViewRuns, Light, routes!(runs::read_schedule))
        .add(&[OWN], Prune, Light, routes!(prune::prune_by_path))
        .add(&[OWN_OPERATIONS, OPERATOR], Prune, Light, routes!(prune::prune))
        .add(&[OPERATOR], SetFloors, Light, routes!(policy::set_floors));
    for (right, cost, route) in [
        (ViewFloors, Light, routes!(policy::read_floors)),
        (ViewHolds, Light, routes!(holds::list_holds)),
        (Hold, Light, routes!(holds::place_hold)),
        (Hold, Light, routes!(holds::release_hold)),
        (ViewRuns, Light, routes!(tickets::list_tickets)),
        (ViewRuns, Light, routes!(tickets::read_ticket)),
        (Prune, Scan, routes!(tickets::request_ticket)),
        (Approve, Light, routes!(tickets::approve_ticket)),
        (Approve, Light, routes!(tickets::reject_ticket)),
        (Approve, Light, routes!(tickets::verify_ticket)),
        (ViewRuns, Ledger, routes!(runs::list_runs)),
        (ViewRuns, Ledger, routes!(runs::read_run)),
        (ViewRuns, Ledger, routes!(runs::read_certificate)),
        (ViewRuns, Ledger, routes!(runs::read_certificate_page)),
    ] {
        table = table.add(&[OWN, OPERATOR], right, cost, route);
    }
    table.router
}

struct Table<'a> {
    api: Option<&'a Api>,
    router: OpenApiRouter<Api>,
}

impl Table<'_> {
    fn add(
        mut self,
        prefixes: &[Prefix],
        right: impl Into<Option<Right>> + Copy,
        cost: Cost,
        route: UtoipaMethodRouter<Api>,
    ) -> Self {
        for &(prefix, party) in prefixes {
            let (gate, (schemas, mut paths, mut handler)) = (Gate { party, right: right.into(), cost }, route.clone());
            for (path, mut item) in std::mem::take(&mut paths.paths) {
                for operation in [&mut item.get, &mut item.put, &mut item.post, &mut item.delete].into_iter().flatten()
                {
                    openapi::describe(operation, gate);
                }
                paths.paths.insert(format!("{prefix}{path}"), item);
            }
            if let Some(api) = self.api.cloned() {
                handler = handler.route_layer(from_fn(move |request, next| gate.pass(api.clone(), request, next)));
            }
            self.router = self.router.routes((schemas, paths, handler));
        }
        self
    }
}

/// A change that is recorded but not confirmed is only *accepted*: a run in progress may not have taken it up.
fn recorded<T>(confirmed: StatusCode, change: Recorded<T>) -> (StatusCode, Json<Recorded<T>>) {
    (if change.confirmed { confirmed } else { StatusCode::ACCEPTED }, Json(change))
}
