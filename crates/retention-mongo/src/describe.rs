//! Describes a collection from a sample of its documents.

use mongodb::bson::{RawBsonRef, RawDocument, RawDocumentBuf, spec::BinarySubtype};
use retention_core::ports::{ColumnDescription, ColumnKind};

const DEEPEST: usize = 3;
/// Documents that use their field names as data would otherwise give a field for each.
const MOST_FIELDS: usize = 500;

#[derive(Default)]
struct Seen {
    path: String,
    kind: Option<ColumnKind>,
    values: usize,
}

pub(crate) fn columns(sample: &[RawDocumentBuf]) -> Vec<ColumnDescription> {
    let mut seen = Vec::new();
    sample.iter().for_each(|document| visit(&mut seen, document, "", 1));
    let column = |Seen { path, kind, values }| ColumnDescription {
        name: path,
        kind: kind.unwrap_or(ColumnKind::Other),
        nullable: values < sample.len(),
    };
    seen.into_iter().map(column).collect()
}

fn visit(seen: &mut Vec<Seen>, document: &RawDocument, prefix: &str, depth: usize) {
    for (name, value) in document.into_iter().map_while(Result::ok) {
        let path = format!("{prefix}{name}");
        if let (RawBsonRef::Document(nested), ..DEEPEST) = (value, depth) {
            visit(seen, nested, &format!("{path}."), depth + 1);
            continue;
        }
        let at = seen.iter().position(|field| field.path == path).unwrap_or(seen.len());
        seen.extend((at == seen.len() && at < MOST_FIELDS).then(|| Seen { path, ..Seen::default() }));
        if let Some((field, kind)) = seen.get_mut(at).zip(kind(value)) {
            field.values += 1;
            field.kind = Some(match (field.kind.unwrap_or(kind), kind) {
                (known, _) if known == kind => kind,
                (ColumnKind::Integer | ColumnKind::Number, ColumnKind::Integer | ColumnKind::Number) => {
                    ColumnKind::Number
                }
                _ => ColumnKind::Mixed,
            });
        }
    }
}

fn kind(value: RawBsonRef<'_>) -> Option<ColumnKind> {
    Some(match value {
        RawBsonRef::Null => return None,
        RawBsonRef::Int32(_) | RawBsonRef::Int64(_) => ColumnKind::Integer,
        RawBsonRef::Double(_) | RawBsonRef::Decimal128(_) => ColumnKind::Number,
        RawBsonRef::Boolean(_) => ColumnKind::Bool,
        RawBsonRef::String(_) | RawBsonRef::ObjectId(_) => ColumnKind::Text,
        RawBsonRef::DateTime(_) => ColumnKind::Instant,
        RawBsonRef::Binary(binary) if binary.subtype == BinarySubtype::Uuid => ColumnKind::Uuid,
        RawBsonRef::Binary(_) => ColumnKind::Bytes,
        RawBsonRef::Document(_) => ColumnKind::Json,
        _ => ColumnKind::Other,
    })
}
