//! The fields that decide a document's fate.
//!
//! One expression lists their values. A search brings that list, and a delete demands the same list again, so what was
//! judged is what is deleted. Unlike a query, an expression never looks inside an array.

use std::sync::Arc;

use mongodb::bson::{Bson, Document, RawBsonRef, RawDocument, RawDocumentBuf, bson, doc};
use retention_core::{
    Row, Value,
    ports::{StoreError, StoreResult},
    source::{Operand, Table, Test},
};

use crate::{server::malformed, values};

/// Where a projected document holds the list: the time, the tenant, then each filter field.
pub(crate) const FACTS: &str = "v";

pub(crate) struct Fields {
    pub(crate) table: Arc<Table>,
    filtered: Vec<Filtered>,
    /// The expression that makes the list.
    pub(crate) facts: Bson,
}

/// A field that some source's filter tests.
struct Filtered {
    path: String,
    /// Whether its tests have a clear answer for an array.
    takes_arrays: bool,
}

impl Fields {
    pub(crate) fn of(table: &Arc<Table>) -> StoreResult<Self> {
        let tests = || table.sources().iter().flat_map(|source| source.filter.tests());
        let mut paths: Vec<_> = tests().map(|(path, _)| path).collect();
        paths.sort_unstable();
        paths.dedup();

        let tenant = table.tenant().column_name().map_or(Bson::Null, reference);
        let (mut facts, mut filtered) = (vec![reference(&table.time().column), tenant], Vec::new());
        for path in paths {
            let own: Vec<_> = tests().filter(|(tested, _)| *tested == path).map(|(_, test)| test).collect();
            let takes_arrays = !path.contains('.') && own.iter().all(|test| matches!(test, Test::Null(_)));
            facts.push(abridged(lookup(path), &own));
            filtered.push(Filtered { path: path.to_owned(), takes_arrays });
        }
        let fields = Self { table: table.clone(), filtered, facts: facts.into() };
        let unusable = |name: &str| name.is_empty() || name.starts_with('$') || name.contains('\0');
        if let Some(path) = fields.paths().find(|path| path.split('.').any(unusable)) {
            return Err(StoreError::misconfigured(format!(
                "{path:?} cannot be a field: no part of its name may be empty, start with $ or hold NUL"
            )));
        }
        Ok(fields)
    }

    pub(crate) fn time(&self) -> &str {
        &self.table.time().column
    }

    pub(crate) fn tenant(&self) -> Option<&str> {
        self.table.tenant().column_name()
    }

    pub(crate) fn filtered(&self) -> impl Iterator<Item = &str> {
        self.filtered.iter().map(|field| field.path.as_str())
    }

    pub(crate) fn paths(&self) -> impl Iterator<Item = &str> {
        self.filtered().chain(self.tenant()).chain([self.time()])
    }

    pub(crate) fn projection(&self) -> Document {
        doc! { "_id": 1, FACTS: &self.facts }
    }

    /// The row's key is the projected document itself. One that cannot be decoded matches no source, and so stays.
    pub(crate) fn row(&self, projected: RawDocumentBuf) -> Row {
        let (time, tenant, matched) = self.judge(&projected).unwrap_or((Value::Other, Value::Other, 0));
        Row { key: Value::Bytes(projected.into_bytes()), tenant, time, matched }
    }

    fn judge(&self, projected: &RawDocument) -> Option<(Value, Value, u64)> {
        let Found { facts, .. } = Found::of(projected)?;
        let mut facts = facts.as_array()?.into_iter().map(Result::ok);
        let (time, tenant) = (values::read(facts.next()??), values::read(facts.next()??));
        let mut tested = Vec::with_capacity(self.filtered.len());
        for field in &self.filtered {
            match facts.next()?? {
                // Any source might be meant to match it, and to keep it longer.
                RawBsonRef::Array(_) if !field.takes_arrays => return Some((time, tenant, 0)),
                stored => tested.push(values::read(stored)),
            }
        }
        let value_of =
            |path: &str| self.filtered().position(|known| known == path).map_or(Value::Other, |at| tested[at].clone());
        Some((time, tenant, self.table.matched(value_of)))
    }
}

/// A projected document.
#[derive(Clone, Copy)]
pub(crate) struct Found<'a> {
    pub(crate) id: RawBsonRef<'a>,
    pub(crate) facts: RawBsonRef<'a>,
    pub(crate) bytes: usize,
}

impl<'a> Found<'a> {
    pub(crate) fn of(projected: &'a RawDocument) -> Option<Self> {
        let (id, facts) = (projected.get("_id").ok()??, projected.get(FACTS).ok()??);
        Some(Self { id, facts, bytes: projected.as_bytes().len() })
    }

    pub(crate) fn of_row(row: &'a Row) -> StoreResult<Self> {
        let Value::Bytes(key) = &row.key else { return Err(malformed(())) };
        Self::of(RawDocument::from_bytes(key).map_err(malformed)?).ok_or_else(|| malformed(()))
    }

    pub(crate) fn time(self) -> Option<RawBsonRef<'a>> {
        self.facts.as_array()?.get(0).ok()?
    }
}

/// Whether a path picks an element of an array by number.
pub(crate) fn is_positional(path: &str) -> bool {
    path.split('.').skip(1).any(|name| name.parse::<u16>().is_ok())
}

pub(crate) fn reference(path: &str) -> Bson {
    format!("${path}").into()
}

/// The value at a path in which a number may pick an element.
fn lookup(path: &str) -> Bson {
    if !is_positional(path) {
        return reference(path);
    }
    let (parent, name) = path.rsplit_once('.').unwrap_or_default();
    let field = Bson::from(format!("$$parent.{name}"));
    // Only an array that the path names may be indexed; one that it crosses on the way stays an array.
    let crossed = parent.rsplit_once('.').map(|(above, last)| (lookup(above), last.parse::<u16>().is_err()));
    let step = match name.parse::<u16>() {
        Ok(at) => {
            bson!({ "$cond": [{ "$isArray": ["$$parent"] }, { "$arrayElemAt": ["$$parent", i32::from(at)] }, field] })
        }
        Err(_) => field,
    };
    let value = bson!({ "$let": { "vars": { "parent": lookup(parent) }, "in": step } });
    match crossed {
        Some((above, true)) => bson!({ "$cond": [{ "$isArray": [above] }, [], value] }),
        _ => value,
    }
}

/// A field tested for presence or by prefix may be a stack trace or a payload. This keeps only what its tests can see.
fn abridged(value: Bson, tests: &[&Test]) -> Bson {
    if tests.iter().all(|test| matches!(test, Test::In(_) | Test::Gte(_) | Test::Lt(_))) {
        return value;
    }
    let length = |operand: &Operand| if let Operand::Text(text) = operand { text.len() } else { 0 };
    let longest = tests.iter().map(|test| match test {
        Test::In(operands) | Test::NotIn(operands) => operands.iter().map(length).max().unwrap_or(0),
        Test::Prefix(prefix) => prefix.len(),
        _ => 0,
    });
    let seen = longest.max().unwrap_or(0) as i64 + 1;
    let case = |kind: &str, then: Bson| bson!({ "case": { "$eq": [{ "$type": "$$value" }, kind] }, "then": then });
    let branches = vec![
        case("string", bson!({ "$substrCP": ["$$value", 0, seen] })),
        case("object", bson!({ "$literal": {} })),
        case("array", bson!([])),
    ];
    bson!({ "$let": { "vars": { "value": value }, "in": { "$switch": { "branches": branches, "default": "$$value" } } } })
}
