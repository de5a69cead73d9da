//! The parts of the OpenAPI document that all routes share, and the schemas that no type derives.

use retention_core::{
    Party,
    policy::{Field, MAX_DAYS},
};
use utoipa::{
    OpenApi, PartialSchema, ToSchema,
    openapi::{
        self, Content, ObjectBuilder, Ref, RefOr, Required, ResponseBuilder, Schema, Type,
        path::{Operation, ParameterBuilder, ParameterIn},
        schema::AdditionalProperties,
        security::{Http, HttpAuthScheme, SecurityScheme},
    },
};

use crate::{Problem, gate::Gate, problem::MEDIA_TYPE};

#[derive(OpenApi)]
#[openapi(
    info(title = "Retention", description = "Retention policies, legal holds and approved deletion of audit records."),
    components(schemas(Problem)),
    security(("bearer" = []))
)]
struct Skeleton;

pub(crate) fn skeleton() -> openapi::OpenApi {
    let mut document = Skeleton::openapi();
    document.info.contact = None;
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("bearer", bearer);
    document
}

const PROBLEMS: [(&str, &str); 10] = [
    ("400", "The input is invalid; `errors` lists each bad field"),
    ("401", "Nobody is authenticated"),
    ("403", "A role, a permission or an approval is lacking"),
    ("404", "There is no such thing within the caller's reach"),
    ("408", "The body came too slowly"),
    ("409", "The present state does not allow it"),
    ("413", "The body is over 64 KiB"),
    ("415", "The body is not declared as JSON"),
    ("429", "Too many counts of audit rows are in progress"),
    ("503", "A dependency is down, or the work was not completed"),
];

/// Adds what the gate does to what a handler declares.
pub(crate) fn describe(operation: &mut Operation, gate: Gate) {
    if let Some(right) = gate.right {
        let description = operation.description.take().unwrap_or_default();
        operation.description =
            Some(format!("{description}\n\nNeeds {}.", right.describe(gate.party)).trim().to_owned());
    }
    for (status, meaning) in PROBLEMS {
        let content = Content::new(Some(Ref::from_schema_name(Problem::name())));
        let response = ResponseBuilder::new().description(meaning).content(MEDIA_TYPE, content);
        operation.responses.responses.insert(status.to_owned(), response.into());
    }
    if gate.party == Party::Platform {
        operation.operation_id = operation.operation_id.take().map(|id| format!("operator_{id}"));
        operation.tags = Some(vec!["operators".to_owned()]);
        let tenant = ParameterBuilder::new().name("tenant").parameter_in(ParameterIn::Path).required(Required::True);
        operation.parameters.get_or_insert_default().push(tenant.schema(Some(String::schema())).build().into());
    }
}

fn whole_number() -> ObjectBuilder {
    ObjectBuilder::new().schema_type(Type::Integer).minimum(Some(0))
}

fn periods(meaning: &str) -> ObjectBuilder {
    let days = || whole_number().maximum(Some(MAX_DAYS)).description(Some(meaning));
    Field::ALL.into_iter().fold(ObjectBuilder::new(), |object, field| object.property(field.json_name(), days()))
}

/// The JSON that `PolicyChange` reads.
pub(crate) struct PolicyDocument;

impl ToSchema for PolicyDocument {}

impl PartialSchema for PolicyDocument {
    fn schema() -> RefOr<Schema> {
        let version = whole_number().description(Some("The version that was read; 0 for the first save"));
        let object = periods("Days, at least the floor; 0 keeps forever").property("expectedVersion", version);
        let names = Field::ALL.into_iter().map(Field::json_name).chain(["expectedVersion"]);
        names.fold(object, ObjectBuilder::required).into()
    }
}

/// The JSON that `floors_from_json` reads.
pub(crate) struct FloorsDocument;

impl ToSchema for FloorsDocument {}

impl PartialSchema for FloorsDocument {
    fn schema() -> RefOr<Schema> {
        let object = periods("Days; 0 or absent demands nothing").min_properties(Some(1));
        object.additional_properties(Some(AdditionalProperties::FreeForm(false))).into()
    }
}
